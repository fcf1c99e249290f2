"""numba-cuda-mlir, NVIDIA's successor to numba-cuda. It does not use Numba, and has its own copy of Numba's types."""

from jitwarm.numba_api.inventory_gpu import NUMBA_CUDA_MLIR
from jitwarm.targets.gpu.unsupported import backend_for

BACKEND = backend_for(NUMBA_CUDA_MLIR, f"{__name__}.backend")
