"""The parts that numba-cuda and numba-cuda-mlir both have. numba-cuda-mlir vendors numba-cuda's modules."""

from __future__ import annotations

import importlib
from types import ModuleType

from jitwarm.core import faults
from jitwarm.numba_api.inventory_gpu import GpuPackage
from jitwarm.targets.gpu import portability
from jitwarm.targets.gpu.links import Linker


class Compiler:
    """One of the two packages. `root` is the module under which it has numba-cuda's modules."""

    def __init__(self, package: GpuPackage, version: str, root: str, dispatcher: type, config: ModuleType) -> None:
        self.package, self.version, self._root = package, version, root
        self.dispatcher, self.config = dispatcher, config
        self.cuda = importlib.import_module(package.watched)
        self.contexts = self.module("cudadrv.devices")._runtime
        self.linker = Linker(self.module("cudadrv.driver"), config)
        self._no_gpu = self.module("cudadrv.error").CudaSupportError

    def module(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self._root}.{name}")

    def open_context(self) -> None:
        """Open the context that the compile would open, so that the store is asked for the right GPU."""
        with faults.tolerate(self._no_gpu):
            self.contexts.get_or_create_context(None)
        portability.note_current_gpu()
