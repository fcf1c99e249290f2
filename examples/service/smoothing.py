"""The numerical code. It knows nothing of jitwarm."""

import numpy as np
from numba import njit


@njit(nogil=True)
def moving_average(values: np.ndarray, window: int) -> np.ndarray:
    averages = np.empty(len(values) - window + 1)
    for start in range(len(averages)):
        averages[start] = values[start : start + window].mean()
    return averages
