"""Usage: app.py [cpu|cuda]"""

import sys

import photons
from numba import cuda

target = sys.argv[1] if sys.argv[1:] else "cuda" if cuda.is_available() else "cpu"
print("target:", target)
print(f"transmitted: {photons.transmitted(256, 2.0, target):.4f}")
