"""`vectorize` and `guvectorize`, as NumPy's own ufuncs."""

from __future__ import annotations

import copyreg
import functools
import inspect
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import code, core, package
from .functions import StandIn

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .index import Member

stand_ins: dict[np.ufunc, Ufunc] = {}

_DESCRIBED = "__module__", "__qualname__", "__doc__", "__signature__"


class Ufunc(StandIn):
    """Makes `self.ufunc`, which is what the package's module holds. This class is for one with explicit signatures."""

    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        super().__init__(module, name, member, arguments)
        self._addresses = [code.address_of(each["code"]) for each in member["signatures"] if each["code"]]
        self.ufunc = self._make()
        if any(code.uses_threads(each["code"]) for each in member["signatures"] if each["code"]):
            from . import threads

            core.intercept_calls(self.ufunc, threads.following_numba(self._intercepted))
        elif member["is_lazy"]:
            core.intercept_calls(self.ufunc, self._intercepted)
        self._set_attributes(**{each: getattr(self, each) for each in _DESCRIBED})
        stand_ins[self.ufunc] = self
        _pickle_by_place()
        _tell_numba()

    def _make(self) -> np.ufunc:
        return self.with_loops(range(len(self._addresses)))

    def _set_attributes(self, **attributes: object) -> None:
        getattr(self.ufunc, "__dict__", {}).update(attributes)  # a ufunc has one from NumPy 2.2

    def with_loops(self, numbers: Sequence[int]) -> np.ufunc:
        member, nothing = self.member, [None] * len(numbers)
        if member["is_dufunc"]:
            self._add_loops(holder := self._empty_dufunc(), numbers)
            return holder.ufunc  # type: ignore[no-any-return]
        loops = [self._addresses[n] for n in numbers], [member["signatures"][n]["numbers"] for n in numbers]
        form = member["inputs"], member["outputs"], nothing, None, member["identity"]
        layout = (member["layout"], member["writable"]) if member["layout"] else ()
        made: np.ufunc = package.extension("_internal").fromfunc(self.__name__, self.__doc__, *loops, *form, *layout)
        return made

    def _empty_dufunc(self) -> Any:
        """Of loops that are added to a ufunc later, NumPy takes the first that fits, even ahead of an exact match."""

        def kernel() -> None: ...

        kernel.__name__, kernel.__doc__ = self.__name__, self.__doc__
        inputs = [inspect.Parameter(f"x{n}", inspect.Parameter.POSITIONAL_ONLY) for n in range(self.member["inputs"])]
        vars(kernel)["__signature__"] = inspect.Signature(inputs)
        return package.extension("_internal")._DUFunc(SimpleNamespace(py_func=kernel), self.member["identity"])

    def _add_loops(self, dufunc: Any, numbers: Sequence[int]) -> None:
        for number in numbers:
            dufunc._add_loop(self._addresses[number], self.member["signatures"][number]["numbers"])

    def _intercepted(self, *args: Any, **kwargs: Any) -> object:
        for value in (*args, *kwargs.values()):  # such as a pandas Series, which unwraps itself and calls again
            if getattr(type(value), "__array_ufunc__", None) in (None, np.ndarray.__array_ufunc__):
                continue
            if (result := value.__array_ufunc__(self.ufunc, "__call__", *args, **kwargs)) is not NotImplemented:
                return result
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        return self._not_intercepted(*args, **kwargs)

    @functools.cached_property
    def _not_intercepted(self) -> np.ufunc:
        return self._make()


@functools.cache
def _pickle_by_place() -> None:
    """NumPy pickles a ufunc as its `__name__`, which need not be its name in the module."""
    for_others = copyreg.dispatch_table[np.ufunc]

    def reduce(ufunc: np.ufunc) -> Any:
        return stand_ins[ufunc].__reduce__() if ufunc in stand_ins else for_others(ufunc)

    copyreg.pickle(np.ufunc, reduce)


class _WhenNumbaIsImported:
    """An entry in `sys.meta_path` that finds nothing. It only notices when Numba's import has come far enough."""

    def find_spec(self, name: str, *place: object) -> None:
        if name.startswith("numba."):
            _register_types()


@functools.cache
def _tell_numba() -> None:
    """A ufunc has no place for `_numba_type_`, so Numba has to be told how to type these."""
    if not _register_types() and package.has_numba():
        sys.meta_path.insert(0, _WhenNumbaIsImported())


def _register_types() -> bool:
    typeof = getattr(sys.modules.get("numba.core.typing.typeof"), "typeof_impl", None)
    if typeof is not None:
        _register_with(typeof)
    return typeof is not None


@functools.cache
def _register_with(typeof: Any) -> None:
    for_others = typeof.dispatch(np.ufunc)
    typeof.register(
        np.ufunc, lambda ufunc, how: stand_ins[ufunc]._numba_type_ if ufunc in stand_ins else for_others(ufunc, how)
    )
