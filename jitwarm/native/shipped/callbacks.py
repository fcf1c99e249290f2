"""`cfunc`."""

from __future__ import annotations

import ctypes
import functools
from typing import TYPE_CHECKING, Any

from . import choosing, code, core
from .argument_types import type_of
from .functions import StandIn

if TYPE_CHECKING:
    from .index import Member


class Callback(StandIn):
    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        super().__init__(module, name, member, arguments)
        its_code = member["signatures"][0]["code"]
        assert its_code is not None
        self.address, self.native_name = code.address_of(its_code), its_code["symbol"]

    @functools.cached_property
    def ctypes(self) -> Any:
        return ctypes.CFUNCTYPE(*self._c_types())(self.address)

    @functools.cached_property
    def cffi(self) -> Any:
        return __import__("cffi").FFI().cast("void *", self.address)

    def _c_types(self) -> list[Any]:
        if isinstance(described := self.member["c_types"], str):
            raise TypeError(described)
        found = []
        for each in described:
            found.append(each and getattr(ctypes, each[0]))
            for _ in range(each[1] if each else 0):
                found[-1] = ctypes.POINTER(found[-1])
        return found

    def __call__(self, *args: object, **kwargs: object) -> object:
        """As in Numba, this runs the Python function. Without that, the code takes arguments of its exact types."""
        if (original := self.original()) is not None:
            return original(*args, **kwargs)
        args = self.__signature__.bind(*args, **kwargs).args
        given = tuple(map(type_of, args))
        if choosing.exact(given, args, self.types_of_signatures) is None:
            return self.original_for_types(given, self.types_of_signatures)(*args)
        return core.call_keeping_errors(ctypes.PYFUNCTYPE(*self._c_types())(self.address), args)
