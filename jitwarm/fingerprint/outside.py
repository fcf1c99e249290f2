"""Where something from outside the program can enter a compile: the clock, the operating system, a random number.

Python code is followed, so only the edge needs a judgement. Whatever is not known just to compute counts as outside.
"""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, ModuleType

from jitwarm.core import origins

# The standard modules that only compute or print, each with the C module of the same name behind it. A watched
# function may use any module that is written in Python, as long as the C functions that it ends in are from these.
_COMPUTING = frozenset(
    """abc array ast base64 binascii bisect blake2 builtins cmath codecs collections collections_abc contextlib copy
    copyreg dataclasses enum fractions functools future hashlib heapq inspect io itertools json keyword logging marshal
    math md5 numbers opcode operator pickle pprint re sha1 sha2 sha256 sha3 sha512 sre string struct sys textwrap thread
    threading types typing unicodedata warnings weakref weakrefset zlib""".split()  # noqa: SIM905
)
# These tell one process or thread from another. The standard library uses them for its own bookkeeping.
IDENTIFYING = frozenset({"id", "hash", "get_ident", "get_native_id"})
# Members of the modules above, and of NumPy and Numba, that do more than compute.
_READING = frozenset({"open", "open_code", "input", "globals", "fromfile", "load", "loadtxt", "genfromtxt"})
# These answer from what they, or the program, have noted earlier, so the watch may see no C function behind them.
_REMEMBERING_MODULES = frozenset({"locale", "mimetypes", "platform", "sysconfig", "tempfile"})
_NUMPY_SETTINGS = frozenset({"geterr", "geterrcall", "getbufsize", "get_printoptions"})
_ASKING_THE_THREAD_POOL = frozenset({"get_num_threads", "get_thread_id", "get_parallel_chunksize", "threading_layer"})


def reaches_outside(value: object) -> bool:
    """For a function, class or module of Python's, NumPy's or Numba's."""
    home = origins.home(value) or ""
    root = home.partition(".")[0]
    if getattr(value, "__name__", "") in _READING | _NUMPY_SETTINGS or home.startswith("numpy.random"):
        return True
    return root not in origins.TOOLCHAIN and root.strip("_") not in _COMPUTING


def reads_pythons_settings(function: object) -> bool:
    """Such as `sys.getrecursionlimit`. The standard library may use them for its own bookkeeping."""
    name = getattr(function, "__name__", "")
    return origins.home(function) == "sys" and name.startswith("get") and name != "getsizeof"


def remembers_the_outside(module: str, function: str) -> bool:
    """For a function of Python's or NumPy's that is written in Python."""
    return module in _REMEMBERING_MODULES or function in _NUMPY_SETTINGS


def acts_unseen(value: object) -> bool:
    """Whether calling this could reach outside and give the watch no event: Python reports only built-in functions."""
    if isinstance(value, type):
        written_in_c = type(vars(value).get("__new__")) is BuiltinFunctionType
        harmless = issubclass(value, BaseException) or (origins.home(value) or "").strip("_").startswith("ctypes")
        return written_in_c and not harmless and reaches_outside(value) and not _is_seeded(value)
    if isinstance(value, ModuleType):
        return value.__name__ == "numpy.random"
    name = getattr(value, "__name__", "")
    return is_hidden_generator(getattr(value, "__self__", None)) or name in _ASKING_THE_THREAD_POOL


def is_hidden_generator(owner: object) -> bool:
    """`np.random.rand` and `random.random` are methods of such an object, whose state compiled code never sees."""
    homes = ("numpy.random.mtrand", "_rand"), ("random", "_inst")
    return owner is not None and any(getattr(sys.modules.get(module), name, None) is owner for module, name in homes)


def _is_seeded(cls: type) -> bool:
    """NumPy's generators get their entropy through Python's `os.urandom`, which the watch sees."""
    return cls.__module__.startswith("numpy.random")
