"""The identity of the CPU that Numba builds for. Hosts share stored code where their identities are equal."""

from __future__ import annotations

import functools
import re

from numba.core import config
from numba.core.registry import cpu_target

from jitwarm.core.digests import digest
from jitwarm.core.request import Machine
from jitwarm.store.cpus import LEVELS

# x86 features that firmware, microcode, a kernel or a hypervisor may hide, so that hosts with one model of CPU differ.
# LLVM emits their instructions only for an `llvm.x86.*` intrinsic or inline assembly, and Numba writes neither.
#
# The limit: an extension may write one, such as `llvm.x86.rdrand.64`. Its code then also loads on a host of the same
# model that hides the feature, where the instruction can end the process.
#
# A feature that ordinary IR can reach does not belong here: prfchw serves `llvm.prefetch`, and gfni serves shifts.
INTRINSIC_ONLY_FEATURES = frozenset(
    {
        *("kl", "pconfig", "pku", "sgx", "shstk", "widekl"),  # security
        *("rtm", "tsxldtrk"),  # transactional memory
        *("rdrnd", "rdseed"),  # random numbers
        *("xsavec", "xsaveopt", "xsaves"),  # saving registers
        *("cldemote", "clflushopt", "clwb", "clzero", "wbnoinvd"),  # control of caches
        *("mwaitx", "serialize", "uintr", "waitpkg"),  # waiting and interrupts
        *("enqcmd", "movdir64b", "movdiri"),  # writing to devices
        *("lwp", "ptwrite", "rdpid", "rdpru"),  # profiling
        *("fsgsbase", "hreset", "invpcid", "usermsr"),  # for the operating system
    }
)


def cpu() -> Machine:
    return _cpu(cpu_target.target_context.codegen())


def host_cpu() -> tuple[str, str]:
    """The values of NUMBA_CPU_NAME and NUMBA_CPU_FEATURES with which another machine builds code for this one."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return name, features


@functools.cache
def _cpu(codegen: object) -> Machine:
    triple, name, features = codegen.magic_tuple()  # type: ignore[attr-defined]
    present = {feature[1:] for feature in features.split(",") if feature[:1] == "+"}
    # Whoever names a CPU wants code for exactly that one.
    levels = [] if config.CPU_NAME else [level for level, needed in LEVELS.items() if needed <= present]
    return Machine(name, identity(triple, name, features), tuple(identity(triple, level, "") for level in levels))


def identity(triple: str, name: str, features: str) -> str:
    """The digest of LLVM's target triple, CPU name and features, less the parts that leave the code alone."""
    # On macOS LLVM appends the kernel's release, as in arm64-apple-darwin23.4.0, which most updates change.
    triple = re.sub(r"(?<=-darwin)[\d.]+", "", triple)
    # "-fma" stays, since an unlisted feature takes the named model's default. The order stays too: a feature also
    # switches the features that it implies, and the last mention wins.
    kept = (feature for feature in features.split(",") if feature.lstrip("+-") not in INTRINSIC_ONLY_FEATURES)
    return digest(triple, name, ",".join(kept))
