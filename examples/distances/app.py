"""Usage: app.py [cpu|cuda]"""

import sys

import distances
import numpy as np

target = distances.choose_target(*sys.argv[1:2])
random = np.random.default_rng(0)
points = random.normal(size=(12, 3)).astype(np.float32)
first, second = random.normal(size=(2, 6, 20))

print("target:", target)
print(f"mean distance: {distances.distance_matrix(points, target).mean():.4f}")
print(f"mean Wasserstein distance: {distances.wasserstein(first, second + 1, target).mean():.4f}")
