"""Ask Numba's C dispatcher what it would do, by giving a second one the same signatures and harmless entry points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numba import _dispatcher
from numba.core import errors, types
from numba.core.dispatcher import OmittedArg
from numba.core.typing.typeof import Purpose, typeof

from jitwarm.core.request import Types


class Unmatched(tuple[Any, ...]):
    """The arguments, folded into parameter order, of a call that no signature takes. It is false."""

    def __bool__(self) -> bool:
        return False


def _unmatched(*args: Any) -> Unmatched:
    return Unmatched(args)


def type_of(value: Any) -> Any:
    if isinstance(value, OmittedArg):
        return types.Omitted(value.value)
    try:
        return typeof(value, Purpose.argument)
    except (errors.NumbaValueError, ValueError):
        return types.pyobject


class Predictor(_dispatcher.Dispatcher):  # type: ignore[misc]
    """Calling it gives the number of the matching signature as text, or `Unmatched`."""

    def __init__(self, real: Any, signatures: Sequence[Types], typer: Callable[[Any], Any] = type_of) -> None:
        parameters = list(real._compiler.pysig.parameters.values())
        super().__init__(
            real._tm.get_pointer(),
            len(parameters),
            real._fold_args,
            tuple(parameter.name for parameter in parameters),
            tuple(map(OmittedArg, real.__defaults__ or ())),
            not real.targetoptions.get("nopython", False),
            bool(parameters) and parameters[-1].kind is parameters[-1].VAR_POSITIONAL,
            True,
        )
        self.__code__ = real.__code__  # read under a profiler
        self._enable_sysmon = False
        self._typer = typer
        self._seen: set[Any] = set()
        self.signatures = list(signatures)
        self._entry_points = [str(number).format for number in range(len(signatures))]  # C only borrows them
        for args, entry_point in zip(signatures, self._entry_points, strict=True):
            self._insert([arg._code for arg in args], entry_point, False)

    def typeof_pyval(self, value: Any) -> Any:
        found = self._typer(value)
        self._seen.add(found)  # a type that is freed gives up its code
        return found

    def _compile_for_args(self, *args: Any) -> Callable[..., Unmatched]:
        return _unmatched
