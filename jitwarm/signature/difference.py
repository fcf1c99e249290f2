"""How the signature of a call differs from a ready signature, and what the caller could do about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import types

from jitwarm.core import redaction
from jitwarm.core.reasons import Reason, joined
from jitwarm.signature.spell import describe_type

if TYPE_CHECKING:
    from types import UnionType

    from jitwarm.core.request import Types

# What each kind of difference adds to the distance between two signatures. The easier to remove, the less.
DISTANCE = {
    "layout": 1,
    "read-only": 1,
    "alignment": 1,
    "omitted-default": 2,
    "literal": 2,
    "dtype": 3,
    "function-identity": 3,
    "class-identity": 3,
    "dimensions": 5,
    "tuple-length": 5,
    "container-type": 6,
    "type": 10,
}

_LAYOUTS = {"C": "a C-contiguous array", "F": "a Fortran-ordered array", "A": "a strided view"}
_WRITABLE = {True: "a writable array", False: "a read-only array"}
_ALIGNED = {True: "aligned data", False: "unaligned data"}


class _Difference(NamedTuple):
    name: str
    subject: str  # a parameter, or a member of a tuple parameter
    given: str
    wanted: str
    cure: str = ""
    lossy: bool = False  # converting the argument may change its value


def nearest(args: Sequence[types.Type], ready: Iterable[Types]) -> Types | None:
    """The ready signature that `args` is closest to. The first wins a tie."""

    def distance(candidate: Types) -> tuple[int, int, int]:
        found = [d for given, wanted in zip(args, candidate, strict=False) for d in _compare("", given, wanted)]
        return abs(len(candidate) - len(args)), sum(DISTANCE[d.name] for d in found), sum(d.lossy for d in found)

    return min(ready, key=distance, default=None)


def differences(
    parameter_names: Sequence[str], args: Sequence[types.Type], ready_args: Sequence[types.Type]
) -> list[Reason]:
    """One reason for each parameter that differs. It is named after the largest difference in that parameter."""
    if len(args) != len(ready_args):
        return [Reason(f"{len(args)} arguments; the nearest ready signature takes {len(ready_args)}", "argument-count")]
    reasons = []
    for index, (given, wanted) in enumerate(zip(args, ready_args, strict=True)):
        parameter = parameter_names[index] if index < len(parameter_names) else f"argument {index + 1}"
        if found := list(_compare(parameter, given, wanted)):
            reasons.append(_reason(parameter, found))
    return reasons


def _reason(parameter: str, found: list[_Difference]) -> Reason:
    texts, cures = [], []
    for subject in dict.fromkeys(difference.subject for difference in found):
        own = [difference for difference in found if difference.subject == subject]
        given, wanted = ", ".join(d.given for d in own), ", ".join(d.wanted for d in own)
        texts.append(f"{subject}: {given}; the nearest ready signature takes {wanted}")
        cures.append(own[0].cure)
    cure = joined(cures) if all(cures) else ""
    name = max((difference.name for difference in found), key=DISTANCE.__getitem__)
    return Reason("; ".join(texts), name, parameter, cure)


def _both(kind: type | UnionType, given: types.Type, wanted: types.Type) -> bool:
    return isinstance(given, kind) and isinstance(wanted, kind)


def _either(kind: type | UnionType, given: types.Type, wanted: types.Type) -> bool:
    return isinstance(given, kind) or isinstance(wanted, kind)


def _compare(subject: str, given: types.Type, wanted: types.Type) -> Iterator[_Difference]:
    if given == wanted:
        return
    found: list[_Difference] = []
    if _both(types.Array, given, wanted):
        found = _arrays(subject, given, wanted)
    elif _both(types.BaseTuple, given, wanted):
        found = _tuples(subject, given, wanted)
    yield from found or [_whole(subject, given, wanted)]


def _whole(subject: str, given: types.Type, wanted: types.Type) -> _Difference:
    have, want = describe_type(given), describe_type(wanted)
    if isinstance(wanted, types.Omitted):
        have = "another default" if isinstance(given, types.Omitted) else f"passed as {have}"
        cure = f"Leave {subject} out, if its default will do"
        return _Difference("omitted-default", subject, have, "it left out", cure)
    if isinstance(given, types.Omitted):
        cure = f"Pass {subject} explicitly, as {want}"
        return _Difference("omitted-default", subject, "left out, which is a type of its own", want, cure)
    if _either(types.Literal, given, wanted) and _same_kind_of_value(given, wanted):
        value = repr(wanted.literal_value) if _both(types.Literal, given, wanted) else ""
        cure = f"Pass {value} as {subject}" if value and redaction.of_type(value) == value else ""
        return _Difference("literal", subject, _constant(given), _constant(wanted), cure)
    if _both(types.Number | types.Boolean, given, wanted):
        cure = f"Pass {_numpy_name(wanted)}({subject})"
        return _Difference("dtype", subject, have, want, *_cast(cure, given, wanted))
    if _both(types.NPDatetime, given, wanted) or _both(types.NPTimedelta, given, wanted):
        cure = f"Pass {subject}.astype({_numpy_name(wanted)})"
        return _Difference("dtype", subject, have, want, *_cast(cure, given, wanted))
    if _both(types.Dispatcher, given, wanted):
        have, want = (text.removeprefix("ref(").removesuffix(")") for text in (have, want))
        if have == want:
            cure = f"Create the function once, and pass that same object as {subject}"
            return _Difference("function-identity", subject, f"a new {have}", "an earlier function of that name", cure)
        return _Difference("function-identity", subject, f"the function {have}", want, f"Pass {want} as {subject}")
    if have == want:
        cure = f"Define the class of {subject} once, at module level"
        return _Difference("class-identity", subject, have, "another class of the same name", cure)
    if _container(given) and _container(wanted):
        have, want = f"{_container(given)}, {have}", f"{_container(wanted)}, {want}"
        return _Difference("container-type", subject, have, want, _conversion(subject, given, wanted))
    if isinstance(wanted, types.Array) and wanted.ndim == 0 and wanted.dtype == given:
        return _Difference("dimensions", subject, "a scalar", "a 0-d array", f"Pass np.asarray({subject})")
    if isinstance(given, types.Array) and given.ndim == 0 and given.dtype == wanted:
        return _Difference("dimensions", subject, "a 0-d array", "a scalar", f"Pass {subject}[()]")
    return _Difference("type", subject, have, want)


def _cast(cure: str, given: types.Type, wanted: types.Type) -> tuple[str, bool]:
    """The advice `cure` to convert a dtype, with a caveat if the cast is lossy; and whether the cast is lossy."""
    names = [_numpy_name(t).removeprefix("np.").strip("'") for t in (given, wanted)]
    if not all(names) or np.can_cast(np.dtype(names[0]), np.dtype(names[1])):
        return cure, False
    if cure and _both(types.Integer, given, wanted):
        return f"{cure}, if the values fit", True
    same_kind = np.can_cast(np.dtype(names[0]), np.dtype(names[1]), "same_kind")
    return f"{cure}, if that is precise enough" if cure and same_kind else "", True


def _same_kind_of_value(given: types.Type, wanted: types.Type) -> bool:
    return type(types.unliteral(given)) is type(types.unliteral(wanted))


def _constant(t: types.Type) -> str:
    if isinstance(t, types.Literal):
        return f"the constant {redaction.of_type(repr(t.literal_value))}"
    return f"any {describe_type(t)}"


def _numpy_name(t: types.Type) -> str:
    if isinstance(t, types.Boolean):
        return "np.bool_"
    if isinstance(t, types.Number):
        return f"np.{types.unliteral(t)}"
    return repr(str(t)) if isinstance(t, types.NPDatetime | types.NPTimedelta) else ""


def _arrays(subject: str, given: types.Type, wanted: types.Type) -> list[_Difference]:
    found: list[tuple[str, str, str]] = []
    if given.dtype != wanted.dtype:
        found.append(("dtype", f"{describe_type(given.dtype)} elements", f"{describe_type(wanted.dtype)} elements"))
    if given.ndim != wanted.ndim:
        found.append(("dimensions", f"a {given.ndim}-d array", f"a {wanted.ndim}-d array"))
    if given.layout != wanted.layout:
        found.append(("layout", _LAYOUTS[given.layout], _LAYOUTS[wanted.layout]))
    if given.mutable != wanted.mutable:
        found.append(("read-only", _WRITABLE[bool(given.mutable)], _WRITABLE[bool(wanted.mutable)]))
    if given.aligned != wanted.aligned and given.dtype == wanted.dtype:
        found.append(("alignment", _ALIGNED[bool(given.aligned)], _ALIGNED[bool(wanted.aligned)]))
    cure = _cast(_array_cure(subject, given, wanted), given.dtype, wanted.dtype)
    return [_Difference(name, subject, have, want, *cure) for name, have, want in found]


def _array_cure(subject: str, given: types.Type, wanted: types.Type) -> str:
    """Advice that removes every difference in one step, or "". A difference left over would still cost a compile."""
    dtype = _numpy_name(wanted.dtype) if given.dtype != wanted.dtype else None
    same_but_for_flags = dtype is None and (given.layout, given.aligned) == (wanted.layout, wanted.aligned)
    if given.ndim != wanted.ndim:
        return f"Reshape {subject} to {wanted.ndim}-d" if same_but_for_flags and given.mutable == wanted.mutable else ""
    if not wanted.mutable:
        return f"Call {subject}.setflags(write=False) first" if same_but_for_flags else ""
    if dtype == "" or wanted.layout == "A" or (not wanted.aligned and not isinstance(wanted.dtype, types.Record)):
        return ""
    order = f"order='{wanted.layout}'"
    if dtype:
        return f"Pass {subject}.astype({dtype}{'' if given.layout == wanted.layout else f', {order}'})"
    if given.layout == wanted.layout:
        return f"Pass {subject}.copy({'' if wanted.layout == 'C' else order})"
    return f"Pass np.{'ascontiguousarray' if wanted.layout == 'C' else 'asfortranarray'}({subject})"


def _tuples(subject: str, given: types.Type, wanted: types.Type) -> list[_Difference]:
    if getattr(given, "instance_class", None) is not getattr(wanted, "instance_class", None):
        return []
    if len(given) != len(wanted):
        return [_Difference("tuple-length", subject, f"a tuple of {len(given)}", f"a tuple of {len(wanted)}")]
    fields = getattr(given, "fields", None)
    subjects = [f"{subject}.{fields[index]}" if fields else f"{subject}[{index}]" for index in range(len(given))]
    return [d for place, a, b in zip(subjects, given.types, wanted.types, strict=True) for d in _compare(place, a, b)]


def _container(t: types.Type) -> str:
    kinds = (
        (types.Array, "an array"),
        (types.Buffer, "a buffer"),
        (types.List, "a Python list"),
        (types.ListType, "a typed List"),
        (types.Set, "a Python set"),
        (types.DictType, "a typed Dict"),
        (types.BaseNamedTuple, "a named tuple"),
        (types.BaseTuple, "a tuple"),
    )
    return next((words for kind, words in kinds if isinstance(t, kind)), "")


def _conversion(subject: str, given: types.Type, wanted: types.Type) -> str:
    flat = getattr(given, "ndim", 1) == 1 and isinstance(getattr(given, "dtype", None), types.Type)
    if isinstance(wanted, types.BaseTuple) and isinstance(given, types.BaseTuple) and given.types == wanted.types:
        cls = getattr(wanted, "instance_class", None)
        return f"Pass {cls.__name__}(*{subject})" if cls else f"Pass tuple({subject})"
    if flat and isinstance(wanted, types.Array):
        dtype = _numpy_name(wanted.dtype)
        holds_numbers = isinstance(given.dtype, types.Number | types.Boolean)
        converts = holds_numbers and not isinstance(given, types.Set | types.Buffer)
        if not (dtype and converts and wanted == types.Array(wanted.dtype, 1, "C")):
            return ""
        return _cast(f"Pass np.array({subject}, dtype={dtype})", given.dtype, wanted.dtype)[0]
    if not flat or given.dtype != getattr(wanted, "dtype", None):
        return ""
    makers = ((types.ListType, "numba.typed.List"), (types.List, "list"), (types.Set, "set"))
    return next((f"Pass {maker}({subject})" for kind, maker in makers if isinstance(wanted, kind)), "")
