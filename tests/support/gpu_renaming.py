"""Like `renaming`, for a CUDA package: usage is `gpu_renaming.py PACKAGE NAME...`, over the stand-in driver."""

import importlib
import json
import logging
import sys

import numba
import numpy as np
import probe
from renaming import in_a_fork

cuda = importlib.import_module(f"{sys.argv[1]}.cuda")
gpu_probe = importlib.import_module("gpu_probe")


def kernel():
    step = cuda.jit(lambda x: x + 1, device=True)

    @cuda.jit
    def bump(a):
        a[0] = step(a[0])

    return bump[1, 1]


def with_the_store():
    import jitwarm

    warnings = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: warnings.append(record.getMessage())
    logging.getLogger("jitwarm").addHandler(handler)
    jitwarm.enable()
    kernel()(np.zeros(1))
    cpu_is_stored = [probe.compiles(numba.njit(each)) for each in [lambda: 1] * 2][1] is False
    found = {"warnings": list(warnings), "cpu is stored": cpu_is_stored}
    before = gpu_probe.work.passes
    try:
        with jitwarm.strict():
            kernel()(np.zeros(1, np.int8))
    except jitwarm.JitwarmError:
        return found
    return found | {"passed in silence": gpu_probe.work.passes - before}


numba.njit(lambda: 0)()  # so that no fork has to wake the compilers
if sys.argv[1] == "numba":
    cuda.compile_ptx(lambda: None, (), cc=(9, 0))
print(json.dumps({name: [in_a_fork(name, with_the_store) for _ in ("cold", "warm")] for name in sys.argv[2:]}))
