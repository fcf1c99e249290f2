"""Prints the mean distance between neighbours. With --every-other, it passes a strided view."""

import sys

import geo
import numpy as np

points = np.random.default_rng(0).random((500, 3))
if "--every-other" in sys.argv:
    points = points[::2]
print(f"mean distance to the nearest point: {geo.nearest(points).mean():.4f}")
