"""Find the GPU without starting the CUDA driver here: a process that has started it can no longer fork."""

from __future__ import annotations

import ctypes
import functools
import os
import sys

from jitwarm.core import faults, settings
from jitwarm.targets.gpu.architectures import Capability

_DRIVER, _MANAGEMENT = ("nvcuda.dll", "nvml.dll") if os.name == "nt" else ("libcuda.so.1", "libnvidia-ml.so.1")
_NOT_INITIALISED = 3
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def capability() -> Capability | None:
    """The compute capability of the GPU on which this thread would launch, or None if there is none."""
    if (driver := _driver()) is None or os.environ.get("NUMBA_DISABLE_CUDA", "0") != "0":
        return None
    return _ask_driver(driver) if driver_is_started() else _ask_from_outside(os.environ.get("CUDA_VISIBLE_DEVICES"))


def driver_is_started() -> bool:
    driver = _driver()
    return driver is not None and driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALISED


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(os.environ.get("NUMBA_CUDA_DRIVER") or _DRIVER)
    except OSError as error:
        faults.expected(error)
        return None


def _ask_driver(driver: ctypes.CDLL) -> Capability | None:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    failed = (
        (driver.cuCtxGetDevice(ctypes.byref(device)) and driver.cuDeviceGet(ctypes.byref(device), 0))
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
    )
    return None if failed else (major.value, minor.value)


@functools.cache
def _ask_from_outside(visible: str | None) -> Capability | None:
    if visible is not None and visible.strip()[:1] in ("", "-"):
        return None
    if len(kinds := _ask_management_library()) == 1:
        return kinds.pop()
    # Only the driver knows which of several kinds of GPU comes first.
    import subprocess

    try:
        answer = subprocess.run(
            [sys.executable, "-m", __name__],
            env=settings.worker_environment(),
            capture_output=True,
            timeout=60,
            check=False,
        )
        major, minor = map(int, answer.stdout.split())
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        faults.expected(error)
        return None
    return major, minor


def _ask_management_library() -> set[Capability]:
    try:
        nvml = ctypes.CDLL(_MANAGEMENT)
    except OSError as error:
        faults.expected(error)
        return set()
    if nvml.nvmlInit_v2():
        return set()
    try:
        count, device, major, minor = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        kinds = set()
        for index in range(count.value):
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)):
                return set()
            if nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor)):
                return set()
            kinds.add((major.value, minor.value))
        return kinds
    finally:
        nvml.nvmlShutdown()


if __name__ == "__main__" and (_library := _driver()) is not None and not _library.cuInit(0):
    print(*_ask_driver(_library) or ())
