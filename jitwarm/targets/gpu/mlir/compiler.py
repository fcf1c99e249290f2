"""Where numba-cuda-mlir has the parts that it shares with numba-cuda."""

from numba_cuda_mlir import __version__
from numba_cuda_mlir.descriptor import MLIRDispatcher
from numba_cuda_mlir.numba_cuda.core import config

from jitwarm.numba_api.inventory_gpu import NUMBA_CUDA_MLIR
from jitwarm.targets.gpu.compiler import Compiler

COMPILER = Compiler(NUMBA_CUDA_MLIR, __version__, "numba_cuda_mlir.numba_cuda", MLIRDispatcher, config)
