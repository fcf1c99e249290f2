"""An `@overload`'s typing function is known by its answer: a load calls it again, and keys on what it returns.

So it may read anything at all. And Numba asks it only once for each set of types, so a load also leaves its answer
where a later compile will find it.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from jitwarm.core import faults
from jitwarm.core.compiling import taking_notes
from jitwarm.core.protocols import Dispatcher
from jitwarm.core.request import Types
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.extensions import Registration


class OverloadCall(NamedTuple):
    """A call that type inference put to an overload."""

    registration: Registration
    args: Types
    keywords: tuple[tuple[str, Any], ...]
    flags: Any  # of the caller: Numba keeps one implementation for each set

    @property
    def cache_key(self) -> Hashable:
        return cpu_target.typing_context, self.args, self.keywords, self.flags


class Answer(NamedTuple):
    """What a typing function did: it returned `value`, or raised `error`."""

    value: Any = None  # None, an implementation, or a signature and an implementation
    error: str = ""
    dispatcher: Dispatcher | None = None  # the jitted implementation

    @property
    def signature(self) -> Any:
        return self.value[0] if isinstance(self.value, tuple) else None


def remembered(call: OverloadCall) -> Answer | None:
    """The answer that Numba has kept for this call."""
    if (kept := call.registration.template._impl_cache.get(call.cache_key)) is None:
        return None
    return Answer() if kept[0] is None else Answer(kept[0].py_func, "", kept[0])


def remember(call: OverloadCall, answer: Answer) -> None:
    call.registration.template._impl_cache.setdefault(call.cache_key, (answer.dispatcher, answer.value and call.args))


def ask(call: OverloadCall, *, expect_implementation: bool) -> Answer:
    """Call the typing function as Numba would. Its implementation is jitted, and not compiled."""
    with global_compiler_lock, taking_notes(None), ConfigStack().enter(call.flags), _waking_on_demand():
        answer = _run(call)
        if expect_implementation and answer.value is None:
            cpu_target.target_context.refresh()  # it may need what Numba registers as it wakes
            answer = _run(call)
    extensions.index.update()  # it may have registered more
    return jitted(call, answer)


@contextmanager
def _waking_on_demand() -> Iterator[None]:
    """A load leaves Numba's own overloads unregistered, to save time. A typing function may ask Numba about them."""
    context = cpu_target.typing_context
    questions = [name for name in dir(context) if name.startswith("resolve_")]

    def stop_listening() -> None:
        for name in questions:
            vars(context).pop(name, None)

    def wake(name: str, *args: Any, **kwargs: Any) -> Any:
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


def jitted(call: OverloadCall, answer: Answer) -> Answer:
    implementation = answer.value[1] if isinstance(answer.value, tuple) else answer.value
    if answer.dispatcher is not None or not isinstance(implementation, FunctionType):
        return answer
    template = call.registration.template(cpu_target.typing_context)
    return answer._replace(dispatcher=template._get_jit_decorator()(**template._jit_options)(implementation))
