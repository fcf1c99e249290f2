import numpy as np
from skglm import Lasso

random = np.random.default_rng(0)
features = random.normal(size=(40, 5))
print(Lasso(alpha=0.1).fit(features, features @ [1.0, 0, -2, 0, 0]).coef_.round(4).tolist())
