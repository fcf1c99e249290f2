"""Counts Numba's compiler passes in this process, independently of jitwarm. Import it first."""

import atexit
import gc
import os

from numba.core import event

gc.freeze()  # going through Numba's own objects again and again would take a tenth of each program's time


class _Passes(event.Listener):
    count = 0

    def on_start(self, _event):
        self.count += 1

    def on_end(self, _event):
        pass


passes = _Passes()
event.register("numba:run_pass", passes)


def compiles(function, *args, **kwargs):
    """Whether the real call runs the compiler."""
    before = passes.count
    function(*args, **kwargs)
    return passes.count > before


@atexit.register
def report():
    if (path := os.environ.get("PROBE_OUT")) and "JITWARM_WORKER" not in os.environ:
        with open(path, "a") as out:
            print(passes.count, file=out)
