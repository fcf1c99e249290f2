"""Importing this turns jitwarm on, where `_jitwarm_start` has put that off.

As it is an import, Python has other threads wait for it, and lets them go on where waiting would be a deadlock.
"""

import os

import _jitwarm_start as start
from jitwarm import activation
from jitwarm.core import settings

# By now the program may have removed or changed some variables, for the sake of its children.
_changed = {
    name: os.environ.get(name)
    for name, value in start.variables.items()
    if name.startswith("JITWARM_") and os.environ.get(name) != value
}
settings.home_at_start.update({name: start.variables.get(name, "") for name in ("HOME", "XDG_CACHE_HOME")})
os.environ.update({name: start.variables[name] for name in _changed})
try:
    activation.from_environment()
finally:
    start.remove_finder()
    for _name, _value in _changed.items():
        settings.put(_name.removeprefix("JITWARM_"), _value or "")
