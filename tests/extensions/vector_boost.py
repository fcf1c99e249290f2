"""Lorentz vectors: a Numba type for each coordinate system, with overloaded methods and operators."""

import numba
import vector


@numba.njit
def mass(first, second):
    return (first + second).mass


left, right = vector.obj(px=1.0, py=2.0, pz=3.0, E=9.0), vector.obj(pt=2.0, phi=0.5, eta=0.1, mass=1.0)
print(round(mass(left, right), 6), round(mass(right, right), 6))
