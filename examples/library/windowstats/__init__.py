"""Statistics over a moving window."""

import jitwarm

# First, because a function with explicit signatures compiles as it is imported.
jitwarm.enable(only=["windowstats"])

from windowstats.api import moving_max, moving_mean  # noqa: E402

__all__ = ["moving_max", "moving_mean"]
