"""Densities: functions with explicit signatures that call SciPy's special functions through their addresses."""

import numba
import numpy as np
from numba_stats import norm, t


@numba.njit
def likelihood(x):
    return norm.logpdf(x, 0.0, 2.0).sum() + t.cdf(x, 3.0, 0.0, 1.0).sum()


x = np.linspace(-1, 2, 5)
print(round(likelihood(x), 6), np.round(norm.ppf(np.array([0.3]), 0.0, 1.0), 6).tolist())
