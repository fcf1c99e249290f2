"""Importing this makes a process one in which Numba, llvmlite and jitwarm are not installed."""

import sys

sys.modules.update(dict.fromkeys(["numba", "llvmlite", "jitwarm"]))
