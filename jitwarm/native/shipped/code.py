"""Make an entry point ready to run: give each symbol in its code the address that it has in this process.

The shared library leaves those symbols undefined and weak, so it loads without them. This module then writes their
addresses where the system's loader would have.
"""

from __future__ import annotations

import builtins
import ctypes
import functools
import importlib
import os
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING

from . import argument_types, constants, core, package
from .package import extension, index, library

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from .index import Code

_kept_alive: list[object] = []  # the code holds their addresses
_bound: set[str] = set()


def _exported(symbol: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library, symbol))


_BASE = _exported(index["anchor"][0]) - index["anchor"][1]


def _bind(symbol: str, address: int) -> None:
    for offset, addend in index["slots"].get(symbol, ()):
        ctypes.c_void_p.from_address(_BASE + offset).value = address + addend
    _bound.add(symbol)


def _pointer_to(symbol: str) -> int:
    _kept_alive.append(pointer := ctypes.c_void_p(_exported(symbol)))
    return ctypes.addressof(pointer)


def _thread_function(name: str) -> int:
    from . import threads

    return threads.address_of(name)


@functools.cache
def _owner_of_random_states() -> ModuleType:
    """A seed has to reach all the compiled code of a process: Numba's, this package's, and that of others like it."""
    import importlib.util
    from importlib.machinery import PathFinder

    if installed := sys.modules.get("numba._helperlib"):
        return installed
    numba = importlib.util.find_spec("numba") if package.has_numba() else None
    # This opens one file, and does not import Numba. A later import of Numba shares the file's variables.
    if numba and (spec := PathFinder.find_spec(f"{__package__}.numba._helperlib", numba.submodule_search_locations)):
        return importlib.util.module_from_spec(spec)
    return next(module for name, module in list(sys.modules.items()) if name.endswith("._jitwarm._helperlib"))


def _in_a_library(file: str, symbol: str) -> int:
    paths = (os.path.join(folder, file) for folder in sys.path if os.sep in file)
    _kept_alive.append(found := ctypes.CDLL(next(filter(os.path.isfile, paths), file)))
    return ctypes.cast(found[symbol], ctypes.c_void_p).value or 0


def _in_a_capsule(module: str, name: str, declaration: bytes) -> int:
    """Python refuses to open the capsule if the function is now declared in another way."""
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = importlib.import_module(module).__pyx_capi__[name]
    return int(open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, declaration))


def _in_hash_secret(offset: int) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_Py_HashSecret")) + offset


ADDRESS_OF: dict[str, Callable[..., int]] = {
    "code": _exported,
    "pointer to code": _pointer_to,
    "threads": _thread_function,
    "random state": lambda name: _owner_of_random_states().c_helpers[name],
    "builtin": lambda name: id(getattr(builtins, name)),
    "hash secret": _in_hash_secret,
    "table": lambda *table: id(constants.table(*table)),
    "data of a table": lambda *table: constants.table(*table).ctypes.data,
    "library": _in_a_library,
    "capsule": _in_a_capsule,
    "unread": lambda: id(None),
}


def _check_blas() -> None:
    """Numba's helpers would end the process."""
    try:
        for name in ("cython_blas", "cython_lapack"):
            importlib.import_module(f"scipy.linalg.{name}")
    except ImportError as error:
        raise ImportError(f"this function of {package.NAME} calls BLAS or LAPACK; install SciPy") from error
    settings = getattr(importlib.import_module("scipy.__config__"), "CONFIG", {})
    has_wide_integers = bool(settings.get("Build Dependencies", {}).get("blas", {}).get("cython blas ilp64"))
    if has_wide_integers != bool(getattr(extension("_helperlib"), "LAPACK_BUILD_ILP64", False)):
        raise ImportError(f"{package.NAME} was built for a SciPy whose BLAS takes integers of another width")


def address_of(code: Code) -> int:
    """Each step can be repeated, so threads and interrupts need no lock."""
    if code["uses_blas"]:
        _check_blas()
    for symbol, (kind, *arguments) in code["bindings"].items():
        if symbol not in _bound:
            _bind(symbol, ADDRESS_OF[kind](*arguments))
    for variable, values in code["environments"].items():
        _kept_alive.append(environment := extension("_dynfunc").Environment({}))
        environment.consts.extend(constants.loads(values))
        ctypes.c_void_p.in_dll(library, variable).value = id(environment)
    constants.in_code.update(code["constants"])
    for sha1 in code["classes"]:  # now, since the code would crash if Ctrl-C ended the import of the user's module
        constants.load_from_code(sha1)
    return _exported(code["symbol"])


def uses_threads(code: Code) -> bool:
    return any(binding[0] == "threads" for binding in code["bindings"].values())


def entry_point(code: Code, name: str) -> Callable[..., object]:
    """The function that Numba has written to unbox the arguments, run the code and box the result."""
    functions, address = extension("_dynfunc"), address_of(code)
    # The last argument looks optional, but without it Numba reads an uninitialised pointer.
    call: Callable[..., object] = functions.make_function(package, name, "", address, functions.Environment({}), None)
    if uses_threads(code):
        from . import threads

        return threads.following_numba(call)
    return call


def _name_of_type(value: object) -> str:
    return sys.intern(argument_types.text(argument_types.type_of(value)))


extension("_nrt_python").memsys_use_cpython_allocator()
core.set_handlers(constants.load_from_code, constants.exception_with_arguments, SimpleNamespace(typeof=_name_of_type))
for _symbol, (_module, _name) in index["helpers"].items():
    _bind(_symbol, extension(_module).c_helpers[_name])
