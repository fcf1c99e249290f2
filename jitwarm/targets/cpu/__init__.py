"""The back ends for `jit`, jitclasses, ufuncs, `cfunc` and `stencil`."""
