"""The CPU's loops around the shared arithmetic."""

import numpy as np
from numba import njit

from distances.shared import euclidean, mean_gap, sort_into


@njit
def distance_matrix(points, out):
    for i in range(points.shape[0]):
        for j in range(points.shape[0]):
            out[i, j] = euclidean(points, i, j)


@njit
def wasserstein(first, second, out):
    left, right = np.empty_like(first[0]), np.empty_like(second[0])
    for row in range(first.shape[0]):
        sort_into(left, first[row])
        sort_into(right, second[row])
        out[row] = mean_gap(left, right, first.shape[1])
