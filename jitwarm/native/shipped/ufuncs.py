"""`vectorize` and `guvectorize`, as NumPy's own ufuncs."""

from __future__ import annotations

import copyreg
import functools
import inspect
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import argument_types, code, constants, core, package
from .functions import StandIn, loop_users, use_loops_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .index import Member

stand_ins: dict[np.ufunc, Ufunc] = {}


class Ufunc(StandIn):
    """Makes the ufunc, and chooses the loop for each call of a lazy one.

    Numba compiles a loop only when NumPy cannot cast a call to one that it has already. So with int64 and float64
    listed, the answer to an int64 call depends on which came first. To give the same answers, a listed loop takes part
    here only from the call for which Numba would have compiled it.
    """

    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        super().__init__(module, name, member, arguments)
        self._addresses = [code.address_of(each["code"]) for each in member["signatures"] if each["code"]]
        self.ufunc = self.with_loops(range(len(self._addresses)))
        self._has_missed = False  # from then on, only the original knows all the loops in use
        self._in_use: tuple[list[int], np.ufunc | None] = [], None
        self._use(*member.get("loops_at_import", ()) if member["is_lazy"] else range(len(self._addresses)))
        if any(code.uses_threads(each["code"]) for each in member["signatures"] if each["code"]):
            from . import threads

            core.intercept_calls(self.ufunc, threads.following_numba(self._call))
        elif member["is_lazy"]:
            core.intercept_calls(self.ufunc, self._call)
        if hasattr(self.ufunc, "__dict__"):  # from NumPy 2.2
            described = "__module__", "__qualname__", "__doc__", "__signature__"
            vars(self.ufunc).update({each: getattr(self, each) for each in described})
        stand_ins[self.ufunc], loop_users[self.ufunc] = self, self._use_signature
        _pickle_by_place()
        _tell_numba()

    def with_loops(self, numbers: Sequence[int]) -> np.ufunc:
        member, nothing = self.member, [None] * len(numbers)
        if member["is_dufunc"]:
            return self._as_in_a_dufunc(numbers)
        loops = [self._addresses[n] for n in numbers], [member["signatures"][n]["numbers"] for n in numbers]
        form = member["inputs"], member["outputs"], nothing, None, member["identity"]
        layout = (member["layout"], member["writable"]) if member["layout"] else ()
        made: np.ufunc = package.extension("_internal").fromfunc(self.__name__, self.__doc__, *loops, *form, *layout)
        return made

    def _as_in_a_dufunc(self, numbers: Sequence[int]) -> np.ufunc:
        """Of loops that are added to a ufunc later, NumPy takes the first that fits, even ahead of an exact match."""

        def kernel() -> None: ...

        kernel.__name__, kernel.__doc__ = self.__name__, self.__doc__
        inputs = [inspect.Parameter(f"x{n}", inspect.Parameter.POSITIONAL_ONLY) for n in range(self.member["inputs"])]
        vars(kernel)["__signature__"] = inspect.Signature(inputs)
        holder = package.extension("_internal")._DUFunc(SimpleNamespace(py_func=kernel), self.member["identity"])
        for number in numbers:
            holder._add_loop(self._addresses[number], self.member["signatures"][number]["numbers"])
        made: np.ufunc = holder.ufunc
        return made

    def __reduce__(self) -> tuple[object, ...]:
        """As in Numba, a lazy one takes along its loops in use."""
        return _unpickled, (super().__reduce__(), self._in_use[0])

    def _use(self, *added: int) -> Any:
        for number in added:
            use_loops_of(self.member["signatures"][number])
        if (numbers := list(dict.fromkeys([*self._in_use[0], *added]))) != self._in_use[0]:
            self._in_use = numbers, self.with_loops(numbers)
        return self._in_use[1]

    def _use_signature(self, text: str) -> None:
        self._use(*(number for number, each in enumerate(self.member["signatures"]) if each["text"] == text))

    def _call(self, *args: Any, **kwargs: Any) -> object:
        for value in (*args, *kwargs.values()):  # such as a pandas Series, which unwraps itself and calls again
            if getattr(type(value), "__array_ufunc__", None) in (None, np.ndarray.__array_ufunc__):
                continue
            if (result := value.__array_ufunc__(self.ufunc, "__call__", *args, **kwargs)) is not NotImplemented:
                return result
        numbers, current = self._in_use
        if current and not self.member["is_lazy"]:
            return current(*args, **kwargs)
        if self.member["layout"]:
            args = (*args, kwargs.pop("out")) if "out" in kwargs else args
            if len(args) != self.ufunc.nargs:
                raise TypeError(f"{self.__name__} has no explicit signatures, so it needs its outputs passed")
            if current and not self._has_missed and any(_can_take(loop, args) for loop in current.types):
                return current(*args, **kwargs)
        elif current and not self._has_missed:
            try:
                return current(*args, **kwargs)
            except TypeError:
                if self._loop_for(args) in numbers:
                    raise
        if (number := self._loop_for(args)) in numbers and current:
            return current(*args, **kwargs)
        if number is not None and not self._has_missed:
            return self._use(number)(*args, **kwargs)
        return self._original_with_the_loops_in_use(args)(*args, **kwargs)

    def _types_of(self, args: tuple[Any, ...]) -> tuple[argument_types.Type, ...]:
        given = map(argument_types.type_of, args if self.member["layout"] else args[: self.ufunc.nin])
        return tuple(kind[1] if kind[0] == "array" else kind for kind in given)

    def _loop_for(self, args: tuple[Any, ...]) -> int | None:
        given, listed = self._types_of(args), self.types_of_signatures
        return listed.index(given) if given in listed else None

    def _original_with_the_loops_in_use(self, args: tuple[Any, ...]) -> Any:
        original = self.original_for_types(self._types_of(args), self.types_of_signatures)
        for number in self._in_use[0]:
            if self.ufunc.types[number] not in original.types:
                result, *arguments = constants.loads(self.member["signatures"][number]["for_numba"])
                original.add(result(*arguments))
                original.build_ufunc()
        self._has_missed = True
        return original


def _unpickled(place: tuple[Any, Any], numbers: list[int]) -> object:
    if (ufunc := place[0](*place[1])) in stand_ins:  # and not out of date
        stand_ins[ufunc]._use(*numbers)
    return ufunc


def _can_take(loop: str, args: tuple[Any, ...]) -> bool:
    """Numba's own test of whether a dynamic gufunc needs a new loop: `ufunc_find_matching_loop`."""
    inputs, outputs = loop.split("->")
    given = [np.asarray(each).dtype for each in args]
    kinds = {each.kind for each in given[: len(inputs)]}
    is_mixed = not kinds.isdisjoint("iu") and not kinds.isdisjoint("fc")

    def can_cast(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> bool:
        if source.kind in "mM" or target.kind in "mM":
            return source.char == target.char
        return (is_mixed and source.kind in "iu" and target.kind in "fc") or np.can_cast(source, target, casting)

    takes = (can_cast(each, np.dtype(code), "safe") for each, code in zip(given, inputs, strict=False))
    fills = (
        can_cast(np.dtype(code), each, "same_kind") for code, each in zip(outputs, given[len(inputs) :], strict=True)
    )
    return all(takes) and all(fills)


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
