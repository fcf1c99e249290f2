"""Machine code to bytes and back, with a name in place of each address that belongs to one process."""
