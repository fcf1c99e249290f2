"""Give a C function that compiled code calls by its address a name that another process can look up."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from typing import TYPE_CHECKING

from elftools.elf.elffile import ELFFile

from jitwarm.core import origins
from jitwarm.native.errors import Refused

if TYPE_CHECKING:
    from jitwarm.native.shipped.index import Binding

_IN_EVERY_PYTHON = re.compile(r"(lib)?python[\w.-]*|lib(c|m|pthread|gcc_s)[.-][\w.]*|ld-[\w.-]*")
_SYSTEM_FOLDERS = "/lib", "/usr/lib", "/usr/local/lib", os.path.join(sys.base_prefix, "lib")

_process = ctypes.CDLL(None)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_in(library: ctypes.CDLL, symbol: str) -> int:
    try:
        return ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
    except AttributeError:
        return 0


def address_in_process(symbol: str) -> int:
    return address_in(_process, symbol)


def _file_at(address: int) -> str:
    found = (ctypes.c_char_p * 4)()  # a `Dl_info`, which starts with the file's name
    return os.fsdecode(found[0] or b"") if _process.dladdr(ctypes.c_void_p(address), found) else ""


def is_in_every_python(address: int) -> bool:
    return bool(_IN_EVERY_PYTHON.fullmatch(os.path.basename(_file_at(address))))


def locate(address: int) -> tuple[Binding, str]:
    """How to find the function, and what has to be installed for that."""
    for name in sorted(sys.modules):
        for function, capsule in origins.namespace_of(name).get("__pyx_capi__", {}).items():
            if _capsule_pointer(capsule, declaration := _capsule_name(capsule)) == address:
                return ("capsule", name, function, declaration), name.partition(".")[0]
    if not (file := _file_at(address)):
        raise Refused("it calls a C function that exists only in this process, such as a ctypes callback; use `cfunc`")
    is_python = "python" in os.path.basename(file) and is_in_every_python(address)
    library = _process if is_python else ctypes.CDLL(file)
    with open(file if os.path.isabs(file) or not is_python else "/proc/self/exe", "rb") as content:
        table = ELFFile(content).get_section_by_name(".dynsym")
        symbols = [each.name for each in table.iter_symbols() if each["st_value"]]  # ctypes crashes on the others
    # Not the name that `dladdr` gives: for `cos` and its like, that is a variant for this CPU, which is not exported.
    if not (names := [each for each in symbols if address_in(library, each) == address]):
        raise Refused(f"it calls a function of {os.path.basename(file)} that the library does not export")
    found_as = "" if is_python else _portable_name(os.path.abspath(file))
    return ("library", found_as, min(names, key=len)), "" if is_in_every_python(address) else os.path.basename(file)


def _portable_name(file: str) -> str:
    """Relative to `sys.path`, or else the bare name for which the system's loader searches."""
    if roots := [root for root in map(os.path.abspath, sys.path) if file.startswith(root + os.sep)]:
        relative = os.path.relpath(file, max(roots, key=len))
        if relative.partition(os.sep)[0] not in origins.TOOLCHAIN - {"numpy"}:
            return os.path.join(os.curdir, relative)
    elif file.startswith(_SYSTEM_FOLDERS):
        return os.path.basename(file)
    raise Refused(f"it calls {file}, which another machine would not have; put it into a package or a system folder")
