"""`vectorize` and `guvectorize` without explicit signatures.

Numba compiles a loop only when NumPy cannot cast a call to one that it has already. So with int64 and float64 listed,
the answer to an int64 call depends on which came first. To give the same answers, a listed loop takes part here only
from the moment at which Numba would have compiled it.
"""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from . import argument_types, constants
from .functions import loop_users, use_loops_of
from .ufuncs import Ufunc, stand_ins

if TYPE_CHECKING:
    from .index import Member

_METHODS = "reduce", "accumulate", "reduceat", "outer"


class _Lazy(Ufunc):
    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        self._compiled: list[int] = []  # the positions of the loops that Numba would have by now, in its order
        self._current: np.ufunc | None = None  # what takes the calls
        self._has_missed = False  # from then on, only the original knows all the loops
        self._handed_over: set[int] = set()  # those of `_compiled` that the original has too
        self._changing = threading.RLock()
        super().__init__(module, name, member, arguments)
        loop_users[self.ufunc] = self._compile_for_a_caller
        self.use(*member.get("loops_at_import", ()))

    def _compile(self, *numbers: int) -> None:
        for number in numbers:
            use_loops_of(self.member["signatures"][number])
        with self._changing:
            self._note([number for number in numbers if number not in self._compiled])

    def _note(self, new: list[int]) -> None:
        self._compiled += new

    def _compile_for_a_caller(self, text: str) -> None:
        self._compile(*(number for number, each in enumerate(self.member["signatures"]) if each["text"] == text))

    def use(self, *numbers: int) -> Any:
        """The ufunc with these loops too."""
        self._compile(*numbers)
        with self._changing:
            if len(self._compiled) > (self._current.ntypes if self._current else 0):
                self._current = self.with_loops(self._compiled)
            return self._current

    def _for_new_types(self, operands: tuple[Any, ...]) -> Any:
        """What has to take a call that no loop in use fits: this ufunc with one more loop, or else the original."""
        given = tuple(kind[1] if kind[0] == "array" else kind for kind in map(argument_types.type_of, operands))
        number = self.types_of_signatures.index(given) if given in self.types_of_signatures else None
        if number is None:
            self.original_for_types(given, self.types_of_signatures)
        elif not self._has_missed:
            return self.use(number)
        if not self._has_missed:
            self._has_missed = True
            self._set_attributes(**{name: functools.partial(self._method_of_original, name) for name in _METHODS})
        return self._original_with_these_loops()

    def _method_of_original(self, name: str, /, *args: object, **kwargs: object) -> object:
        return getattr(self._original_with_these_loops(), name)(*args, **kwargs)

    def _original_with_these_loops(self) -> Any:
        original = self.original()
        for number in [each for each in self._compiled if each not in self._handed_over]:
            if self.with_loops([number]).types[0] not in (original.ufunc.types if original.ufunc else ()):
                result, *arguments = constants.loads(self.member["signatures"][number]["for_numba"])
                original.add(result(*arguments))
                original.build_ufunc()
            self._handed_over.add(number)
        return original

    def __reduce__(self) -> tuple[object, ...]:
        """As in Numba, it takes its loops along."""
        return _unpickled, (super().__reduce__(), self._compiled)


def _unpickled(place: tuple[Any, Any], numbers: list[int]) -> object:
    if isinstance(lazy := stand_ins.get(ufunc := place[0](*place[1])), _Lazy):  # and not out of date
        lazy.use(*numbers)
    return ufunc


class LazyUfunc(_Lazy):
    """`self.ufunc` gains each loop too, for its methods such as `reduce`."""

    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        super().__init__(module, name, member, arguments)
        if member["at_compiles"]:
            self._set_attributes(at=self._at)

    def _make(self) -> np.ufunc:
        self._dufunc = self._empty_dufunc()
        return self._dufunc.ufunc  # type: ignore[no-any-return]

    def _note(self, new: list[int]) -> None:
        super()._note(new)
        self._add_loops(self._dufunc, new)
        self._current = self.with_loops(self._compiled) if new else self._current

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        if self._current and not self._has_missed:
            try:
                return self._current(*args, **kwargs)
            except TypeError:
                pass
        return self._for_new_types(args[: self.ufunc.nin])(*args, **kwargs)

    def _at(self, *args: Any) -> None:
        """Numba compiles the loop for exactly these types, even if another fits."""
        self._for_new_types((*args[:1], *args[2:])).at(*args)


class DynamicGufunc(_Lazy):
    """A loop that a jitted caller has compiled takes calls from Python only once one of those has found no loop."""

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        args = (*args, kwargs.pop("out")) if "out" in kwargs else args
        if len(args) != self.ufunc.nargs:
            raise TypeError(f"{self.__name__} has no explicit signatures, so it needs its outputs passed")
        if self._current and not self._has_missed and any(_can_take(loop, args) for loop in self._current.types):
            return self._current(*args, **kwargs)
        return self._for_new_types(args)(*args, **kwargs)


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
