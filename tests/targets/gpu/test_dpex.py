"""numba-dpex, with real kernels on the OpenCL CPU device. It needs an environment of its own: see docs/cuda.md."""

import importlib.util
import json
import os
import sys

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba_dpex"), reason="needs numba-dpex")

KERNELS = """
    import numba_dpex as dpex

    @dpex.device_func
    def doubled(x):
        return 2 * x

    @dpex.kernel
    def add(item, a, b):
        index = item.get_id(0)
        b[index] += doubled(a[index])

    @dpex.kernel
    def fill(item, table, value):
        table[item.get_global_id(0), item.get_global_id(1)] = value
"""
MANIFEST = """
    version: 1
    functions:
      - function: kernels:add
        signatures:
          - (ref(jitwarm.sycl:Item1), float32[::1], float32[::1])
      - function: kernels:fill
        signatures:
          - (ref(jitwarm.sycl:NdItem2), int32[:, ::1], int64)
"""
ADD = "kernels:add", "(ref(jitwarm.sycl:Item1), float32[::1], float32[::1])"


@pytest.fixture
def sycl(project):
    libraries = os.path.join(sys.prefix, "lib")
    project.env = {"LD_LIBRARY_PATH": libraries, "OCL_ICD_FILENAMES": os.path.join(libraries, "libintelocl.so")}
    return project.write({"kernels.py": KERNELS, "manifest.yaml": MANIFEST})


def test_predictions_watch_and_strict(sycl):
    program = """
        import dpnp, jitwarm, pytest, numba_dpex as dpex
        from kernels import add

        def agree(*args):
            prediction = jitwarm.explain(add, *args)
            assert jitwarm.will_compile(dpex.call_kernel, add, *args) == (prediction.outcome == "compile")
            assert probe.compiles(dpex.call_kernel, add, *args) == (prediction.outcome == "compile")
            return prediction

        a, b = dpnp.ones(4, dtype="f4"), dpnp.ones(4, dtype="f4")
        with jitwarm.watch() as seen:
            assert [agree(dpex.Range(n), a, b).outcome for n in (4, 2)] == ["compile", "ready"]
        assert b.asnumpy().tolist() == [5, 5, 3, 3]
        [launcher] = [each for each in seen.compiles if "call_kernel" in each.function]
        own = [(each.function, each.kind) for each in launcher.walk() if each.function.startswith("kernels:")]
        assert own == [("kernels:add", "kernel"), ("kernels:doubled", "device")]
        assert "probe.py:" in launcher.call_site

        whole = dpnp.ones(4, dtype="i4")
        with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict():
            dpex.call_kernel(add, dpex.Range(4), a, b)
            dpex.call_kernel(add, dpex.Range(4), whole, b)
        [reason] = agree(dpex.Range(4), whole, b).reasons
        assert (reason.parameter, reason.name) == ("a", "dtype")
        assert jitwarm.explain(add, a, b).outcome == "error"
    """
    sycl.script(program)


def test_warming_compiles_the_kernel_and_its_launcher(sycl):
    program = """
        import dpnp, jitwarm, numba_dpex as dpex
        import kernels

        report = jitwarm.warm("manifest.yaml", strict=True)
        assert len(report.compiled) == 2 and "queue" in report.compiled[0].unstored, report
        a, table = dpnp.ones(4, dtype="f4"), dpnp.zeros((2, 2), dtype="i4")
        assert not probe.compiles(dpex.call_kernel, kernels.add, dpex.Range(4), a, a)
        assert not probe.compiles(dpex.call_kernel, kernels.fill, dpex.NdRange((2, 2), (1, 1)), table, 7)
        assert a.asnumpy().tolist() == [3] * 4 and table.asnumpy().tolist() == [[7, 7], [7, 7]]
    """
    sycl.script(program)


def test_a_recorded_launch_warms(sycl):
    program = """
        import sys, dpnp, jitwarm, numba_dpex as dpex, kernels
        a, shared = dpnp.ones(4, dtype="f4"), dpnp.zeros((2, 2), dtype="i4", usm_type="shared")
        print(probe.compiles(dpex.call_kernel, kernels.add, dpex.Range(4), a, a), a.asnumpy().tolist())
        print(probe.compiles(dpex.call_kernel, kernels.fill, dpex.NdRange((2, 2), (1, 1)), shared, 7), shared.sum())

        @dpex.kernel
        def through(item, a, local):
            local[0] = a[0]
            a[1] = local[0] + 1

        if sys.argv[1:]:  # `run` cannot warm a kernel of the script's own before the script has defined it
            jitwarm.warm(sys.argv[1])
        local = dpex.kernel_api.LocalAccessor(1, dtype=a.dtype)
        print(probe.compiles(dpex.call_kernel, through, dpex.NdRange((1,), (1,)), a, local), float(a[1]))
    """
    recorded = sycl.write({"app.py": program}).jitwarm("record", "-o", "recorded.yaml", "app.py")
    assert "(ref(kernels:add), ref(jitwarm.sycl:Range1), UniTuple(float32[::1], 2))" in sycl.read("recorded.yaml")
    warmed = sycl.jitwarm("run", "--manifest", "recorded.yaml", "--strict", "app.py", "recorded.yaml")
    assert recorded.stdout == "True [3.0, 3.0, 3.0, 3.0]\nTrue 28\nTrue 4.0\n" == warmed.stdout.replace("False", "True")
    assert "True" not in warmed.stdout


def test_a_signature_with_no_item_says_how_to_write_one(sycl):
    sycl.write({"manifest.yaml": MANIFEST.replace("ref(jitwarm.sycl:Item1)", "int64")})
    [failed] = json.loads(sycl.jitwarm("check", "manifest.yaml", "--json", status=1).stdout)["failed"]
    assert "starts with its item: ref(jitwarm.sycl:Item1)" in failed["reason"]


def test_inspect_gives_llvm_and_spirv_with_debug_information(sycl):
    llvm = sycl.jitwarm("inspect", *ADD, "--show", "llvm", "--debug").stdout
    assert "spir_kernel" in llvm and '!DILocalVariable(name: "index"' in llvm
    sycl.jitwarm("inspect", *ADD, "--show", "spirv", "--debug", "-o", "add.spv")
    binary = (sycl.folder / "add.spv").read_bytes()
    assert binary[:4] == b"\x03\x02\x23\x07" and b"kernels.py" in binary and b"index\0" in binary
    plain = sycl.jitwarm("inspect", *ADD, "--show", "asm").stdout
    assert "EntryPoint" in plain and "kernels.py" not in plain
