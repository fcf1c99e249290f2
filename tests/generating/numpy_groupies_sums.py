import numpy as np
from numpy_groupies import aggregate_nb

groups, values = np.arange(20) % 4, np.arange(20.0)
for function in ("sum", "nanmean", "argmax", lambda part: part[-1] - part[0]):
    print(aggregate_nb(groups, values, func=function).tolist())
