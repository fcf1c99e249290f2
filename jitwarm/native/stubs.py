"""Type stubs for the package's modules."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.native.shipped.argument_types import Type
    from jitwarm.native.shipped.index import Member

Annotations = tuple[list[str], str]
"""Those of one signature's arguments, with "" for an omitted one, and that of its result."""

_HEAD = """\
# Written by `jitwarm native`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
import builtins as _builtins
import collections.abc as _abc
import enum as _enum
import typing as _typing

import numpy as _np
import numpy.typing as _npt
"""
_ANY = "_typing.Any"
_PYTHONS = {"bool": "bool", "int": "int", "uint": "int", "float": "float", "complex": "complex", "unicode_type": "str"}


def annotations_of(arguments: tuple[Type, ...], result: Type) -> Annotations:
    return [_annotation(each, is_result=False) for each in arguments], _annotation(result, is_result=True)


def _annotation(kind: Type, *, is_result: bool) -> str:
    """A class of the user's is not named, as it is either the user's own or a stand-in."""

    def inner(each: Type) -> str:
        return _annotation(each, is_result=is_result)

    match kind:
        case "simple", "omitted":
            return ""
        case "simple", "none":
            return "None"
        case "simple", "npy_rng":
            return "_np.random.Generator"
        case "simple", name if python := _PYTHONS.get(name.rstrip("0123456789").removesuffix("ean")):
            return f"_builtins.{python}" + ("" if is_result or python == "str" else f" | {_scalar(kind)}")
        case "array", element, *_:
            return f"_npt.NDArray[{_scalar(element)}]"
        case ("tuple", members) | ("named tuple", members, _, _) if kind[0] == "tuple" or not is_result:
            return f"_builtins.tuple[{', '.join(map(inner, members)) or '()'}]"
        case "list" | "set" as name, member:
            return f"_builtins.{name}[{inner(member) if is_result else _ANY}]"
        case "optional", member:
            return f"{inner(member)} | None"
        case "generator", member:
            return f"_abc.Iterator[{inner(member)}]"
        case "literal", member, _:
            return inner(member)
        case "enum", _ if not is_result:
            return "_enum.Enum"
    return _ANY


def _scalar(element: Type) -> str:
    if element[0] == "simple":
        return "_np." + str(element[1]).partition("[")[0].replace("boolean", "bool_")
    return "_np.void" if element[0] == "record" else "_np.bytes_" if element[1] == "CharSeq" else "_np.str_"


def module(
    members: dict[str, Member], signatures: dict[str, list[Annotations]], inner_modules: list[str], root: str
) -> str:
    """`root` is the dots that lead from this module to the top of the package."""
    lines = [f"from . import {name} as {name}" for name in inner_modules if name not in members]
    for name in sorted({name.partition(".")[0] for name in members}):
        kind = members[name]["kind"] if name in members else "value"
        home, _, first_name = members.get(name, {}).get("first_name", "").partition(":")
        if first_name.isidentifier():
            lines += f"from {root}{home} import {first_name} as _{name}_itself", f"{name} = _{name}_itself"
        elif kind in ("value", "cfunc", "ufunc"):
            lines.append(f"{name}: {'_np.ufunc' if kind == 'ufunc' else _ANY}")
        else:
            lines += _definitions(name, members[name], signatures.get(name, []) if kind == "jit" else [])
    return "\n".join([_HEAD, *lines, ""])


def _definitions(name: str, member: Member, signatures: list[Annotations]) -> Iterator[str]:
    """One overload for each type of result. To a type checker an int is also a float, so narrower numbers go first."""
    overloads: dict[str, list[list[str]]] = {}
    for given, result in sorted(
        signatures, key=lambda each: [str(each[0]).count(f"_builtins.{kind}") for kind in ("complex", "float", "int")]
    ):
        overloads.setdefault(result, []).append(given)
    results = list(overloads.items()) or [(_ANY, [])]
    if signatures and not member["is_lazy"]:  # it converts any number
        any_number = "_builtins.complex | _np.number | _np.bool_"
        widened = [
            [any_number if "_builtins." in each and "_np." in each and "[" not in each else each for each in given]
            for given, _ in signatures
        ]
        results = [(results[0][0], widened)] if len(results) == 1 else [*results, (_ANY, widened)]
    for result, arguments in results:
        parameters = []
        for number, (parameter, kind, default, _) in enumerate(member["parameters"]):
            choices = dict.fromkeys(part for given in arguments for part in [given[number]] if part)
            is_plain = kind != inspect.Parameter.VAR_POSITIONAL
            annotation = _Source(" | ".join(choices) if choices and is_plain else _ANY)
            shown = inspect.Parameter.empty if default is None else _Source("...")
            parameters.append(inspect.Parameter(parameter, kind, default=shown, annotation=annotation))  # type: ignore[arg-type]
        yield from ["@_typing.overload"] * (len(results) > 1)
        yield f"def {name}{inspect.Signature(parameters)} -> {result}:"
        yield f"    {member['doc']!r}" if member["doc"] else "    ..."


class _Source(str):
    """Text that `inspect` prints without quotes."""

    __repr__ = str.__str__
