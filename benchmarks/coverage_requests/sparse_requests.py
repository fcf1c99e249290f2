"""A recommender: products and slices of the rating matrices that its users send."""

import numpy as np
import scipy.sparse
import sparse


def project(ratings, factors):
    return float((sparse.asarray(ratings, format="coo") @ factors).sum())


def similar(left, right):
    return float((sparse.asarray(left, format="coo") @ sparse.asarray(right, format="coo").T).sum())


def page(ratings, first, last):
    return float(sparse.asarray(ratings, format="coo")[first:last].sum())


random = np.random.default_rng(0)
dense = random.integers(1, 6, size=(60, 40)) * (random.random((60, 40)) < 0.1) * 1.0
ratings = scipy.sparse.coo_matrix(dense)
factors = random.normal(size=(40, 8))


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def from_triples(matrix):
    rows, columns = matrix.nonzero()
    return sparse.COO(np.array([rows, columns]), matrix[rows, columns], shape=matrix.shape)


TRAINING = [(project, ratings, factors), (similar, ratings, ratings), (page, ratings, 10, 20)]
REQUESTS = {
    "more users": lambda: project(scipy.sparse.vstack([ratings] * 4), factors),
    "CSR ratings": lambda: project(ratings.tocsr(), factors),
    "float32 factors": lambda: project(ratings, factors.astype("float32")),
    "all in float32": lambda: project(ratings.astype("float32"), factors.astype("float32")),
    "whole stars": lambda: project(ratings.astype("int64"), factors),
    "transposed factors": lambda: project(ratings, np.ascontiguousarray(factors.T).T),
    "the first four factors": lambda: project(ratings, factors[:, :4]),
    "read-only factors": lambda: project(ratings, read_only(factors)),
    "a single factor, as a vector": lambda: project(ratings, factors[:, 0].copy()),
    "ratings from triples": lambda: project(from_triples(dense), factors),
    "two groups of users": lambda: similar(ratings.tocsr()[:20], ratings.tocsr()[20:]),
    "float32 similarities": lambda: similar(ratings.astype("float32"), ratings.astype("float32")),
    "similarities of whole stars": lambda: similar(ratings.astype("int64"), ratings.astype("int64")),
    "a float32 query": lambda: similar(ratings.tocsr()[:1].astype("float32"), ratings),
    "a dense query": lambda: similar(dense[:2], ratings),
    "another page": lambda: page(ratings, 40, 60),
    "a page of float32": lambda: page(ratings.astype("float32"), 0, 10),
    "a page of whole stars": lambda: page(ratings.astype("int64"), 0, 10),
    "a page with NumPy bounds": lambda: page(ratings.tocsc(), *np.array([5, 15])),
    "a page of a dense table": lambda: page(dense, 0, 10),
}
