"""Machines for the CUDA tests: one with no GPU, one whose driver is a stand-in, and the real one."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jitwarm.targets.gpu import architectures, gpus

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": None}


def _installed(name, module, *marks):
    missing = pytest.mark.skipif(not importlib.util.find_spec(name), reason=f"needs {name}")
    return pytest.param(module, marks=[missing, *marks], id=name)


PACKAGES = [_installed("numba_cuda", "numba"), _installed("numba_cuda_mlir", "numba_cuda_mlir", pytest.mark.slow)]
"""The modules from which a program imports `cuda`."""


class Driver:
    """support/driver.c, built. The real packages run up to the driver's own API, and no kernel runs."""

    def __init__(self, folder):
        if sys.platform != "linux" or not shutil.which("cc"):
            pytest.skip("the stand-in driver needs Linux and a C compiler")
        self.folder = folder
        source = Path(__file__).parent / "support" / "driver.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-w", "-o", folder / "libcuda.so.1", source], check=True)
        for name in ("libcuda.so", "libnvidia-ml.so.1"):
            (folder / name).symlink_to("libcuda.so.1")

    def env(self, capabilities="9.0"):
        (self.folder / "log").write_text("")
        path = os.pathsep.join(filter(None, (str(self.folder), os.environ.get("LD_LIBRARY_PATH"))))
        own = {"DRIVER_GPU": capabilities, "DRIVER_LOG": self.folder / "log", "LD_LIBRARY_PATH": path}
        return own | {"CUDA_VISIBLE_DEVICES": None}

    def calls(self, what):
        """The details of each such request since `env`."""
        lines = [line.split() for line in (self.folder / "log").read_text().splitlines()]
        return [int(detail) for _, name, detail in lines if name == what]


def real_architecture():
    if (capability := gpus.capability()) is None:
        pytest.skip("this machine has no GPU")
    return architectures.name(capability)
