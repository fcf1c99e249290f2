"""The arithmetic, written once. It allocates nothing, so kernels can call it.

`register_jitable` leaves each a plain function, which every target compiles for itself and the simulator just runs.
"""

import math

from numba.extending import register_jitable


@register_jitable
def euclidean(points, i, j):
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[i, axis] - points[j, axis]) ** 2
    return math.sqrt(total)


@register_jitable
def sort_into(buffer, sample):
    """Insertion sort: it needs no memory of its own, and samples are short."""
    for filled in range(sample.shape[0]):
        place = filled
        while place > 0 and buffer[place - 1] > sample[filled]:
            buffer[place] = buffer[place - 1]
            place -= 1
        buffer[place] = sample[filled]


@register_jitable
def mean_gap(left, right, count):
    """The 1-D Wasserstein distance between two sorted samples of the same size."""
    total = 0.0
    for index in range(count):
        total += abs(left[index] - right[index])
    return total / count
