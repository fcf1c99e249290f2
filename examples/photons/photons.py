"""Photons that scatter in a slab. One function moves a photon, for the CPU and for the GPU.

A photon is a NumPy record. A jitclass or a StructRef lives in host memory and cannot be passed to a kernel, while an
array of records is copied to the device as it is.
"""

import math

import numpy as np
from numba import cuda, njit
from numba.extending import register_jitable

PHOTON = np.dtype(
    [("depth", np.float64), ("cosine", np.float64), ("weight", np.float64), ("seed", np.int64), ("steps", np.int32)],
    align=True,
)
ALBEDO = 0.9
MODULUS = 2**31 - 1


@register_jitable
def uniform(photon):
    """Each photon has a generator of its own, so every target gives the same paths."""
    photon["seed"] = photon["seed"] * 48271 % MODULUS
    return photon["seed"] / MODULUS


@register_jitable
def trace(photon, thickness):
    """Follow a photon until it leaves the slab or has faded."""
    while photon["weight"] > 1e-3:
        photon["depth"] -= photon["cosine"] * math.log(uniform(photon))
        if not 0.0 <= photon["depth"] <= thickness:
            return
        photon["weight"] *= ALBEDO
        photon["cosine"] = 2.0 * uniform(photon) - 1.0
        photon["steps"] += 1


@njit
def trace_on_cpu(photons, thickness):
    for index in range(photons.shape[0]):
        trace(photons[index], thickness)


@cuda.jit
def trace_on_gpu(photons, thickness):
    index = cuda.grid(1)
    if index < photons.shape[0]:
        trace(photons[index], thickness)


def transmitted(count, thickness, target):
    """The share of light that crosses the slab."""
    photons = np.zeros(count, PHOTON)
    photons["cosine"] = photons["weight"] = 1.0
    photons["seed"] = np.random.default_rng(0).integers(1, MODULUS, count)
    if target == "cpu":
        trace_on_cpu(photons, float(thickness))
    else:
        on_device = cuda.to_device(photons)
        trace_on_gpu[-(-count // 64), 64](on_device, float(thickness))
        photons = on_device.copy_to_host()
    return photons["weight"][photons["depth"] > thickness].sum() / count
