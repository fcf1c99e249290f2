"""A regression sampled with NUTS. PyMC compiles its log density, gradient and initial point through PyTensor."""

import numpy as np
import pymc as pm
import pytensor

pytensor.config.mode = "NUMBA"
x = np.linspace(0, 1, 20)
y = 1 + 2 * x + np.random.default_rng(0).normal(scale=0.3, size=20)
with pm.Model():
    slope, noise = pm.Normal("slope", 0, 5, shape=2), pm.HalfNormal("noise", 1)
    pm.Normal("y", slope[0] + slope[1] * x, noise, observed=y)
    options = {"progressbar": False, "compute_convergence_checks": False, "return_inferencedata": False}
    trace = pm.sample(50, tune=50, chains=1, cores=1, random_seed=1, **options)
print(np.round(trace["slope"].mean(axis=0), 4).tolist())
