import numpy as np
import pandas as pd


def spread(values):
    return values.max() - values.min()


def centred(values, index):
    return values - values.mean()


def total(values, index):
    return values.sum()


def gap(row):
    return row["b"] - row["a"]


frame = pd.DataFrame({"a": np.arange(12.0), "b": np.arange(12.0) ** 2})
groups = frame.groupby(np.arange(12) % 3)
print(frame.rolling(3).apply(spread, raw=True, engine="numba").sum().tolist())
print(frame.rolling(3).mean(engine="numba").sum().tolist())
print(groups.transform(centred, engine="numba").abs().sum().tolist())
print(groups.aggregate(total, engine="numba").to_numpy().tolist())
print(groups.sum(engine="numba").to_numpy().tolist())
print(frame.apply(spread, raw=True, engine="numba").tolist())
print(frame.apply(gap, axis=1, engine="numba").tolist())
