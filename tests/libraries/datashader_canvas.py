"""Points and lines: generated code, and closures over closures."""

import datashader as ds
import numpy as np
import pandas as pd

r = np.random.default_rng(0)
df = pd.DataFrame({"x": r.random(500), "y": r.random(500), "v": r.random(500)})
c = ds.Canvas(20, 20)
print(float(c.points(df, "x", "y", ds.mean("v")).sum()), int(c.line(df, "x", "y", ds.count()).sum()))
