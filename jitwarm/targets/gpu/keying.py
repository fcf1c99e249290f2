"""What both CUDA packages add to a key: a kernel's options, extension registries, and values that only kernels read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from numba.core.typing import templates as numbas_templates

from jitwarm.core import origins, registry
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.fingerprint import extensions, keys
from jitwarm.targets.cpu.jit import enable_caching
from jitwarm.targets.gpu import first_answers
from jitwarm.targets.gpu.compiler import Compiler
from jitwarm.targets.gpu.links import Link


class Keying(ABC):
    def __init__(self, compiler: Compiler, target: Any, data_models: Any, *more_registries: object) -> None:
        self.compiler, self.target, self._data_models = compiler, target, data_models
        self._more_registries = more_registries
        self._intrinsic = compiler.module("extending")._Intrinsic
        self._linkable = compiler.module("cudadrv.linkable_code").LinkableCode

    def hook(self, patches: Patches) -> None:
        """Have keys cover what extensions register with this compiler."""
        module, package = self.compiler.module, self.compiler.package.watched
        templates, imputils = module("typing.templates"), module("core.imputils")
        typeof, rewrites = module("typing.typeof").typeof_impl, module("core.rewrites.registry").rewrite_registry
        patches.wrap(self.compiler.dispatcher, "enable_caching", enable_caching)
        first_answers.hook(patches, package, self.target, templates, numbas_templates)
        extensions.index.follow(
            (templates.Registry, imputils.Registry),
            [templates.builtin_registry, imputils.builtin_registry, *self._more_registries],
            [lambda: self.target.typing_context, lambda: self.target.target_context],
            {
                f"{package} data model": lambda: self._data_models._handlers,
                f"{package} typeof": lambda: typeof.registry,
                f"{package} rewrite": lambda: {cls: cls for kind in rewrites.rewrites.values() for cls in kind},
            },
        )
        keys.specials[package] = self.text

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        """Add the code, options and linked files of a kernel or a device function to `node`."""
        function, options = node.subject.py_func, dict(node.subject.targetoptions)
        files = self.files_to_key(options.pop("link", None) or ())
        reader.function(node, function)
        reader.fact(node, "options", sorted(self.options_to_key(options).items()), True)
        self.compiler.linker.add_to_key(node, files)
        if options.get("debug") or options.get("lineinfo"):
            reader.lines(node, function)

    @abstractmethod
    def options_to_key(self, options: dict[str, object]) -> dict[str, object]:
        """The options that shape code, without any that a compile adds or changes."""

    @abstractmethod
    def files_to_key(self, files: Iterable[Link]) -> Iterable[Link]:
        """The files of the `link` option, in a stable order and without any that a compile adds."""

    def text(self, reader: Fingerprinter, value: object, node: Node, at_compile_time: bool) -> str | None:
        """The text that stands for `value` in a key, or None if it is not a value of this compiler's."""
        if isinstance(value, self._intrinsic):
            definition, options = value._defn, value._ctor_kwargs
            if origins.is_toolchain(definition) and not definition.__closure__:
                return origins.label(definition)
            for registration in extensions.index.attached(value):  # so that an entry can name it
                node.refer(registration, True, "")
            return f"intrinsic {reader.text((definition, options), node, True)}"
        if isinstance(value, self._linkable):
            self.compiler.linker.add_to_key(node, [value])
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
