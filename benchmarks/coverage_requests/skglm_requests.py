"""A modelling service: a sparse regression and a sparse classifier for the data that its users send."""

import numpy as np
import pandas as pd
import scipy.sparse
from skglm import Lasso, SparseLogisticRegression


def regress(features, target, alpha):
    return float(Lasso(alpha=alpha).fit(features, target).coef_.sum())


def classify(features, labels, alpha):
    return float(SparseLogisticRegression(alpha=alpha).fit(features, labels).coef_.sum())


random = np.random.default_rng(0)
X = random.normal(size=(60, 6))
y = X @ [1.0, 0, -2, 0, 0, 0.5] + random.normal(size=60)
labels = (y > 0).astype(np.int64)
counts = random.poisson(0.7, size=(60, 6))


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


TRAINING = [(regress, X, y, 0.1), (classify, X, labels, 0.01)]
REQUESTS = {
    "more rows and columns": lambda: regress(np.tile(X, (3, 4)), np.tile(y, 3), 0.05),
    "alpha as an integer": lambda: regress(X, y, 1),
    "alpha from a grid": lambda: regress(X, y, np.geomspace(1, 0.01, 5)[2]),
    "float32 data": lambda: regress(X.astype("float32"), y.astype("float32"), 0.1),
    "float32 features": lambda: regress(X.astype("float32"), y, 0.1),
    "counts as features": lambda: regress(counts, y, 0.1),
    "an integer target": lambda: regress(X, y.round().astype("int64"), 0.1),
    "Fortran order": lambda: regress(np.asfortranarray(X), y, 0.1),
    "features and target cut from one table": lambda: regress(X[:, :-1], X[:, -1], 0.1),
    "read-only data": lambda: regress(read_only(X), read_only(y), 0.1),
    "a frame and a series": lambda: regress(pd.DataFrame(X), pd.Series(y), 0.1),
    "lists from JSON": lambda: regress(X.tolist(), y.tolist(), 0.1),
    "sparse features": lambda: regress(scipy.sparse.csr_matrix(counts.astype("float64")), y, 0.1),
    "a training fold": lambda: classify(X[np.arange(60) % 5 > 0], labels[np.arange(60) % 5 > 0], 0.02),
    "boolean labels": lambda: classify(X, y > 0, 0.01),
    "labels as text": lambda: classify(X, np.where(y > 0, "spam", "ham"), 0.01),
    "float32 features to classify": lambda: classify(X.astype("float32"), labels, 0.01),
    "a frame to classify": lambda: classify(pd.DataFrame(X), pd.Series(labels), 0.01),
    "read-only data to classify": lambda: classify(read_only(X), read_only(labels), 0.01),
    "every other row": lambda: classify(X[::2], labels[::2], 0.01),
}
