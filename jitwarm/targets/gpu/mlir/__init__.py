"""numba-cuda-mlir, NVIDIA's successor to numba-cuda. It does not use Numba, and has its own copy of Numba's types."""

from jitwarm.targets.gpu.mlir.backend import Mlir

BACKEND = Mlir()
