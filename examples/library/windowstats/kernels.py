import numpy as np
from numba import njit


@njit
def moving_mean(values, window):
    means = np.empty(len(values) - window + 1)
    for start in range(len(means)):
        means[start] = values[start : start + window].sum() / window
    return means


@njit
def moving_max(values, window):
    largest = np.empty(len(values) - window + 1)
    for start in range(len(largest)):
        largest[start] = values[start : start + window].max()
    return largest
