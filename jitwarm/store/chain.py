"""The stores that this process uses, in the order in which it asks them."""

from __future__ import annotations

from jitwarm.core.entry import Pair
from jitwarm.core.state import Part, process
from jitwarm.store.disk import Store


class Stores(Part):
    def __init__(self) -> None:
        self.main: Store | None = None
        # Where workers hand over their work when the main store is off or read-only. It goes when the process does.
        self.scratch: Store | None = None
        self.touched: set[Pair] = set()  # the entries that this process has loaded or written
        self.read_only = False  # set by a check, which must leave the stores as it found them

    def reset(self) -> None:
        self.main = self.scratch = None

    def readable(self) -> list[Store]:
        return [store for store in (self.main, self.scratch) if store is not None]

    def writable(self) -> Store | None:
        return next((store for store in self.readable() if store.writable and not self.read_only), None)


stores = process.add(Stores())
