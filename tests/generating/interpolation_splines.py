import numpy as np
from interpolation import interp
from interpolation.splines import UCGrid, eval_linear

axis = np.linspace(0, 1, 5)
print(round(interp(axis, axis**2, 0.3), 9))
print(eval_linear(UCGrid((0.0, 1.0, 5), (0.0, 1.0, 5)), np.outer(axis, axis), np.array([[0.1, 0.9]])).round(9))
