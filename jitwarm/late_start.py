"""Importing this turns jitwarm on, where `_jitwarm_start` has put that off.

As it is an import, Python has other threads wait for it, and lets them go on where waiting would be a deadlock.
"""

import os

import _jitwarm_start as start
from jitwarm import activation

# The program may have removed the variables by now, to keep them from its children.
_removed = {name: value for name, value in start.variables.items() if name not in os.environ}
os.environ.update(_removed)
try:
    activation.from_environment()
finally:
    start.remove_finder()
    for _name in _removed:
        os.environ.pop(_name, None)
