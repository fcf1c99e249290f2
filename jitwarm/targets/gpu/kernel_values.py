"""The kinds of value that only kernels read. Both CUDA packages have them, each with classes of its own."""

from __future__ import annotations

from typing import Any, NamedTuple

from jitwarm.core import origins, registry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.fingerprint import extensions
from jitwarm.targets.gpu import toolkit


class Package(NamedTuple):
    intrinsic: type
    linkable: type
    config: Any
    target: Any

    def text(self, reader: Fingerprinter, value: Any, node: Node) -> str | None:
        """Like `Reader.special`."""
        if isinstance(value, self.intrinsic):
            definition, options = value._defn, value._ctor_kwargs  # type: ignore[attr-defined]
            if origins.is_toolchain(definition) and not definition.__closure__:
                return origins.label(definition)
            return f"intrinsic {reader.text((definition, options), node, True)}"
        if isinstance(value, self.linkable):
            toolkit.note_links(node, [value], self.config)
            return "linked file"
        if not isinstance(value, type) and hasattr(type(value), "__cuda_array_interface__"):
            raise Unstorable("it is a device array, which code holds by its address")
        unlisted = callable(value) and not origins.is_toolchain(value) and not extensions.index.attached(value)
        if (
            unlisted
            and self.target.typing_context._lookup_global(value) is not None
            and not registry.backend_for(value)
        ):
            raise Unstorable(f"{origins.label(value)} was put straight into the CUDA typing context")
        return None
