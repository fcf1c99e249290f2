"""The options that a program gives LLVM. They hold for the rest of the process, and LLVM cannot be asked for them."""

from __future__ import annotations

import functools
import sys

from jitwarm.core import origins
from jitwarm.core.importing import ImportWatch
from jitwarm.core.state import Part, process

_BINDING = "llvmlite.binding"


class _Options(Part):
    def __init__(self) -> None:
        self.given: list[str] = []
        self.watch: ImportWatch | None = None


options = process.add(_Options())


def follow() -> None:
    """Record LLVM options from now on, even while jitwarm is off. A program may set them before importing Numba."""
    if options.watch is None:
        options.watch = ImportWatch([_BINDING], _hook)
        if _BINDING in sys.modules:
            _hook()
        else:
            options.watch.start()


def _hook() -> None:
    binding = sys.modules[_BINDING]
    original = binding.set_option

    @functools.wraps(original)
    def set_option(name: str, option: str) -> None:
        original(name, option)
        # The options that Numba sets follow from its settings, which the key has.
        if not origins.is_toolchain_module(sys._getframe(1).f_globals.get("__name__")):
            options.given.append(option)

    vars(binding)["set_option"] = binding.options.set_option = set_option
    if options.watch is not None:
        options.watch.stop()
