"""Find the GPUs without starting the CUDA driver here: a process that has started it can no longer fork."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import re
import sys

from jitwarm.core import faults, interpreter, settings
from jitwarm.targets.gpu.architectures import Capability

_DRIVER, _MANAGEMENT = ("nvcuda.dll", "nvml.dll") if os.name == "nt" else ("libcuda.so.1", "libnvidia-ml.so.1")
_NOT_INITIALISED = 3
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_UUID_SIZE = 96  # NVML_DEVICE_UUID_V2_BUFFER_SIZE


def capability() -> Capability | None:
    """The compute capability of the GPU on which this thread would launch, or None if there is none."""
    if (driver := _driver()) is not None and (device := _device_of_context(driver)) is not None:
        return _capability_of(driver, device)
    return next(iter(kinds()), None)


def kinds() -> list[Capability]:
    """The capabilities of the GPUs that this process may use, each once. Device 0's comes first."""
    if (driver := _driver()) is None or os.environ.get("NUMBA_DISABLE_CUDA", "0") != "0":
        return []
    if driver_is_started():
        return _ask_driver(driver)
    return _ask_from_outside(os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("CUDA_DEVICE_ORDER"))


def driver_is_started() -> bool:
    driver = _driver()
    return driver is not None and driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALISED


def has_context() -> bool:
    """Whether this thread has chosen its GPU, and holds memory there."""
    return (driver := _driver()) is not None and _device_of_context(driver) is not None


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(os.environ.get("NUMBA_CUDA_DRIVER") or _DRIVER)
    except OSError as error:
        faults.expected(error)
        return None


def _device_of_context(driver: ctypes.CDLL) -> int | None:
    device = ctypes.c_int()
    return None if driver.cuCtxGetDevice(ctypes.byref(device)) else device.value


def _capability_of(driver: ctypes.CDLL, device: int) -> Capability | None:
    major, minor = ctypes.c_int(), ctypes.c_int()
    asked = (major, _MAJOR), (minor, _MINOR)
    failed = any(driver.cuDeviceGetAttribute(ctypes.byref(value), which, device) for value, which in asked)
    return None if failed else (major.value, minor.value)


def _ask_driver(driver: ctypes.CDLL) -> list[Capability]:
    count, device, found = ctypes.c_int(), ctypes.c_int(), []
    for number in range(0 if driver.cuDeviceGetCount(ctypes.byref(count)) else count.value):
        if not driver.cuDeviceGet(ctypes.byref(device), number):
            found.append(_capability_of(driver, device.value))
    return list(dict.fromkeys(filter(None, found)))


@functools.cache
def _ask_from_outside(visible: str | None, order: str | None) -> list[Capability]:
    """The arguments are the variables that the driver's answer depends on."""
    # The driver reads the list up to the first word that is no index and no UUID, such as SLURM's NoDevFiles.
    if visible is not None and not re.match(r"\s*(\+?\d|GPU-|MIG-)", visible):
        return []
    installed = _ask_management_library()
    chosen = list(installed) if visible is None else _chosen(visible.split(","), list(installed))
    if chosen and len(set(installed.values())) == 1:
        return list(set(installed.values()))
    if (command := interpreter.command(__name__)) is not None:
        return _ask_child(command)
    # With no Python to start, use PCI bus order, as the driver does under CUDA_DEVICE_ORDER=PCI_BUS_ID.
    return list(dict.fromkeys(installed[uuid] for uuid in chosen or installed))


def _chosen(words: list[str], uuids: list[str]) -> list[str]:
    """The UUID for each word, which is a GPU's index or UUID prefix. Empty if a word is neither, or a GPU repeats."""
    chosen = []
    for word in words:
        by_uuid = [uuid for uuid in uuids if word.startswith("GPU-") and uuid.startswith(word)]
        chosen += by_uuid if len(by_uuid) == 1 else [uuid for index, uuid in enumerate(uuids) if word == str(index)]
    return chosen if len(set(chosen)) == len(words) else []


def _ask_child(command: list[str]) -> list[Capability]:
    """Only the driver knows which of several kinds of GPU comes first, or what a MIG instance is."""
    import subprocess

    try:
        answer = subprocess.run(
            [*command, json.dumps([list(map(str, sys.path))])],
            env=settings.worker_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        faults.expected(error)
        return []
    return [(int(major), int(minor)) for major, minor in re.findall(rb"capability (\d+) (\d+)", answer.stdout)]


def main() -> None:
    """What the child of `_ask_child` runs."""
    if (driver := _driver()) is not None and not driver.cuInit(0):
        for kind in _ask_driver(driver):
            print("capability", *kind)


def _ask_management_library() -> dict[str, Capability]:
    """The capability of each installed GPU, visible or not, by UUID. Empty if any NVML query fails."""
    try:
        nvml = ctypes.CDLL(_MANAGEMENT)
    except OSError as error:
        faults.expected(error)
        return {}
    if nvml.nvmlInit_v2():
        return {}
    try:
        count, device, major, minor = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        uuid, found = ctypes.create_string_buffer(_UUID_SIZE), {}
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        for index in range(count.value):
            if (
                nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
                or nvml.nvmlDeviceGetUUID(device, uuid, _UUID_SIZE)
                or nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor))
            ):
                return {}
            found[uuid.value.decode()] = major.value, minor.value
        return found
    finally:
        nvml.nvmlShutdown()
