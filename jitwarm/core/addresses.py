"""Tell whether an integer is an address in this process. The same number would mean nothing in another."""

from __future__ import annotations

import ctypes
import functools
import mmap
import re
import sys

from jitwarm.core.state import Part, process

# Libraries, compiled code and large allocations lie in this range on 64-bit systems. Below it, numbers are too common.
_LIKELY = range(1 << 32, 1 << 48)


class Address:
    """A function's address that the program keeps as an integer. There is one instance for each number."""

    def __init__(self, value: int) -> None:
        self.value = value


class _Known(Part):
    def __init__(self) -> None:
        self.by_value: dict[int, Address] = {}


_known = process.add(_Known()).by_value


def add(value: int) -> Address:
    """Numba has put a `cfunc` here."""
    return _known.setdefault(value, Address(value))


def of_code(value: int) -> Address | None:
    """The address, if `value` is that of a `cfunc` or lies in a shared library."""
    if value not in _LIKELY:
        return None
    return _known.get(value) or (add(value) if _is_in_a_library(value) else None)


def any_in(ir: str) -> bool:
    """Whether a constant in this LLVM IR is an address in this process."""
    return any(is_mapped(int(each)) for each in set(re.findall(r"\bi64 (\d{10,15})\b", ir)))


if sys.platform == "win32":

    def _is_in_a_library(value: int) -> bool:
        from_address_without_reference = 0x4 | 0x2
        find = ctypes.windll.kernel32.GetModuleHandleExW
        return bool(find(from_address_without_reference, ctypes.c_void_p(value), ctypes.byref(ctypes.c_void_p())))

    def is_mapped(value: int) -> bool:
        return value in _LIKELY and not ctypes.windll.kernel32.IsBadReadPtr(ctypes.c_void_p(value), 1)

else:
    _system = functools.cache(lambda: ctypes.CDLL(None))

    def _is_in_a_library(value: int) -> bool:
        return bool(_system().dladdr(ctypes.c_void_p(value), (ctypes.c_void_p * 4)()))

    def is_mapped(value: int) -> bool:
        """`msync` fails for memory that is not mapped, and with MS_ASYNC does nothing else."""
        page, asynchronous = ctypes.c_void_p(value - value % mmap.PAGESIZE), 1
        return value in _LIKELY and not _system().msync(page, ctypes.c_size_t(1), asynchronous)
