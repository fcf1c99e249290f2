"""`numba.cuda`, which is one of three things: NVIDIA's numba-cuda, its simulator, or the old target inside Numba."""

from __future__ import annotations

from numba import config, cuda

from jitwarm.core.backend import Backend
from jitwarm.numba_api.inventory_gpu import NUMBA_CUDA
from jitwarm.targets.gpu.unsupported import Simulator, Unsupported, backend_for

BACKEND: Backend
if config.ENABLE_CUDASIM:
    BACKEND = Simulator(NUMBA_CUDA)
elif getattr(cuda, "implementation", "") != "NVIDIA":
    BACKEND = Unsupported(NUMBA_CUDA, "it needs numba-cuda; install jitwarm with its cuda extra, jitwarm[cuda]")
else:
    BACKEND = backend_for(NUMBA_CUDA, f"{__name__}.backend")
