"""Finite fields: ufuncs and functions whose globals are set just before they are jitted."""

import galois

F, G = galois.GF(2**4), galois.GF(7)
a, b = F([[1, 2], [3, 9]]), G([1, 2, 3])
print((a @ a).tolist(), (a * a / a).tolist(), (b * b + b).tolist())
