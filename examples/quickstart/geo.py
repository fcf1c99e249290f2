"""An ordinary Numba library. Nothing in it knows about jitwarm."""

import numpy as np
from numba import njit, prange


@njit
def distance(a, b):
    return np.sqrt(np.sum((a - b) ** 2))


@njit(parallel=True)
def nearest(points):
    """For each point, the distance to the closest other one."""
    found = np.full(len(points), np.inf)
    for i in prange(len(points)):
        for j in range(len(points)):
            if i != j:
                found[i] = min(found[i], distance(points[i], points[j]))
    return found
