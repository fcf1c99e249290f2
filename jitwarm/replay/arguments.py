"""The arguments that Numba passes to extension code, in a form from which another process can rebuild them."""

from __future__ import annotations

import enum
import numbers
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import pythonapi, types
from numba.core.base import BaseContext
from numba.core.typing import templates

from jitwarm.core import origins
from jitwarm.core.notes import ByIdentity
from jitwarm.replay import runs
from jitwarm.replay.transcript import Form, Transcript

_PLAIN = str | bytes | numbers.Number | enum.Enum | types.Type | None


class _Compound(NamedTuple):
    kind: type
    items: tuple[object, ...]


def noted(value: Any, transcript: Transcript | None) -> object:
    """`value` in a form that can be compared and pickled."""
    kind = type(value)
    if transcript and issubclass(kind, ir.Value):
        return transcript.form_of(value)
    if issubclass(kind, BaseContext | ir.IRBuilder | pythonapi.PythonAPI | pythonapi.EnvironmentManager):
        return _Compound(kind, ())
    if issubclass(kind, tuple | list | slice):
        items = (value.start, value.stop, value.step) if kind is slice else value
        return _Compound(kind, tuple(noted(each, transcript) for each in items))
    return runs.bare(value) if issubclass(kind, templates.Signature | _PLAIN) else ByIdentity(value)


def given(form: object, transcript: Any, scratch: Any = None) -> Any:
    """The reverse of `noted`, for a replay. `scratch` has the replay's context and builder."""
    if type(form) is Form:
        return transcript.stand_in(form)
    if type(form) is not _Compound:
        return form.value if type(form) is ByIdentity else form
    kind, items = form.kind, [given(each, transcript, scratch) for each in form.items]
    if issubclass(kind, tuple | list | slice):
        return kind(items) if kind in (tuple, list) else kind(*items)
    if kind is pythonapi.PythonAPI:
        return scratch.context.get_python_api(scratch.builder)
    if kind is pythonapi.EnvironmentManager:
        in_a_wrapper = isinstance(scratch.builder.function.ftype.return_type, ir.PointerType)
        return scratch.context.get_env_manager(scratch.builder, return_pyobject=in_a_wrapper)
    return scratch.builder if kind is ir.IRBuilder else scratch.context


def classes_in(form: Any) -> list[type]:
    """The classes of the extensions' types in a noted value."""
    if type(form) in (templates.Signature, _Compound):
        items = form.items if type(form) is _Compound else (form.return_type, *form.args)
        return [cls for each in items for cls in classes_in(each)]
    return [type(form)] if isinstance(form, types.Type) and not origins.is_toolchain(type(form)) else []
