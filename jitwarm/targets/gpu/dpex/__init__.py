"""numba-dpex, for SYCL devices."""

from jitwarm.numba_api.inventory_gpu import NUMBA_DPEX
from jitwarm.targets.gpu.unsupported import backend_for

BACKEND = backend_for(NUMBA_DPEX, f"{__name__}.backend")
