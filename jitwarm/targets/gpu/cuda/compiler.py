"""numba-cuda as a `Compiler`, and how to tell the files that it links by itself from those that the user gave."""

from __future__ import annotations

import os

from numba import cuda
from numba.core import config
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.memory_management.nrt import NRT_LIBRARY
from numba_cuda import __version__

from jitwarm.numba_api.inventory_gpu import NUMBA_CUDA
from jitwarm.targets.gpu.compiler import Compiler

COMPILER = Compiler(NUMBA_CUDA, __version__, "numba.cuda", CUDADispatcher, config)
_PACKAGE = os.path.dirname(os.path.abspath(cuda.__file__)) + os.sep


def is_own_file(link: object) -> bool:
    """Whether a linked file is a part of numba-cuda, and so is covered by its version."""
    if isinstance(link, str):
        return link.startswith(_PACKAGE)
    # The shims for 16-bit and 8-bit floats are streams of numba-cuda's own class, which grow as compiles need them.
    return link is NRT_LIBRARY or type(getattr(link, "_data", None)).__module__.startswith("numba.cuda.")
