"""Rolling windows and groups: factories that close over the user's function, which is made jitable at run time."""

import numpy as np
import pandas as pd

s = pd.Series(np.arange(50.0))


def spread(w):
    return w.max() - w.min()


a = s.rolling(5).apply(spread, engine="numba", raw=True).sum()
b = s.rolling(5).mean(engine="numba").sum()
c = s.groupby(np.arange(50) % 3).sum(engine="numba").sum()
print(a, b, c)
