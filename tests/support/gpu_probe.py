"""Counts a CUDA compiler's passes and links, independently of jitwarm. Import it after that compiler."""

import importlib
import sys
import warnings

PACKAGE = "numba_cuda_mlir.numba_cuda" if "numba_cuda_mlir" in sys.modules else "numba.cuda"
event = importlib.import_module(f"{PACKAGE}.core.event")
driver = importlib.import_module(f"{PACKAGE}.cudadrv.driver")
warnings.filterwarnings("ignore", "Grid size|Host array")


class _Work(event.Listener):
    passes = links = 0

    def on_start(self, _event):
        self.passes += 1

    def on_end(self, _event):
        pass


work = _Work()
event.register("numba-cuda:run_pass", work)
_complete = driver._Linker.complete


def _counted(linker):
    work.links += 1
    return _complete(linker)


driver._Linker.complete = _counted


def compiles(function, *args, **kwargs):
    """Whether the real call runs the compiler. None if it raises without."""
    before = work.passes
    try:
        function(*args, **kwargs)
    except Exception:
        if work.passes == before:
            return None
    return work.passes > before


def agree(asked, *args, **kwargs):
    """Predict a call, make it, and return the prediction. A bare kernel is launched as `asked[1, 1]`."""
    import jitwarm

    before = work.passes
    prediction = jitwarm.explain(asked, *args, **kwargs)
    assert jitwarm.will_compile(asked, *args, **kwargs) == (prediction.outcome == "compile")
    assert work.passes == before
    real = compiles(asked[1, 1] if hasattr(asked, "forall") else asked, *args, **kwargs)
    assert real == {"compile": True, "error": None}.get(prediction.outcome, False), (real, str(prediction))
    return prediction
