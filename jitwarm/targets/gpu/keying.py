"""What both CUDA packages add to a key: their extension registries, and the kinds of value that only kernels read."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from numba.core.typing import templates as numbas_templates

from jitwarm.core import origins, registry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.fingerprint import extensions, keys
from jitwarm.targets.cpu.jit import enable_caching
from jitwarm.targets.gpu import first_answers
from jitwarm.targets.gpu.links import Linker

Special = Callable[[Fingerprinter, Any, Node, bool], "str | None"]


class Compiler(NamedTuple):
    """The parts of one CUDA package. Each package has its own copy of these classes and modules of Numba's."""

    package: str
    dispatcher: type
    intrinsic: Any
    linkable: type
    linker: Linker
    templates: ModuleType
    imputils: ModuleType
    target: Any
    data_models: Any
    typeof: Any
    rewrites: Any

    def hook(self, patches: Patches, special: Special, *more_registries: object) -> None:
        """Have keys cover what extensions register with this compiler. `special` spells its own kinds of value."""
        patches.wrap(self.dispatcher, "enable_caching", enable_caching)
        first_answers.hook(patches, self.package, self.target, self.templates, numbas_templates)
        extensions.index.follow(
            (self.templates.Registry, self.imputils.Registry),
            [self.templates.builtin_registry, self.imputils.builtin_registry, *more_registries],
            [lambda: self.target.typing_context, lambda: self.target.target_context],
            {
                f"{self.package} data model": lambda: self.data_models._handlers,
                f"{self.package} typeof": lambda: self.typeof.registry,
                f"{self.package} rewrite": lambda: {c: c for kind in self.rewrites.rewrites.values() for c in kind},
            },
        )
        keys.specials[self.package] = special

    def text(self, reader: Fingerprinter, value: Any, node: Node) -> str | None:
        """The text that stands for `value` in a key, or None if it is not a value of this compiler's."""
        if isinstance(value, self.intrinsic):
            definition, options = value._defn, value._ctor_kwargs
            if origins.is_toolchain(definition) and not definition.__closure__:
                return origins.label(definition)
            for registration in extensions.index.attached(value):  # so that an entry can name it
                node.refer(registration, True, "")
            return f"intrinsic {reader.text((definition, options), node, True)}"
        if isinstance(value, self.linkable):
            self.linker.add_to_key(node, [value])
            return "linked file"
        if not isinstance(value, type) and hasattr(type(value), "__cuda_array_interface__"):
            raise Unstorable("it is a device array, which code holds by its address")
        if self._is_typed_without_registry(value):
            raise Unstorable(f"{origins.label(value)} was put straight into the CUDA typing context")
        return None

    def _is_typed_without_registry(self, value: object) -> bool:
        return (
            callable(value)
            and not origins.is_toolchain(value)
            and not extensions.index.attached(value)
            and self.target.typing_context._lookup_global(value) is not None
            and not registry.backend_for(value)
        )
