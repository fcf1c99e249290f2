"""Where all imports are lazy, Numba cannot type a global whose import has not run yet, even in its own modules."""

from __future__ import annotations

from dataclasses import dataclass

from jitwarm.core import lazy_imports
from jitwarm.core.graph import SETTINGS, Node
from jitwarm.core.notes import Dependency
from jitwarm.fingerprint.keys import Reader


@dataclass(frozen=True)
class AllImportsLazy(Dependency):
    """A compile under lazy imports may fall back on another overload or object mode, so it suits no other process."""

    def read(self, reader: Reader, node: Node) -> None:
        node.label, node.facts["lazy imports"] = SETTINGS, "all" if lazy_imports.are_all_lazy() else "normal"
