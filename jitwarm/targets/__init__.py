"""One back end for each kind of callable that Numba can compile."""
