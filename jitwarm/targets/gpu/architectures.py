"""CUDA architectures, such as sm_90: their names, and whose code runs on which GPU."""

from __future__ import annotations

import re

from jitwarm.core.errors import JitwarmError

Capability = tuple[int, int]
"""A GPU's compute capability: (9, 0) is the architecture sm_90."""


class DeviceError(JitwarmError):
    """An architecture that cannot be built for, or a use of the GPU where there is only a stand-in."""


def parse(arch: str) -> Capability:
    """A suffix is dropped. From sm_90 on, the compiler adds "a" itself, and so builds for exactly one architecture."""
    if not (found := re.fullmatch(r"sm_([1-9][0-9]?)([0-9])[af]?", arch)):
        raise DeviceError(f"{arch!r} is not a CUDA architecture; write one like sm_90")
    return int(found[1]), int(found[2])


def name(capability: Capability) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def suffix(capability: Capability) -> str:
    """What both CUDA packages append to an architecture's name when they build for it."""
    return "a" if capability >= (9, 0) else ""


def older_that_run_on(capability: Capability) -> list[Capability]:
    """The other architectures whose cubins this GPU runs, newest first."""
    major, minor = capability
    return [] if suffix(capability) else [(major, lower) for lower in reversed(range(minor))]


def known_to_toolkit() -> list[Capability]:
    from cuda.bindings import nvrtc

    return [divmod(number, 10) for number in nvrtc.nvrtcGetSupportedArchs()[1]]
