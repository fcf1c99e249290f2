"""The public functions. They convert their arguments, so the kernels only ever see the signatures in jitwarm.yaml."""

import operator

import numpy as np

try:
    from windowstats._native.windowstats import kernels  # only the platform wheel has it, and it needs no Numba
except ImportError:
    import jitwarm

    # First, because a function with explicit signatures compiles as it is imported.
    jitwarm.enable(only=["windowstats"])

    from windowstats import kernels


def moving_mean(values, window):
    return kernels.moving_mean(*_checked(values, window))


def moving_max(values, window):
    return kernels.moving_max(*_checked(values, window))


def _checked(values, window):
    values, window = np.asarray(values), operator.index(window)
    if values.ndim != 1 or not 1 <= window <= len(values):
        raise ValueError("expected a one-dimensional array, and a window that fits in it")
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    # To Numba, a strided, unaligned or read-only array is another signature.
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"]), window
