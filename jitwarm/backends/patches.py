"""Replace attributes, and put them back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        getattr(owner, name)  # a name that Numba has dropped must fail here
        previous = vars(owner).get(name, _INHERITED)
        setattr(owner, name, value)
        self.on_restore(lambda: delattr(owner, name) if previous is _INHERITED else setattr(owner, name, previous))

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Calls go to `wrapper(original, ...)`."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self.set(owner, name, patched)

    def on_restore(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def restore(self) -> None:
        while self._undo:
            self._undo.pop()()


@contextmanager
def swapped(owner: Any, name: str, value: Any) -> Iterator[None]:
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)
