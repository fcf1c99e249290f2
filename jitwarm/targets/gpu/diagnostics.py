"""Say in a few lines why a signature cannot work in a GPU kernel, and what would."""

from __future__ import annotations

import linecache
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import types
from numba.np.numpy_support import as_dtype

from jitwarm.core import faults, paths
from jitwarm.core.backend import Verdict
from jitwarm.core.errors import JitwarmError, SignatureError
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request
from jitwarm.signature.spell import describe_type

_ESCAPES = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = re.compile(r'(?:File "|" at )([^"\n]+?)(?:", line | \()(\d+)[:)]')
_COMPILER = re.compile(r"[\\/]numba(_cuda\w*)?[\\/]")
_RETURNS = re.compile(r"No conversion from (.+) to none for '\$\w*return_value")
# Without the runtime, NumPy's constructors fail earlier, on the array that they would return.
_ALLOCATES = re.compile(
    r"NRT required but not enabled|No implementation of function.*Only accept returning of array", re.S
)
_CONTAINERS = (
    (types.List, "a Python list"),
    (types.Set, "a Python set"),
    (types.ListType, "a typed List"),
    (types.DictType, "a typed Dict"),
)


def _unfit_arguments(request: Request) -> list[Reason]:
    """The arguments that no launch could pass, whether or not the kernel compiles."""
    if request.owner.extensions:  # they can turn any argument into one that a launch takes
        return []
    pairs = zip(request.parameters, request.args, strict=False)
    return [reason for name, arg in pairs for reason in _unfit(name, name, arg)]


def would_compile(request: Request) -> Verdict:
    """The verdict for a launch that finds no kernel ready, with the first argument that no launch could pass."""
    return Verdict("compile", request, next(iter(_unfit_arguments(request)), None))


def check_launch(request: Request) -> None:
    """Raise `SignatureError` for a signature that no launch could have."""
    for name, arg in zip(request.parameters, request.args, strict=False):
        if isinstance(arg, types.Omitted):
            raise SignatureError(f"{name}: a launch must pass every parameter, whether or not it has a default")
    if unfit := _unfit_arguments(request):
        raise SignatureError("\n".join(f"{reason}\n{reason.cure}" if reason.cure else reason for reason in unfit))


def _unfit(parameter: str, subject: str, arg: types.Type) -> Iterator[Reason]:
    if isinstance(arg, types.BaseTuple):
        for index, member in enumerate(arg):
            yield from _unfit(parameter, f"{subject}[{index}]", member)
    elif isinstance(arg, types.StructRef | types.ClassInstanceType):
        what = "a StructRef" if isinstance(arg, types.StructRef) else "a jitclass instance"
        fields = arg.field_dict if isinstance(arg, types.StructRef) else arg.struct
        text = f"{subject}: {what} lives in host memory, and cannot be passed to a kernel"
        yield Reason(text, "kernel-argument", parameter, _as_record(fields))
    elif what := next((words for kind, words in _CONTAINERS if isinstance(arg, kind)), ""):
        text = f"{subject}: {what} cannot be passed to a kernel"
        yield Reason(text, "kernel-argument", parameter, _as_array(subject, arg))
    elif isinstance(arg, types.UnicodeType | types.Bytes):
        cure = f"Pass an enum member, or the bytes as an array: np.frombuffer({subject}, np.uint8)"
        yield Reason(f"{subject}: a string cannot be passed to a kernel", "kernel-argument", parameter, cure)
    elif isinstance(arg, types.Dispatcher | types.FunctionType):
        cure = "Make the kernel in a factory that takes the function"
        yield Reason(f"{subject}: a function cannot be passed to a kernel", "kernel-argument", parameter, cure)


def _as_array(subject: str, container: types.Type) -> str:
    if isinstance(container, types.DictType):
        return "Pass its keys and its values as two arrays"
    if isinstance(container.dtype, types.Number | types.Boolean):
        items = f"sorted({subject})" if isinstance(container, types.Set) else subject
        return f"Pass np.array({items}), whose type is {describe_type(container.dtype[::1])}"
    return "Pass one array that holds all its items, or a tuple"


def _as_record(fields: dict[str, types.Type]) -> str:
    """Advise a NumPy record. It has the same attribute syntax, so the function's body need not change."""
    plain, apart = [], []
    for name, member in fields.items():
        count = (member.count,) if isinstance(member, types.UniTuple) else ()
        element = member.dtype if count else member
        if isinstance(element, types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta | types.Record):
            dtype = as_dtype(element)
            plain.append((name, dtype.descr if dtype.fields else dtype.name, *([count] if count else [])))
        else:
            apart.append(name)
    cure = f"Pass a NumPy record, or an array of them, of np.dtype({plain}, align=True)" if plain else ""
    if apart:
        rest = f"{', '.join(apart)} as {'arguments of their' if apart[1:] else 'an argument of its'} own"
        return f"{cure}, and {rest}" if cure else f"Pass {rest}"
    return cure


@contextmanager
def shortened(request: Request) -> Iterator[None]:
    """Replace the compiler's long error for a common mistake with a few lines."""
    try:
        yield
    except JitwarmError:
        raise
    except Exception as error:
        faults.expected(error)
        text = _ESCAPES.sub("", str(error))
        if found := _RETURNS.search(text):
            cause = f"a kernel cannot return a value, and this one returns {found[1]}"
            cure = "Write the result to an array parameter, or make it a device function with device=True"
        elif _ALLOCATES.search(text):
            cause = "it allocates an array or a list, which a kernel cannot"
            cure = "Use cuda.local.array or cuda.shared.array with a constant shape, or pass the array in"
        else:
            raise
        raise SignatureError("\n".join([cause, _place(error, text, request), cure])) from error


def _place(error: Exception, text: str, request: Request) -> str:
    """The innermost line of the user's code: from the message, or else from the compiler's frames in the traceback."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    locations: list[Any] = [getattr(frame.f_locals.get("self"), "loc", None) for frame in reversed(frames)]
    places = [(file, int(line)) for file, line in _PLACE.findall(text)]
    places += [(each.filename, each.line) for each in locations if hasattr(each, "filename")]
    code = request.function.__code__
    own = (place for place in places if place[1] and not _COMPILER.search(place[0]))
    file, line = next(own, (code.co_filename, code.co_firstlineno))
    return f"  {paths.shortened(os.path.abspath(file))}:{line}: {linecache.getline(file, line).strip()}"
