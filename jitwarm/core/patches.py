"""Replace attributes, and put them back. A fault in a replacement never reaches the program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError

Original = Callable[..., Any]
"""What a patch replaced. A wrapper gets it as its first argument."""

_INHERITED = object()


class Patches:
    """`on_fault` hears, in words, of each fault in a wrapper."""

    def __init__(self, on_fault: Callable[[str], None] = lambda text: None, reserved_by: Patches | None = None) -> None:
        self.replaced: list[tuple[object, str]] = []
        self._undo: list[Callable[[], object]] = []
        self._on_fault = on_fault
        self._reserved: dict[tuple[int, str], SimpleNamespace] = reserved_by._reserved if reserved_by else {}

    def reserve(self, owner: object, name: str) -> None:
        """Hold the place of a later patch, which then lies beneath any wrapper that the program adds meanwhile."""
        place = SimpleNamespace(**{name: getattr(owner, name)})

        @functools.wraps(getattr(owner, name))
        def relay(*args: object, **kwargs: object) -> object:
            return vars(place)[name](*args, **kwargs)

        self._set(owner, name, relay)
        self._reserved[id(owner), name] = place

    def original(self, owner: object, name: str) -> Original:
        """What a patch of this attribute has to call."""
        found: Original = getattr(self._reserved.get((id(owner), name), owner), name)
        return found

    def set(self, owner: object, name: str, value: object) -> None:
        self._set(self._reserved.get((id(owner), name), owner), name, value)
        self.replaced.append((owner, name))

    def _set(self, owner: object, name: str, value: object) -> None:
        getattr(owner, name)  # a name that Numba has dropped must fail here
        previous = vars(owner).get(name, _INHERITED)
        setattr(owner, name, value)
        self.on_restore(lambda: delattr(owner, name) if previous is _INHERITED else setattr(owner, name, previous))

    def wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        """Calls go to `wrapper(original, ...)`. If the wrapper fails, they get what the original gives."""
        original = self.original(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            results: list[Any] = []
            errors: list[BaseException] = []

            def call_original(*args: Any, **kwargs: Any) -> Any:
                try:
                    results.append(original(*args, **kwargs))
                except BaseException as error:
                    errors.append(error)
                    raise
                return results[-1]

            try:
                return wrapper(call_original, *args, **kwargs)
            except Exception as error:
                if any(error is each for each in errors) or _is_meant_for_the_program(error):
                    raise
                fault = error
            finally:
                errors.clear()  # its traceback holds this frame
            # If the original fails too, the call itself was wrong, and the program hears that in Numba's words.
            result = results[-1] if results else _unhooked(original, *args, **kwargs)
            self._on_fault(faults.contain(fault, f"the hook on {getattr(owner, '__name__', owner)}.{name}"))
            return result

        self.set(owner, name, patched)

    def on_restore(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def restore(self) -> None:
        while self._undo:
            try:
                self._undo.pop()()
            except Exception as error:
                faults.contain(error, "removing a hook")


def _unhooked(original: Original, *args: Any, **kwargs: Any) -> Any:
    """What happens in here goes unnoted, so the store is off for as long."""
    try:
        faults.seen.unhooked_calls += 1
        return original(*args, **kwargs)
    finally:
        faults.seen.unhooked_calls -= 1


def _is_meant_for_the_program(error: Exception) -> bool:
    """A wrapper may refuse a call, or compile on the program's behalf and so meet Numba's own errors."""
    return isinstance(error, JitwarmError) or type(error).__module__.startswith("numba") or faults.is_interrupt(error)


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    previous = getattr(owner, name)
    try:
        setattr(owner, name, value)
        yield
    finally:
        setattr(owner, name, previous)
