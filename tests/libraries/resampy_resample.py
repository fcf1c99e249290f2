"""Resampling: one function jitted with two sets of options."""

import numpy as np
import resampy

print(round(float(resampy.resample(np.sin(np.arange(2000) * 0.1), 8000, 4000).sum()), 6))
