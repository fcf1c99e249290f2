"""A tile server: heat maps and traces of the tables that its users send."""

import io

import datashader as ds
import numpy as np
import pandas as pd


def heatmap(table, x_range, y_range):
    canvas = ds.Canvas(20, 20, x_range=x_range, y_range=y_range)
    return float(canvas.points(table, "x", "y", ds.mean("v")).sum())


def trace(table):
    return float(ds.Canvas(20, 20).line(table, "x", "y", ds.count()).sum())


random = np.random.default_rng(0)
block = random.random((500, 3)) * 100
table = pd.DataFrame({"x": block[:, 0], "y": block[:, 1], "v": block[:, 2]})
FULL = 0.0, 100.0


def from_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def from_bytes(frame):
    return pd.DataFrame({name: np.frombuffer(frame[name].to_numpy().tobytes()) for name in frame}, copy=False)


TRAINING = [(heatmap, table, FULL, FULL), (trace, table)]
REQUESTS = {
    "a longer table": lambda: heatmap(pd.concat([table] * 5), FULL, FULL),
    "zoomed in": lambda: heatmap(table, (10.5, 40.5), (20.0, 30.0)),
    "bounds as integers": lambda: heatmap(table, (0, 100), (0, 100)),
    "x bounds as integers": lambda: heatmap(table, (0, 100), FULL),
    "bounds from the data": lambda: heatmap(table, (table.x.min(), table.x.max()), (table.y.min(), table.y.max())),
    "a float32 table": lambda: heatmap(table.astype("float32"), FULL, FULL),
    "float32 values": lambda: heatmap(table.astype({"v": "float32"}), FULL, FULL),
    "float32 coordinates": lambda: heatmap(table.astype({"x": "float32", "y": "float32"}), FULL, FULL),
    "integer values from a CSV file": lambda: heatmap(from_csv(table.astype({"v": "int64"})), FULL, FULL),
    "pixel coordinates and bounds": lambda: heatmap(table.astype({"x": "int64", "y": "int64"}), (0, 100), (0, 100)),
    "a table made from a 2-D array": lambda: heatmap(pd.DataFrame(block, columns=list("xyv"), copy=False), FULL, FULL),
    "read-only columns": lambda: heatmap(from_bytes(table), FULL, FULL),
    "filtered rows, and one more column": lambda: heatmap(table[table.v > 50].assign(city="Oslo"), FULL, FULL),
    "every tenth row": lambda: heatmap(table.iloc[::10], FULL, FULL),
    "a sorted trace with gaps": lambda: trace(table.sort_values("x").mask(table > 95)),
    "a float32 trace": lambda: trace(table.astype("float32")),
    "a trace over sample numbers": lambda: trace(table.assign(x=np.arange(500))),
    "a trace of counts": lambda: trace(table.astype("int64")),
    "a trace from a float32 sensor": lambda: trace(table.astype({"y": "float32"})),
    "a thinned trace": lambda: trace(table.iloc[::5]),
}
