"""The back ends for numba-cuda, numba-cuda-mlir and numba-dpex, and what they share."""
