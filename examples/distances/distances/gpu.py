"""The kernels around the shared arithmetic. Importing this module needs no GPU."""

import functools

import numpy as np
from numba import cuda

from distances.shared import euclidean, mean_gap, sort_into

CAPACITIES = (32, 128)
"""The sample sizes that have a kernel. Rounding up to a few keeps the manifest short."""


@cuda.jit
def distance_matrix(points, out):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = euclidean(points, i, j)


@functools.cache
def make_wasserstein(capacity):
    """The size of a local array is fixed when its kernel compiles, so there is a kernel for each capacity."""

    @cuda.jit
    def wasserstein(first, second, out):
        row = cuda.grid(1)
        if row < first.shape[0]:
            left = cuda.local.array(capacity, np.float64)
            right = cuda.local.array(capacity, np.float64)
            sort_into(left, first[row])
            sort_into(right, second[row])
            out[row] = mean_gap(left, right, first.shape[1])

    return wasserstein
