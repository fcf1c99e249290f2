"""An `@overload`'s typing function is tracked by its answer: a load calls it again, and compares what it returns.

So the function may read anything at all. Numba calls it only once for each set of types, so a load also puts the answer
into Numba's cache, where a later compile will find it.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from jitwarm.core import faults
from jitwarm.core.compiling import taking_notes, thread
from jitwarm.core.graph import Node
from jitwarm.core.notes import Dependency
from jitwarm.core.patches import Original
from jitwarm.core.protocols import Dispatcher
from jitwarm.core.request import Types
from jitwarm.fingerprint import extensions, memos
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader
from jitwarm.fingerprint.values import is_global

if TYPE_CHECKING:
    from numba.core.compiler import Flags
    from numba.core.typing.templates import Signature, _OverloadFunctionTemplate


@dataclass(frozen=True)
class OverloadCall(Dependency):
    """A call of an overload's typing function during type inference."""

    registration: Registration
    args: Types
    keywords: tuple[tuple[str, types.Type], ...]
    flags: Flags | None  # the caller's: Numba keeps one implementation for each set of flags
    implemented: bool = field(default=False, compare=False)  # the overload returned an implementation in the compile
    kept: bool = field(default=False, compare=False)  # Numba remembers the answer for the rest of the process

    @property
    def cache_key(self) -> Hashable:
        return cpu_target.typing_context, self.args, self.keywords, self.flags

    def read(self, reader: Reader, node: Node) -> None:
        if (answer := _remembered(self) or reader.answers.get(self)) is None:
            with global_compiler_lock, memos.emptied_afterwards(reader, [self.registration.template._overload_func]):
                answer = reader.answers[self] = _ask(self)
        _describe(reader, node, self, answer)

    def loaded(self, node: Node) -> None:
        if self.kept:
            kept = node.answer.dispatcher, node.answer.value and self.args
            self.registration.template._impl_cache.setdefault(self.cache_key, kept)


class Answer(NamedTuple):
    """What a typing function did: it returned `value`, or raised `error`."""

    value: Any = None  # None, an implementation, or a signature and an implementation
    error: str = ""
    dispatcher: Dispatcher | None = None  # the jitted implementation

    @property
    def signature(self) -> Signature | None:
        return self.value[0] if isinstance(self.value, tuple) else None


def _remembered(call: OverloadCall) -> Answer | None:
    """The answer that Numba has kept for this call."""
    if (kept := call.registration.template._impl_cache.get(call.cache_key)) is None:
        return None
    return Answer() if kept[0] is None else Answer(kept[0].py_func, "", kept[0])


def _describe(reader: Reader, node: Node, call: OverloadCall, answer: Answer) -> None:
    node.label, node.answer = call.registration.label, answer
    signature = answer.signature and (answer.signature.return_type, answer.signature.args)
    reader.fact(node, "answer", answer.error or (signature, answer.dispatcher), False)


def _ask(call: OverloadCall) -> Answer:
    """Call the typing function as Numba would. Its implementation is jitted, and not compiled."""
    with taking_notes(None), ConfigStack().enter(call.flags), _waking_on_demand():
        answer = _run(call)
        if call.implemented and answer.value is None:
            cpu_target.target_context.refresh()  # the overload may need Numba's own registrations, which this loads
            answer = _run(call)
    extensions.index.update()  # the typing function may have registered more extensions
    return _jitted(call, answer)


@contextmanager
def _waking_on_demand() -> Iterator[None]:
    """A load skips registering Numba's own overloads, to save time. Register them if a typing function needs them."""
    context = cpu_target.typing_context
    questions = [name for name in dir(context) if name.startswith("resolve_")]

    def stop_listening() -> None:
        for name in questions:
            vars(context).pop(name, None)

    def wake(name: str, *args: object, **kwargs: object) -> object:
        stop_listening()
        cpu_target.target_context.refresh()
        return getattr(context, name)(*args, **kwargs)

    try:
        vars(context).update({name: functools.partial(wake, name) for name in questions})
        yield
    finally:
        stop_listening()


def _run(call: OverloadCall) -> Answer:
    try:
        return Answer(call.registration.template._overload_func(*call.args, **dict(call.keywords)))
    except Exception as error:
        faults.expected(error)
        return Answer(error=type(error).__name__)


def _jitted(call: OverloadCall, answer: Answer) -> Answer:
    implementation = answer.value[1] if isinstance(answer.value, tuple) else answer.value
    if answer.dispatcher is not None or not isinstance(implementation, FunctionType):
        return answer
    template = call.registration.template(cpu_target.typing_context)
    return answer._replace(dispatcher=template._get_jit_decorator()(**template._jit_options)(implementation))


def note(
    original: Original, template: _OverloadFunctionTemplate, args: Types, keywords: dict[str, types.Type]
) -> object:
    """The hook by which a compile notes each answer."""
    if (notes := thread.notes) is None or template.context is not cpu_target.typing_context:
        return original(template, args, keywords)
    typing_function, registration = template._overload_func, extensions.index.of_template(type(template))
    if any(type(arg) is types.Module for arg in args) and is_global(typing_function):
        # Like `getattr`, the overload may read the module's attribute just once. So a load must cache its answer too.
        registration = registration or extensions.numbas_overload(typing_function)
    if registration is None:
        return original(template, args, keywords)
    call = OverloadCall(registration, tuple(args), tuple(keywords.items()), ConfigStack.top_or_none())
    heard: list[Answer] = []

    @functools.wraps(typing_function)
    def listening(*args: object, **kwargs: object) -> object:
        """Reuse the answer that a lookup got before it missed. A second call could give another answer."""
        earlier = thread.open[0].answers.pop(call, None) if thread.open else None
        try:
            with taking_notes(None):  # as at a load, where only the answer counts
                heard.append(earlier if earlier and not earlier.error else Answer(typing_function(*args, **kwargs)))
        except BaseException as error:
            heard.append(Answer(error=type(error).__name__))
            raise
        return heard[0].value

    dispatcher = None
    try:
        template._overload_func = listening
        dispatcher, _ = found = original(template, args, keywords)
        return found
    finally:
        vars(template).pop("_overload_func", None)
        kept = _remembered(call)
        if answer := kept or (heard and _jitted(call, heard[0]._replace(dispatcher=dispatcher))):
            _describe(reader := Reader(), node := Node(None, False), call, answer)
            call = replace(call, implemented=answer.value is not None, kept=kept is not None)
            notes.dependencies.setdefault(call, reader.sealed(node))
