"""Statistics over a moving window."""

from windowstats.api import moving_max, moving_mean

__all__ = ["moving_max", "moving_mean"]
