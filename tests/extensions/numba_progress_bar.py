"""A progress bar: a custom type with boxing, and an atomic intrinsic in a parallel loop."""

import io

import numba
from numba_progress import ProgressBar


@numba.njit(nogil=True, parallel=True)
def total(n, progress):
    result = 0
    for i in numba.prange(n):
        result += i
        progress.update(1)
    return result


with ProgressBar(total=100, file=io.StringIO()) as progress:
    print(total(100, progress), progress.hook[0])
