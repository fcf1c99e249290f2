import numpy as np
import pytensor
import pytensor.tensor as pt

x = pt.dvector("x")
function = pytensor.function([x], pt.erfcx(x).sum() + pt.psi(x).sum(), mode="NUMBA")  # both come from SciPy
print(round(float(function(np.array([0.5, 1.5]))), 9))
