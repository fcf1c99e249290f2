"""Which stores this process uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitwarm.backends.base import Request
    from jitwarm.store.disk import Store

main: Store | None = None
scratch: Store | None = None
"""Where warm workers hand over their work when the main store is off or read-only. It goes when the process does."""

touched: set[tuple[str, str]] = set()
"""The entries that this process has loaded or written."""

before_compile: Callable[[Request], bool] | None = None
"""Set during a background warm-up: waits for the worker that has this request, and says whether there was one."""


read_only = False
"""Set by a check, which must leave the stores as it found them."""


def readable() -> list[Store]:
    return [store for store in (main, scratch) if store is not None]


def writable() -> Store | None:
    return next((store for store in readable() if store.writable and not read_only), None)
