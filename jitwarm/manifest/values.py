"""Python values as manifest data: plain YAML, and a mapping with one key for each kind of value that YAML lacks."""

from __future__ import annotations

import enum
import importlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NoReturn

from jitwarm.signature import syntax
from jitwarm.signature.names import NameOf, Resolve

# A level of a value takes up to three levels of YAML, and all must fit under the manifest's limit on nesting.
_MAX_DEPTH = 16
_COLLECTIONS: dict[str, Callable[[Iterable[object]], object]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_REFERENCE = re.compile(r"[\w.]+:[\w.<>#]+")


def _is_text(content: object, pattern: str | re.Pattern[str]) -> bool:
    return isinstance(content, str) and re.fullmatch(pattern, content) is not None


def _is_pair(content: object) -> bool:
    return isinstance(content, list) and len(content) == 2


# For each form: whether its content has the right shape, and an example.
FORMS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(_COLLECTIONS, (lambda c: isinstance(c, list), "[1, 2]")),
    "dict": (lambda c: isinstance(c, list) and all(map(_is_pair, c)), "[[key, value]]"),
    "complex": (lambda c: _is_pair(c) and all(type(part) in (int, float) for part in c), "[1.0, -2.0]"),
    "bytes": (lambda c: _is_text(c, "(?:[0-9a-fA-F]{2})*"), "'00ff'"),
    "numpy": (lambda c: _is_pair(c) and isinstance(c[0], str), "[float32, 2.5]"),
    "dtype": (lambda c: isinstance(c, str), "float32"),
    "type": (lambda c: isinstance(c, str), "'float64[::1]'"),
    "module": (lambda c: _is_text(c, r"\w+(?:\.\w+)*"), "numpy.linalg"),
    "ref": (lambda c: _is_text(c, _REFERENCE), "'module:name'"),
    "namedtuple": (lambda c: isinstance(c, list) and bool(c) and _is_text(c[0], _REFERENCE), "['module:Point', 1, 2]"),
}


def _form(data: object) -> tuple[str | None, Any]:
    """The key and the content of a mapping such as `{tuple: [1, 2]}`, or None and `data` itself for plain data."""
    if not isinstance(data, dict) or len(data) != 1:
        return None, data
    ((key, content),) = data.items()
    if key not in FORMS:
        return None, data
    fits, example = FORMS[key]
    if not fits(content):
        raise ValueError(f"{key} is written like {{{key}: {example}}}")
    return key, content


def names(data: object) -> Iterator[str]:
    """The `module:name` and `module` names that `data` refers to. Raises `ValueError` if it is malformed."""
    form, content = _form(data)
    if form in ("ref", "module"):
        yield content
    elif form == "type":
        yield from syntax.refs(_one_type(content))
    elif isinstance(content, list | dict):
        if form == "namedtuple":
            yield content[0]
        for item in content.values() if isinstance(content, dict) else content:
            yield from names(item)


def _one_type(text: str) -> str:
    syntax.check(text)
    if len(syntax.tree(f"({text},)").args) != 1:
        raise ValueError("type takes one Numba type")
    return f"({text},)"


def decode(data: object, resolve: Resolve) -> object:
    """The value that `data` stands for. `resolve` maps `module:name` to its object."""
    form, content = _form(data)
    match form:
        case None if isinstance(data, list):
            return [decode(item, resolve) for item in data]
        case None if isinstance(data, dict):
            return {key: decode(item, resolve) for key, item in data.items()}
        case None:
            return data
        case "dict":
            return {decode(key, resolve): decode(item, resolve) for key, item in content}
        case "complex":
            return complex(*content)
        case "bytes":
            return bytes.fromhex(content)
        case "ref":
            return resolve(content)
        case "namedtuple":
            cls = resolve(content[0])
            if not (isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_make")):
                raise ValueError(f"{content[0]} is not a named tuple")
            return cls._make(decode(item, resolve) for item in content[1:])
        case "module":
            return importlib.import_module(content)
        case "type":
            from jitwarm.signature.build import parse

            return parse(_one_type(content), resolve).args[0]
        case "dtype" | "numpy":
            import numpy as np

            if form == "dtype":
                return np.dtype(content)
            return np.array(decode(content[1], resolve), dtype=content[0])[()]
    return _COLLECTIONS[form](decode(item, resolve) for item in content)


def encode(value: object, name: NameOf) -> object:
    """Data that decodes to an equal value of the same type, or `ValueError`. `name` is as for `spell`."""
    return _encode(value, name, 0)


def _encode(value: Any, name: NameOf, depth: int) -> object:
    if depth > _MAX_DEPTH:
        raise ValueError(f"a value that is nested more than {_MAX_DEPTH} levels deep has no form in a manifest")

    def each(items: Iterable[object]) -> list[object]:
        return [_encode(item, name, depth + 1) for item in items]

    cls = type(value)
    if cls is str and re.search("[\ud800-\udfff]", value):
        raise ValueError("a string with a lone surrogate has no form in a manifest")
    if cls is int and value.bit_length() > 3000:
        raise ValueError("an integer of over 3,000 bits has no form in a manifest")
    if cls is int and _is_address(value):
        raise ValueError("the address of a function has no form in a manifest")
    if value is None or cls in (bool, int, float, str):
        return value
    if cls is list:
        return each(value)
    if cls is tuple:
        return {"tuple": each(value)}
    if cls in (set, frozenset):
        return {cls.__name__: sorted(each(value), key=repr)}
    if cls is dict:
        looks_like_a_form = len(value) == 1 and value.keys() <= FORMS.keys()
        if all(type(key) is str and key.isidentifier() for key in value) and not looks_like_a_form:
            return dict(zip(value, each(value.values()), strict=True))
        return {"dict": [each(pair) for pair in value.items()]}
    if cls is complex:
        return {"complex": [value.real, value.imag]}
    if cls is bytes:
        return {"bytes": value.hex()}
    if isinstance(value, tuple) and hasattr(cls, "_make") and (named := name(cls)):
        return {"namedtuple": [named, *each(value)]}
    if isinstance(value, enum.Enum) and (member := value.name) in cls.__members__ and (named := name(cls)):
        return {"ref": f"{named}.{member}"}
    if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
        return {"module": value.__name__}
    return _numpy_or_numba(value, name) or {"ref": name(value) or _refuse(value)}


def _is_address(value: int) -> bool:
    from jitwarm.core import addresses  # it imports ctypes, which reading a manifest does not need

    return addresses.of_code(value) is not None


def _refuse(value: object) -> NoReturn:
    label = getattr(value, "__qualname__", None) or f"a value of type {type(value).__name__}"
    raise ValueError(f"{label} has no form in a manifest, and cannot be imported by name")


def _numpy_or_numba(value: object, name: NameOf) -> Mapping[str, object] | None:
    import numpy as np

    if isinstance(value, np.dtype):
        text = str(value)
        plain = value.fields is None and value.subdtype is None and not value.metadata and value.kind in "biufcmMSUO"
        return {"dtype": text} if plain else None
    if isinstance(value, np.generic):
        dtype = value.dtype
        if dtype.kind not in "biufcmMSU" or dtype.char in "gG":
            return None
        item = value.astype("int64").item() if dtype.kind in "mM" else value.item()
        # `np.longlong` prints as int64, but is not the class `np.int64`.
        text = str(dtype) if np.dtype(str(dtype)).type is dtype.type else dtype.char
        data = {"numpy": [text, _encode(item, name, 0)]}
        decoded: Any = decode(data, _refuse)
        return data if type(decoded) is type(value) and decoded.tobytes() == value.tobytes() else None
    numba = sys.modules.get("numba")
    if numba is not None and isinstance(value, numba.types.Type) and not isinstance(value, numba.types.Omitted):
        from jitwarm.signature.spell import spell_type

        return {"type": spell_type(value, name)}
    return None
