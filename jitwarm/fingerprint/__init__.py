"""What a key covers: the code, values, extensions and settings that shape a function's machine code."""
