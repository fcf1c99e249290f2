"""`import jitwarm.auto` obeys the JITWARM_* variables where no .pth file runs, as in a PYTHONPATH folder."""

from jitwarm import activation

activation.from_program()
