"""numba-cuda-mlir's linker."""

from numba_cuda_mlir.numba_cuda.core import config
from numba_cuda_mlir.numba_cuda.cudadrv import driver

from jitwarm.targets.gpu.links import Linker

LINKER = Linker(driver, config)
