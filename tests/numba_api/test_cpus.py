"""Hosts have one identity where LLVM gives them the same code, and only there."""

import json
import platform
import re

import pytest

from jitwarm.numba_api.cpus import INTRINSIC_ONLY_FEATURES, identity

LINUX = "x86_64-unknown-linux-gnu"
on_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs x86-64")

# It has vector loops, a call of the maths library, integer and bit operations, an allocation, and atomic counts.
KERNEL = """
@njit(fastmath=True)
def kernel(values, bits):
    out = np.zeros(values.size)
    for i in range(values.size):
        out[i] = values[i] * values[i] + np.sqrt(values[i])
    mixed = 0
    for each in bits:
        mixed ^= (each << 3) + (each >> 5) * 7
    return out, np.sin(out[0]) + mixed // bits[0] + np.random.random()
kernel.compile("(float64[::1], int64[::1])")
ir = kernel.inspect_llvm(kernel.signatures[0])
"""

EACH_FEATURE = """
import llvmlite.binding as llvm
from jitwarm.numba_api.cpus import INTRINSIC_ONLY_FEATURES
from kernel import ir
def code(model, features):
    machine = llvm.Target.from_default_triple().create_target_machine(cpu=model, features=features, opt=3)
    return machine.emit_object(llvm.parse_assembly(ir))
known = INTRINSIC_ONLY_FEATURES & llvm.get_host_cpu_features().keys()
assert known == INTRINSIC_ONLY_FEATURES or llvm.llvm_version_info < (18,), INTRINSIC_ONLY_FEATURES - known
usual = code(MODEL, "")
print([sign + name for name in sorted({*known, "avx2"}) for sign in "+-" if code(MODEL, sign + name) != usual])
"""

DESCRIBE = """
import json
from jitwarm.numba_api import cpus
print(json.dumps({**cpus.cpu()._asdict(), "host": cpus.host_cpu()}))
"""

MACOS = """
import llvmlite.binding as llvm
from kernel import ir
def code(triple):
    module = llvm.parse_assembly(ir)
    module.triple = triple
    lines = llvm.Target.from_triple(triple).create_target_machine().emit_assembly(module).splitlines()
    return [line for line in lines if ".build_version" not in line]
print(code("x86_64-apple-darwin20.6.0") == code("x86_64-apple-darwin24.1.0"))
"""


def described(project, **settings):
    return json.loads(project.script(DESCRIBE, env={f"NUMBA_{name}": text for name, text in settings.items()}).stdout)


def test_releases_of_macos_are_one_machine():
    assert identity("arm64-apple-darwin23.4.0", "apple-m1", "") == identity("arm64-apple-darwin24.1.0", "apple-m1", "")


@on_x86
def test_releases_of_macos_get_the_same_code(project):
    assert project.write({"kernel.py": KERNEL}).script(MACOS).stdout == "True\n"


def test_what_can_change_the_code_is_in_the_identity():
    machines = [
        ("arm64-apple-darwin23.4.0", "generic", ""),
        ("x86_64-apple-darwin23.4.0", "generic", ""),
        ("x86_64-pc-windows-msvc", "generic", ""),
        (LINUX, "generic", ""),
        *((LINUX, "skylake", each) for each in ("", "+fma", "-fma", "+avx2,-avx", "-avx,+avx2", "-prfchw", "+gfni")),
    ]
    assert len({identity(*each) for each in machines}) == len(machines)


def test_an_intrinsic_only_feature_may_be_on_off_or_absent():
    spellings = [f"+avx,{sign}{name},-fma" for name in INTRINSIC_ONLY_FEATURES for sign in "+-"]
    assert {identity(LINUX, "skylake", each) for each in spellings} == {identity(LINUX, "skylake", "+avx,-fma")}


@on_x86
@pytest.mark.parametrize(
    ("model", "control"),
    [
        ("skylake-avx512", "-avx2"),
        pytest.param("znver2", "-avx2", marks=pytest.mark.slow),
        pytest.param("x86-64", "+avx2", marks=pytest.mark.slow),
    ],
)
def test_no_intrinsic_only_feature_changes_the_machine_code(project, model, control):
    """Switching avx2 shows that the comparison can tell."""
    project.write({"kernel.py": KERNEL}).env |= {"NUMBA_CPU_NAME": model, "NUMBA_CPU_FEATURES": ""}
    done = project.script(f"MODEL = {model!r}{EACH_FEATURE}")
    assert (done.stdout, done.stderr) == (f"{[control]}\n", "")


@on_x86
def test_nor_do_they_change_what_the_optimiser_makes(project):
    def optimised(features):
        env = {"NUMBA_CPU_NAME": "skylake", "NUMBA_CPU_FEATURES": features}
        text = project.script("from kernel import ir; print(ir)", env=env).stdout
        return re.sub(r"\d{12,}|0x[0-9a-f]{12}\b", "an address", text)

    project.write({"kernel.py": KERNEL})
    on, off = (",".join(sign + name for name in sorted(INTRINSIC_ONLY_FEATURES)) for sign in "+-")
    assert optimised(on) == optimised(off) != optimised("-avx")


@on_x86
def test_a_host_that_hides_them_is_the_same_machine(project):
    here = described(project)
    flags = here["host"][1].split(",")
    hidden = ",".join(f"-{flag[1:]}" if flag[1:] in INTRINSIC_ONLY_FEATURES else flag for flag in flags)
    there = described(project, CPU_FEATURES=hidden)
    assert there["host"][1] == hidden != here["host"][1]  # another machine builds with all that this one has
    assert (there["identity"], there["also_runs"]) == (here["identity"], here["also_runs"])


def test_a_host_also_runs_a_portable_level_but_a_named_cpu_runs_only_its_own_code(project):
    generic = described(project, CPU_NAME="generic", CPU_FEATURES="")
    assert generic["identity"] == described(project)["also_runs"][-1] and not generic["also_runs"]
