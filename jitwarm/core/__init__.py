"""What every other package shares: requests, events, reasons, errors, the settings and the process's state.

Nothing here imports Numba, so all of it can be set up before the program does.
"""
