"""`on_miss="interpret"`: a call that would compile runs as Python, while a worker process compiles it."""
