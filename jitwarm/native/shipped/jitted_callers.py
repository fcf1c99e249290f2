"""How jitted code calls the package's functions. This module is imported only when Numba asks.

If the original function imports, the call goes to that, and LLVM can inline it. If not, the call goes through Python
to the package's code. A direct call would not be safe, since the installed Numba may be another release.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numba
from numba import extending, types
from numba.core.errors import TypingError
from numba.core.registry import cpu_target

from . import constants, core

if TYPE_CHECKING:
    from collections.abc import Callable

_calls: list[Callable[..., object]] = []


class _Overloaded(types.Function):  # type: ignore[misc]
    """Unlike its base, it can be the type of an argument."""


extending.register_model(_Overloaded)(extending.models.OpaqueModel)
extending.unbox(_Overloaded)(lambda kind, value, unboxing: extending.NativeValue(unboxing.context.get_dummy_value()))


def numba_type(function: Any) -> types.Type:
    kind, context = function.member["kind"], cpu_target.typing_context
    if kind == "cfunc":
        result, *arguments = _signatures(function)[0]
        return types.ExternalFunctionPointer(result(*arguments), get_pointer=operator.attrgetter("address"))
    if type(original := function.original()).__module__.startswith("numba"):
        return context.resolve_value_type(original)
    if kind in ("unbuilt", "factory"):
        raise TypingError(f"{function.__module__}.{function.__qualname__} has no code that jitted code could call")
    if kind == "jit":
        overloaded = _overloaded(lambda args, kwargs: _choose(function, args, kwargs))
        return _Overloaded(context.resolve_value_type(overloaded).templates)
    if function.member["layout"]:
        return context.resolve_value_type(_overloaded(lambda args, kwargs: (function.ufunc, types.none)))
    return context.resolve_value_type(_vectorized(function))


def _signatures(function: Any) -> dict[int, tuple[Any, ...]]:
    listed = enumerate(function.member["signatures"])
    return {number: constants.loads(each["for_numba"]) for number, each in listed if each["code"] and each["for_numba"]}


def _choose(function: Any, args: tuple[types.Type, ...], kwargs: dict[str, types.Type]) -> tuple[Any, types.Type]:
    """What to call for arguments of these types, and the type that it returns."""

    def as_type(folded: Any) -> types.Type:
        if isinstance(folded, tuple):
            return types.BaseTuple.from_types([types.unliteral(each) for each in folded])
        return types.Omitted(None) if folded in (None, core.OMITTED) else types.unliteral(folded)

    given = tuple(map(as_type, function.fold(*args, **kwargs)))
    numbers = {
        result(*[types.Omitted(None) if each is None else each for each in arguments]): number
        for number, (result, *arguments) in _signatures(function).items()
    }
    chosen = cpu_target.typing_context.resolve_overload(
        function, list(numbers), given, {}, allow_ambiguous=False, exact_match_required=function.member["is_lazy"]
    )
    if chosen is None:
        raise TypingError(f"{function.__qualname__} has no code for {given}, only for {', '.join(function.signatures)}")
    entry_point = function.entry_point(numbers[chosen])
    return lambda *args, **kwargs: entry_point(*function.fold(*args, **kwargs)), types.unliteral(chosen.return_type)


def _run(number: int, *values: object) -> object:
    """Numba pickles what an `objmode` block names, and a function of a module pickles as its name."""
    return _calls[number](*values)


def _overloaded(choose: Callable[[Any, Any], tuple[Any, types.Type]]) -> Callable[..., None]:
    def function(*args: object, **kwargs: object) -> None:
        raise NotImplementedError("only jitted code calls this")

    def implement(*args: types.Type, **kwargs: types.Type) -> object:
        call, result = choose(args, kwargs)
        names = ", ".join([*(f"_argument{n}" for n in range(len(args))), *kwargs])

        _calls.append(lambda *values: call(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True))))
        run, used = f"_run({len(_calls) - 1}, {names})", {"_objmode": numba.objmode, "_run": _run, "_type": result}
        if result == types.none:
            return _define(names, f"with _objmode(): {run}", **used)
        return _define(names, f"with _objmode(_result=_type): _result = {run}\n    return _result", **used)

    extending.overload(function, strict=False)(implement)
    cpu_target.typing_context.refresh()
    return function


def _vectorized(function: Any) -> object:
    """A ufunc of Numba's, for its broadcasting, that asks the package's ufunc for each element."""
    signatures = [result(*arguments) for result, *arguments in _signatures(function).values()]

    def choose(args: tuple[types.Type, ...], kwargs: object) -> tuple[Any, types.Type]:
        number = [each.args for each in signatures].index(args)
        loop = function.with_loops([number])
        return lambda *values: loop(*values, signature=loop.types[0], casting="unsafe"), signatures[number].return_type

    names = ", ".join(f"_argument{n}" for n in range(function.ufunc.nin))
    return numba.vectorize(signatures)(_define(names, f"return _element({names})", _element=_overloaded(choose)))


def _define(parameters: str, body: str, **names: object) -> Any:
    """Numba needs a function that names each of its parameters."""
    exec(f"def call({parameters}):\n    {body}", names)
    return names["call"]
