"""A root finder: intrinsics that call a bundled C library, and a cfunc that is passed by its address."""

import numba
import numpy as np
from cminpack_numba import hybrd1, hybrd_sig


@numba.cfunc(hybrd_sig)
def residual(data, n, x, out, flag):
    out[0] = x[0] ** 2 - 2.0
    return 0


ADDRESS = residual.address


@numba.njit
def root(guess):
    return hybrd1(ADDRESS, np.array([guess]))[0][0]


print(round(root(1.0), 6))
