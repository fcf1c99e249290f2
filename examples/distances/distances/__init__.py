"""Distances between points and between samples, on the GPU if there is one and on the CPU if not."""

from distances.api import choose_target, distance_matrix, wasserstein

__all__ = ["choose_target", "distance_matrix", "wasserstein"]
