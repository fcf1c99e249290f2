"""`np.fft` in compiled code: overloads that an entry point registers, and that call a C++ library by symbol."""

import numba
import numpy as np


@numba.njit(cache=True)
def smoothed(wave):
    spectrum = np.fft.rfft(wave)
    spectrum[3:] = 0
    return np.fft.irfft(spectrum)


print(np.round(smoothed(np.arange(8.0) ** 2), 6).tolist())
