"""Importing this turns jitwarm on, where `_jitwarm_start` has put that off.

As it is an import, Python has other threads wait for it, and lets them go on where waiting would be a deadlock.
"""

import os

import _jitwarm_start as start
from jitwarm import activation
from jitwarm.core import settings

# The program may have removed the variables by now, to keep them from its children.
_removed = {
    name: value for name, value in start.variables.items() if name.startswith("JITWARM_") and name not in os.environ
}
settings.home_at_start.update({name: start.variables.get(name, "") for name in ("HOME", "XDG_CACHE_HOME")})
os.environ.update(_removed)
try:
    activation.from_environment()
finally:
    start.remove_finder()
    for _name in _removed:
        os.environ.pop(_name, None)
