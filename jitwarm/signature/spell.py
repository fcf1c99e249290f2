"""Numba types to text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from numba import types

from jitwarm.core import faults, redaction
from jitwarm.core.errors import SignatureError
from jitwarm.core.origins import module_name
from jitwarm.signature import words
from jitwarm.signature.names import NameOf, exported_name, importable_name

if TYPE_CHECKING:
    from numba.core.types.npytypes import _RecordField
    from numba.experimental.jitclass.base import JitClassType

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+|#[0-9a-f]{6,}|0x[0-9a-fA-F]{6,}")
_BUFFERS = ("Array", "Buffer", "Bytes", "ByteArray", "MemoryView", "PyArray")


def spell(args: Iterable[types.Type], name: NameOf | None = None) -> str:
    """The canonical text of a signature, which parses back to exactly `args`.

    `name` gives the `module:name` of an object that must be written as a `ref(...)`, or None when it has none.
    """
    speller = _Speller(name or importable_name)
    return _parenthesised([speller.verified(arg) for arg in args])


def spell_type(numba_type: types.Type, name: NameOf) -> str:
    return _Speller(name).verified(numba_type)


def describe(args: Iterable[types.Type]) -> str:
    """Like `spell`, for messages. It never raises, and has a digest in the place of any text that is data."""
    return redaction.of_type(exact_text(args))


def describe_type(numba_type: types.Type) -> str:
    return redaction.of_type(_Describer(_any_name).text(numba_type))


def exact_text(args: Iterable[types.Type]) -> str:
    """Not redacted, so not for messages. A type that has no spelling is written as Numba prints it."""
    return _parenthesised([_Describer(_any_name).text(arg) for arg in args])


def _parenthesised(texts: list[str]) -> str:
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def _without_addresses(numba_type: types.Type) -> str:
    if isinstance(numba_type, types.UndefinedFunctionType):
        return "FunctionType(undefined)"
    return _ADDRESS.sub("", str(numba_type))


def _any_name(obj: object) -> str | None:
    if name := importable_name(obj):
        return name
    qualname = getattr(obj, "__qualname__", None)
    return f"{module_name(str(obj.__module__))}:{qualname}" if qualname else None


@functools.cache
def _scalar_names() -> dict[types.Type, str]:
    return {getattr(types, name): name for name in reversed(words.ATTRIBUTES) if hasattr(types, name)}


def jitclass_of(class_type: types.ClassType) -> JitClassType:
    """Search all classes for the jitclass of this type, since Numba keeps no link from the type to the class."""
    pending, seen = [object], set()
    while pending:
        for cls in type.__subclasses__(pending.pop()):
            if vars(cls).get("class_type") is class_type:
                return cls
            if id(cls) not in seen:
                seen.add(id(cls))
                pending.append(cls)
    raise SignatureError(f"the jitclass {class_type.class_name} has no spelling: the class no longer exists")


def _word(text: object) -> str:
    return text if isinstance(text, str) and re.fullmatch(r"(?!None)[A-Za-z_]\w*", text, re.ASCII) else repr(text)


class _Speller:
    def __init__(self, name: NameOf) -> None:
        self.name = name
        self.named: dict[str, object] = {}

    def verified(self, t: types.Type) -> str:
        """The text of `t`, parsed again to check it. A type's equality may depend on more than its text shows."""
        text = self.text(t)
        if text != "omitted" and not self._reads_back(text, t):
            raise SignatureError(f"{describe_type(t)} has no spelling: its text reads back as a different type")
        return text

    def _reads_back(self, text: str, t: types.Type) -> bool:
        from jitwarm.signature.build import parse  # every load describes its signature, and needs no parser for that

        try:
            return bool(parse(f"({text},)", self.named.__getitem__).args == (t,))
        except SignatureError:
            return False

    def text(self, t: types.Type) -> str:
        if t is words.OMITTED or isinstance(t, types.Omitted):
            return "omitted"
        if not isinstance(t, types.Type):
            raise SignatureError(f"{_without_addresses(t)} is not a Numba type")
        cls = type(t).__name__
        # A library's subclass of one of Numba's types is another type.
        if getattr(types, cls, None) is type(t) and (text := _scalar_names().get(t) or self._builtin(cls, t)):
            return text
        return self._extension(t)

    def _all(self, members: Iterable[types.Type]) -> list[str]:
        return [self.text(member) for member in members]

    def _builtin(self, cls: str, t: types.Type) -> str | None:
        match cls:
            case _ if cls in _BUFFERS:
                return self._buffer(cls, t)
            case "UniTuple" | "StarArgUniTuple":
                return f"{cls}({self.text(t.dtype)}, {t.count})"
            case "Tuple" | "StarArgTuple":
                return f"{cls}({_parenthesised(self._all(t.types))})"
            case "NamedTuple" | "NamedUniTuple":
                return self._ref(t.instance_class, t, self._all(t.types))
            case "NestedArray":
                return f"nestedarray({self.text(t.dtype)}, {tuple(map(int, t.shape))})"
            case "Record":
                fields = ",".join(self._field(name, field) for name, field in t.fields.items())
                return f"Record({fields};{t.size};{bool(t.aligned)})"
            case "CharSeq" | "UnicodeCharSeq":
                return f"{cls}({t.count})"
            case "NPDatetime" | "NPTimedelta":
                return str(t)
            case "Optional":
                return f"optional({self.text(t.type)})"
            case "ListType" | "SetType" | "CPointer" | "MemInfoPointer":
                return f"{cls}({self.text(t.dtype)})"
            case "DictType":
                return f"DictType({self.text(t.key_type)}, {self.text(t.value_type)}){_initial_value(t)}"
            case "List" | "Set":
                return f"{'reflected ' if t.reflected else ''}{cls.lower()}({self.text(t.dtype)}){_initial_value(t)}"
            case "IntegerLiteral" | "BooleanLiteral" | "StringLiteral" | "SliceLiteral":
                return f"Literal[{type(t.literal_value).__name__}]({t.literal_value!r})"
            case "DType":
                return f"dtype({self.text(t.dtype)})"
            case "NumberClass":
                return f"class({self.text(t.instance_type)})"
            case "TypeRef" if isinstance(t.instance_type, types.Type):
                return f"typeref({self.text(t.instance_type)})"
            case "FunctionType" | "ExternalFunctionPointer":
                signature = t.signature if cls == "FunctionType" else t.sig
                return f"{cls}({self.text(signature.return_type)}({', '.join(self._all(signature.args))}))"
            case "UndefinedFunctionType":
                raise SignatureError(
                    "a tuple of lazily compiled functions has no spelling: Numba gives it a new type on every call; "
                    "give one of the functions an explicit signature"
                )
            case "PolynomialType":
                return f"{cls}({', '.join(self._all([t.coef, t.domain, t.window]))}, {t.n_args})"
        return self._named(cls, t)

    def _named(self, cls: str, t: types.Type) -> str | None:
        match cls:
            case "Dispatcher":
                return self._ref(t.dispatcher, t)
            case "Function" if callable(t.typing_key):
                return self._ref(t.typing_key, t)
            case "EnumMember" | "IntEnumMember":
                return self._ref(t.instance_class, t)
            case "ClassInstanceType":
                return self._ref(jitclass_of(t.class_type), t)
            case "ClassType":
                return f"class({self._ref(jitclass_of(t), t)})"
            case "EnumClass" | "IntEnumClass" | "NamedTupleClass":
                return f"class({self._ref(t.instance_class, t)})"
            case "ExceptionClass":
                return f"class({self._ref(t.exc_class, t)})"
            case "TypeRef":
                return f"class({self._ref(t.instance_type, t)})"
        return None

    def _buffer(self, cls: str, t: types.Type) -> str:
        element = self.text(t.dtype)
        # An array of packed records is always unaligned, so its text need not say so.
        unaligned = cls == "Array" and not t.aligned and getattr(t.dtype, "aligned", True)
        if cls == "Array" and t.mutable and not unaligned:
            if t.layout == "C" and t.ndim > 0:
                return f"{element}[{':, ' * (t.ndim - 1)}::1]"
            if t.layout == "F" and t.ndim > 1:
                return f"{element}[::1{', :' * (t.ndim - 1)}]"
        qualifiers = ("unaligned " if unaligned else "") + ("" if t.mutable else "readonly ")
        return f"{qualifiers}{cls.lower()}({element}, {t.ndim}d, {t.layout})"

    def _field(self, name: str, field: _RecordField) -> str:
        alignment = "" if field.alignment is None else f";alignment={field.alignment}"
        title = "" if field.title is None else f";title={_word(field.title)}"
        return f"{_word(name)}[type={self.text(field.type)};offset={field.offset}{alignment}{title}]"

    def _ref(self, obj: object, t: types.Type, members: Iterable[str] = ()) -> str:
        name = self.name(obj)
        if name is None:
            label, shown = getattr(obj, "__qualname__", None) or "it", redaction.of_type(_without_addresses(t))
            raise SignatureError(f"{shown} has no spelling: {label} cannot be imported by name")
        module, _, qualname = name.partition(":")
        name = f"{module_name(module)}:{qualname}"
        self.named[name] = obj
        return f"ref({', '.join([name, *members])})"

    def _struct(self, t: types.Type) -> str:
        return self._ref(type(t), t, [f"{_word(name)}={self.text(member)}" for name, member in t.field_dict.items()])

    def _extension(self, t: types.Type) -> str:
        if isinstance(t, types.StructRef) and self._reads_back(text := self._struct(t), t):
            return text
        if importable_name(t) is None:
            if name := exported_name(t):
                self.named[name] = t
                return f"ref({name})"
            if _takes_no_arguments(type(t)) and importable_name(type(t)):
                return self._ref(type(t), t)
        return self._ref(t, t)


class _Describer(_Speller):
    def text(self, t: types.Type) -> str:
        try:
            return super().text(t)
        except Exception as error:
            faults.expected(error)
            # The text is for a message, and an odd type must not stop that message from being shown.
            return _without_addresses(t)

    def _extension(self, t: types.Type) -> str:
        return self._struct(t) if isinstance(t, types.StructRef) else self._ref(t, t)


def _takes_no_arguments(cls: type[types.Type]) -> bool:
    code = getattr(cls.__init__, "__code__", None)
    return code is not None and code.co_argcount == 1


def _initial_value(t: types.Type) -> str:
    value = getattr(t, "initial_value", None)
    return "" if value is None else f"<iv={value!r}>"
