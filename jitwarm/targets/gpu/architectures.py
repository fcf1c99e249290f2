"""CUDA architectures, such as sm_90: their names, and whose code runs on which GPU."""

from __future__ import annotations

import re

from jitwarm.core.errors import JitwarmError
from jitwarm.core.faults import tolerate

Capability = tuple[int, int]
"""A GPU's compute capability: (9, 0) is the architecture sm_90."""

# A cubin also runs on the later GPUs of its major version, but NVIDIA promises that for no Tegra (5.3, 6.2, 7.2, 8.7).
# 7.5 is left out because numba-cuda computes tanh in another way from there on.
_OLDER_THAT_RUN = {(5, 2): [(5, 0)], (6, 1): [(6, 0)], (8, 6): [(8, 0)], (8, 9): [(8, 6), (8, 0)]}
_FIRST_WITH_SUFFIX = {"": (0, 0), "a": (9, 0), "f": (10, 0)}


class DeviceError(JitwarmError):
    """An architecture that cannot be built for, or a use of the GPU where there is only a stand-in."""


def parse(arch: str) -> Capability:
    """One architecture. sm_90 and sm_90a are the same, since the compiler always adds the "a"."""
    capability, is_family = _parse(arch)
    if is_family:
        raise DeviceError(f"{arch} is a family of architectures; name one of them, such as {name(capability)}")
    return capability


def expand(arch: str) -> list[str]:
    """The architectures that a name stands for. Numba builds for no family, so sm_100f gives each of its members."""
    first, is_family = _parse(arch)
    members = {first}
    if is_family:
        with tolerate(ImportError, RuntimeError):  # with no toolkit, the build for the first one says so
            members |= {each for each in known_to_toolkit() if each[0] == first[0] and each > first}
    return [name(each) for each in sorted(members)]


def _parse(arch: str) -> tuple[Capability, bool]:
    if not (found := re.fullmatch(r"sm_([1-9][0-9]?)([0-9])([af]?)", arch)):
        raise DeviceError(f"{arch!r} is not a CUDA architecture; write one like sm_90")
    capability, first = (int(found[1]), int(found[2])), _FIRST_WITH_SUFFIX[found[3]]
    if capability < first:
        raise DeviceError(f"there is no {arch}: that suffix starts with {name(first)}; write {name(capability)}")
    return capability, found[3] == "f"


def name(capability: Capability) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def suffix(capability: Capability) -> str:
    """What both CUDA packages append to an architecture's name when they build for it."""
    return "a" if capability >= _FIRST_WITH_SUFFIX["a"] else ""


def older_that_run_on(capability: Capability) -> list[Capability]:
    """The other architectures whose cubins can serve this GPU, newest first."""
    return _OLDER_THAT_RUN.get(capability, [])


def known_to_toolkit() -> list[Capability]:
    from cuda.bindings import nvrtc

    return [divmod(number, 10) for number in nvrtc.nvrtcGetSupportedArchs()[1]]
