"""numba-cuda-mlir: prediction, events, and warming its kernels with no GPU."""

import importlib.util
import json

import pytest
from gpus import NO_GPU, Driver, real_architecture

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("numba_cuda_mlir"), reason="needs numba-cuda-mlir"),
]

KERNELS = """
    import os
    from numba_cuda_mlir import cuda, extending, types

    N = int(os.environ.get("N", 3))
    POINT = np.dtype([("x", np.float32), ("id", np.int32)], align=True)

    @cuda.jit(device=True, inline="never")
    def step(x):
        return x + N

    @cuda.jit
    def bump(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = step(a[i])

    @cuda.jit
    def shift(points, by):
        buffer = cuda.shared.array(4, types.float32)
        buffer[0] = by[0]
        points[0].x += buffer[0]

    @cuda.jit("void(float32[::1], float32)")
    def single(a, x):
        a[0] = x

    def overloaded(x): ...

    @extending.overload(overloaded, typing_registry=extending.typing_registry)
    def _(x):
        return lambda x: x * N

    @cuda.jit
    def extended(a):
        a[0] = overloaded(a[0])

    SOURCE = 'extern "C" __device__ int more(float* out, float x) { *out = x + %d; return 0; }' % N
    more = cuda.declare_device("more", "float32(float32)", link=cuda.CUSource(SOURCE))

    @cuda.jit
    def linked(a):
        a[0] = more(a[0])

    @njit
    def on_cpu(x):
        return x + 1
"""
MANIFEST = """
    version: 1
    functions:
      - {function: "kernels:on_cpu", signatures: ["(int64,)"]}
      - {function: "kernels:bump", signatures: ["(float32[::1],)"]}
      - {function: "kernels:shift", signatures: ["(ref(kernels:POINT)[::1], UniTuple(float64, 2))"]}
      - {function: "kernels:single"}
      - {function: "kernels:extended", signatures: ["(float32[::1],)"]}
      - {function: "kernels:linked", signatures: ["(float32[::1],)"]}
"""
LAUNCHES = """
    from numba_cuda_mlir import cuda
    import gpu_probe, kernels as k

    a = np.arange(2, dtype=np.float32)
    k.bump[1, 2](a)
    k.bump.forall(2, 2)(a)
    k.shift[1, 1](np.zeros(2, k.POINT), (1.0, 2.0))
    k.single[1, 1](a, 1)
    k.extended[1, 1](a)
    k.linked[1, 1](a)
    print(a.tolist())
    print("passes", gpu_probe.work.passes, "links", gpu_probe.work.links)
"""
FILES = {"kernels.py": KERNELS, "manifest.yaml": MANIFEST, "launches.py": LAUNCHES}
STRICTLY = "run", "--manifest", "manifest.yaml", "--strict", "--no-compile"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("driver"))


def warm(project, *arguments, status=0, **env):
    done = project.jitwarm("warm", "manifest.yaml", "-j", 1, "--json", *arguments, env=NO_GPU | env, status=status)
    return json.loads(done.stdout)


def functions(results):
    return sorted({each["function"].partition(":")[2] for each in results})


def test_kernels_warmed_with_no_driver_reach_it_with_no_compile_and_no_link(project, driver):
    report = warm(project.write(FILES), "--cuda-arch", "sm_80,sm_90")
    assert not report["skipped"] and not [each for each in report["compiled"] if each["unstored"]]
    for gpu, cubin in (("9.0", 90), ("8.6", 80)):
        assert project.jitwarm(*STRICTLY, "launches.py", env=driver.env(gpu)).stdout.endswith("passes 0 links 0\n")
        assert set(driver.calls("load")) == {cubin} and len(driver.calls("launch")) == 6
    assert functions(warm(project, "--cuda-arch", "sm_90", N=4)["compiled"]) == ["bump", "extended", "linked"]


@pytest.mark.gpu
def test_a_kernel_warmed_with_no_driver_gives_the_right_result_on_a_gpu(project):
    arch = real_architecture()
    warm(project.write(FILES), "--cuda-arch", arch)
    assert project.jitwarm(*STRICTLY, "launches.py").stdout == "[6.0, 7.0]\npasses 0 links 0\n"


def test_with_no_gpu_and_no_architecture_kernels_are_skipped(project):
    report = warm(project.write(FILES))
    assert functions(report["compiled"]) == ["on_cpu"] and len(report["skipped"]) == 5


def test_predictions_agree_with_real_launches(project, driver):
    program = """
        from numba_cuda_mlir import cuda
        import jitwarm, pytest, kernels as k
        from gpu_probe import agree

        class Interface:
            def __init__(self, array):
                self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

        a = np.zeros(4, np.float32)
        on_device, frozen = cuda.to_device(a), a.copy()
        frozen.flags.writeable = False
        assert agree(k.bump, a).outcome == "compile"
        for same in (a, on_device, Interface(on_device), cuda.In(a), cuda.In(frozen)):
            assert agree(k.bump, same).outcome == agree(k.bump.forall(4, 4), same).outcome == "ready"
        assert agree(k.bump[1, 1], on_device[::2]).reasons[0].name == "layout"
        assert agree(k.bump, a[::2]).outcome == agree(k.single, np.zeros(2, np.int8), 1.0).outcome == "error"
        assert agree(k.single, a, 1).nearest == "(float32[::1], float32)"
        points = np.zeros(2, k.POINT)
        outcomes = [agree(k.shift, points, by).outcome for by in ((1.0, 2.0), (3.0, 4.0), (1, 2))]
        assert outcomes == ["compile", "ready", "compile"]

        with jitwarm.watch() as seen:
            k.bump[1, 1](np.zeros(1))
        [event] = seen.compiles
        assert (event.function, event.signature) == ("kernels:bump", "(float64[::1],)") and event.passes
        assert event.call_site.startswith("main.py:") and event.children[0].function == "kernels:step"
        assert len(jitwarm.stats(k.bump).signatures) == 3

        with pytest.raises(jitwarm.UnplannedCompileError, match="kernels:bump would compile"), jitwarm.strict():
            k.bump[1, 1](a)
            k.bump[1, 1](np.zeros(1, np.int32))
        assert agree(k.bump, np.zeros(1, np.int32)).outcome == "compile"
    """
    project.write(FILES).script(program, env=driver.env())


def test_a_device_function_that_read_an_old_value_keeps_its_callers_out_of_the_store(project):
    program = """
        import jitwarm
        from jitwarm.targets.gpu import devices
        jitwarm.enable(), devices.stand_in("sm_90")
        import kernels as k

        k.bump.compile((k.types.float32[::1],))
        k.N = 4
        with jitwarm.watch() as seen:
            k.cuda.jit(k.bump.py_func).compile((k.types.float32[::1],))
        assert "has changed since" in seen.compiles[0].unstored, seen.compiles[0].unstored
    """
    project.write(FILES).script(program, env=NO_GPU)


def test_a_recorded_run_warms_with_no_gpu(project, driver):
    project.write(FILES).jitwarm(
        "record", "-o", "manifest.yaml", "--replace", "launches.py", env=driver.env() | {"JITWARM_STORE": "off"}
    )
    warm(project, "--cuda-arch", "sm_90")
    assert project.jitwarm(*STRICTLY, "launches.py", env=driver.env()).stdout.endswith("passes 0 links 0\n")


def test_a_list_for_a_kernel_fails_in_a_few_lines(project):
    project.write(FILES | {"manifest.yaml": MANIFEST.replace("UniTuple(float64, 2)", "ListType(float64)")})
    [failed] = warm(project, status=1)["failed"]
    assert failed["reason"].startswith("by: a typed List cannot be passed to a kernel")


def test_inspect(project):
    command = "inspect", "kernels:bump", "(float32[::1],)", "--cuda-arch", "sm_90", "--show"
    assert ".target sm_90" in project.write(FILES).jitwarm(*command, "ptx", env=NO_GPU).stdout
    assert "i = cuda.grid(1)" in project.jitwarm(*command, "dwarf", env=NO_GPU).stdout
