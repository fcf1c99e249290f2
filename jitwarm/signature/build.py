"""Text to Numba types."""

from __future__ import annotations

import copy
import inspect
from types import FunctionType
from typing import Any, NamedTuple

import numba
from numba import types

from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError, SignatureError
from jitwarm.signature import references
from jitwarm.signature.grammar import SHORTHAND, TypeNode
from jitwarm.signature.names import Resolve, import_object
from jitwarm.signature.syntax import tree
from jitwarm.signature.words import OMITTED


class Declared(NamedTuple):
    args: tuple[types.Type, ...]
    return_type: types.Type | None


def parse(text: str, resolve: Resolve | None = None) -> Declared:
    """The exact types that `text` spells. `resolve` maps the name in a `ref(...)` to its object."""
    return _declared(text, resolve, "A")


def expand(
    text: str, py_func: FunctionType | None, *, also_contiguous: bool, resolve: Resolve | None = None
) -> list[Declared]:
    """The argument types that `text` stands for on `py_func`: as written, and then any C-contiguous form."""
    found = [parse(text, resolve)]
    if also_contiguous and ":" in text:
        contiguous = _declared(text, resolve, "C")
        if contiguous.args != found[0].args:
            found.append(contiguous)
    if py_func is None:
        return found
    return [Declared(_bind(args, py_func), return_type) for args, return_type in found]


def _declared(text: str, resolve: Resolve | None, shorthand: str) -> Declared:
    args, return_type, _ = tree(text)
    resolve = resolve or import_object
    return Declared(
        tuple(map(_Builder(resolve, shorthand).build, args)),
        None if return_type is None else _Builder(resolve, "A").build(return_type),
    )


def _bind(args: tuple[types.Type, ...], py_func: FunctionType) -> tuple[types.Type, ...]:
    parameters = list(inspect.signature(py_func).parameters.values())
    key: list[Any] = []
    for index, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL:
            return (*key, _pack(args[index:], parameter.name))
        given = args[index] if index < len(args) else OMITTED
        if not _is_omitted(given):
            key.append(given)
        elif parameter.default is not parameter.empty:
            key.append(types.Omitted(parameter.default))
        else:
            raise SignatureError(f"{_heading(py_func)} needs a type for {parameter.name}, which has no default")
    if len(args) > len(parameters):
        after = f" after {parameters[-1].name}" if parameters else ""
        raise SignatureError(f"{_heading(py_func)} takes nothing{after}, but the signature has {len(args)} types")
    return tuple(key)


def _heading(py_func: FunctionType) -> str:
    return f"{py_func.__name__}({', '.join(inspect.signature(py_func).parameters)})"


def _is_omitted(arg: object) -> bool:
    return arg is OMITTED or isinstance(arg, types.Omitted)


def _pack(rest: tuple[types.Type, ...], parameter: str) -> types.Type:
    if any(map(_is_omitted, rest)):
        raise SignatureError(f"*{parameter} has no default, so it cannot be omitted; end the signature before it")
    # `f.signatures` shows *args already packed, and what is pasted from there must mean the same.
    if len(rest) == 1 and isinstance(rest[0], types.BaseAnonymousTuple):
        return rest[0]
    return types.BaseTuple.from_types(rest)


class _Builder:
    def __init__(self, resolve: Resolve, shorthand: str) -> None:
        self.resolve = resolve
        self.shorthand = shorthand

    def build(self, node: TypeNode) -> types.Type:
        try:
            return self._build(node)
        except JitwarmError:
            raise
        except Exception as error:
            faults.expected(error)
            # The constructors of Numba's types refuse what they cannot hold with many kinds of error.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            what = node.parts[0] if node.kind in ("ref", "buffer") else node.kind
            raise SignatureError(f"Numba cannot make this {what} type: {cause}") from error

    def _build(self, node: TypeNode) -> types.Type:
        match node:
            case TypeNode("name", (name,)):
                return _numba(name)
            case TypeNode("buffer", (cls, element, ndim, layout, readonly, aligned)):
                layout = self.shorthand if layout == SHORTHAND else layout
                options = {"aligned": aligned} if cls == "Array" else {}
                return _numba(cls)(self.build(element), ndim, layout, readonly=readonly, **options)
            case TypeNode("Tuple" | "StarArgTuple" as cls, (members,)):
                return _numba(cls)(tuple(map(self.build, members)))
            case TypeNode("omitted", ()):
                return OMITTED
            case TypeNode("omitted", (value,)):
                return types.Omitted(value)
            case TypeNode("literal", (_, value)):
                return types.literal(value)
            case TypeNode("ref", (name, members)):
                built = [(field, self.build(member)) for field, member in members]
                return references.instance_type(name, self.resolve(name), built)
            case TypeNode("class", (TypeNode("ref", (name, ())),)):
                return references.value_type(name, self.resolve(name))
            case TypeNode("class", (member,)):
                return numba.typeof(self._exact(member))
            case TypeNode("TypeRef", (member,)):
                return types.TypeRef(self._exact(member))
            case TypeNode("FunctionType" | "ExternalFunctionPointer" as cls, (result, args)):
                signature = self._exact(result)(*map(self._exact, args))
                return types.FunctionType(signature) if cls == "FunctionType" else _ctypes_function(signature)
            case TypeNode("Record", (fields, size, aligned)):
                described = [
                    (name, {"type": self.build(member), "offset": offset, "alignment": alignment, "title": title})
                    for name, member, offset, alignment, title in fields
                ]
                return types.Record(described, size, aligned)
        parts = [self.build(part) if isinstance(part, TypeNode) else copy.deepcopy(part) for part in node.parts]
        return _numba(node.kind)(*parts)

    def _exact(self, node: TypeNode) -> types.Type:
        """Inside a function type or a type passed as a value, `[:]` means any layout and has no contiguous form."""
        return _Builder(self.resolve, "A").build(node)


def _numba(name: str) -> Any:
    try:
        return getattr(types, name)
    except AttributeError:
        raise SignatureError(f"Numba {numba.__version__} has no {name}") from None


def _ctypes_function(signature: object) -> types.Type:
    import ctypes

    # The type's identity includes the function that reads a pointer from a ctypes object.
    get_pointer = numba.typeof(ctypes.CFUNCTYPE(None)()).get_pointer
    return types.ExternalFunctionPointer(signature, get_pointer=get_pointer)
