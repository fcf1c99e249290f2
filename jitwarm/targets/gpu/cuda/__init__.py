"""`numba.cuda`, which is one of three things: NVIDIA's numba-cuda, its simulator, or the old target inside Numba."""

from __future__ import annotations

from numba import config, cuda

from jitwarm.core.backend import Backend

BACKEND: Backend
if config.ENABLE_CUDASIM or getattr(cuda, "implementation", "") != "NVIDIA":
    from jitwarm.targets.gpu.cuda.unsupported import Unsupported

    BACKEND = Unsupported()
else:
    from jitwarm.targets.gpu.cuda.backend import Cuda

    BACKEND = Cuda()
