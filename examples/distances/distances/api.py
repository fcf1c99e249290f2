"""The only module that callers use. It gives every input one of a few types, so the manifest can list them all."""

import numpy as np
from numba import cuda

from distances import cpu, gpu


def choose_target(target=None):
    if target not in (None, "cpu", "cuda"):
        raise ValueError(f'target is "cpu" or "cuda", not {target!r}')
    return target or ("cuda" if cuda.is_available() else "cpu")


def distance_matrix(points, target=None):
    """The Euclidean distance between every two rows of `points`."""
    [points] = _tables(points)
    out = np.empty((len(points), len(points)), points.dtype)
    if choose_target(target) == "cpu" or not out.size:
        cpu.distance_matrix(points, out)
        return out
    blocks = _blocks(len(points), 8)
    return _launch(gpu.distance_matrix[(blocks, blocks), (8, 8)], points, out)


def wasserstein(first, second, target=None):
    """The 1-D Wasserstein distance between each row of `first` and the same row of `second`."""
    first, second = _tables(first, second)
    if first.shape != second.shape or not first.size:
        raise ValueError(f"the samples must have one shape, and not be empty: {first.shape} and {second.shape}")
    out = np.empty(len(first), first.dtype)
    capacity = next((size for size in gpu.CAPACITIES if size >= first.shape[1]), None)
    if choose_target(target) == "cpu" or capacity is None:
        cpu.wasserstein(first, second, out)
        return out
    return _launch(gpu.make_wasserstein(capacity)[_blocks(len(first), 32), 32], first, second, out)


def _tables(*arrays):
    arrays = [np.asarray(array) for array in arrays]
    if any(array.ndim != 2 for array in arrays):
        raise ValueError("each argument must be a table, with two dimensions")
    dtype = np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64
    return [np.require(array, dtype, ["C", "W", "A"]) for array in arrays]


def _blocks(threads, per_block):
    return -(-threads // per_block)


def _launch(kernel, *arrays):
    """The last array is the result."""
    out = cuda.device_array_like(arrays[-1])
    kernel(*map(cuda.to_device, arrays[:-1]), out)
    return out.copy_to_host()
