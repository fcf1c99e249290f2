"""numba-cuda: prediction, events, and warming on one machine for another."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest
from gpus import NO_GPU, Driver, real_architecture

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")

EXAMPLES = Path(__file__).parents[3] / "examples"

KERNELS = """
    import math
    from numba import cuda, float32, guvectorize, vectorize
    from numba.cuda.random import xoroshiro128p_uniform_float32

    POINT = np.dtype([("x", np.float32), ("id", np.int32)], align=True)
    loaded = []

    @njit
    def doubled(x):
        return 2 * x

    @cuda.jit(device=True)
    def step(x, by=1):
        return doubled(x) + by

    @cuda.jit
    def bump(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = step(a[i])

    @cuda.jit
    def shift(points, by):
        points[0].x += by

    @cuda.jit("void(float32[::1])")
    def single(a):
        a[0] = step(a[0])

    @cuda.jit(["void(float32[::1], float32)", "void(float64[::1], float64)"])
    def listed(a, x):
        a[0] = x

    @cuda.jit(device=True)
    def halves(x):
        return cuda.fp16.hadd(x, x)

    @cuda.jit
    def builtins(a, h, states):
        cuda.atomic.add(a, 0, math.sin(a[1]) + xoroshiro128p_uniform_float32(states, 0))
        h[0] = halves(h[1])
        a.reshape(2, a.size // 2)[0, 0] = abs(complex(a[0], 1) / complex(2, a[1]))

    SOURCE = 'extern "C" __device__ int twice(float* out, float x) { *out = 2 * x; return 0; }'
    twice = cuda.declare_device("twice", "float32(float32)", link=cuda.CUSource(SOURCE, setup_callback=loaded.append))

    @cuda.jit
    def linked(a):
        a[0] = twice(a[0])

    def make(size):
        @cuda.jit
        def sized(a):
            buffer = cuda.local.array(size, float32)
            buffer[0] = a[0]
            a[1] = buffer[0] + size
        return sized

    @vectorize(["float32(float32, float32)", "float64(float64, float64)"], target="cuda")
    def add(x, y):
        return x + y

    @guvectorize(["void(float32[:], float32[:])"], "(n)->()", target="cuda")
    def total(row, out):
        out[0] = 0
        for x in row:
            out[0] += x

    @njit
    def on_cpu(x):
        return x + 1
"""
MANIFEST = """
    version: 1
    functions:
      - {function: "kernels:on_cpu", signatures: ["(int64,)"]}
      - {function: "kernels:bump", signatures: ["(float32[::1],)"]}
      - {function: "kernels:step", signatures: ["(float64,)"]}
      - {function: "kernels:shift", signatures: ["(ref(kernels:POINT)[::1], float64)"]}
      - {function: "kernels:single"}
      - {function: "kernels:listed", signatures: ["(int32[::1], int64)"]}
      - function: kernels:builtins
        signatures: ["(float32[::1], float16[::1], ref(numba.cuda.random:xoroshiro128p_dtype)[::1])"]
      - {function: "kernels:linked", signatures: ["(float32[::1],)"]}
      - {factory: "kernels:make", args: [4], signatures: ["(float32[::1],)"]}
      - function: kernels:make.<locals>.sized
        closure: {size: 8}
        options: {target: cuda}
        signatures: ["(f4[::1],)"]
      - {function: "kernels:add", signatures: ["float32(float32, float32)", "(float32[::1], array(float32, 1d, A))"]}
      - {function: "kernels:total"}
"""
LAUNCHES = """
    from numba import cuda
    import gpu_probe, kernels as k
    from numba.cuda.random import xoroshiro128p_dtype

    a = np.arange(4, dtype=np.float32)
    k.bump[1, 4](a)
    k.bump.forall(4)(a)
    k.single[1, 1](a)
    k.listed.forall(1)(np.zeros(1, np.int32), 1)
    k.shift[1, 1](np.zeros(2, k.POINT), 1.0)
    k.builtins[1, 1](a.copy(), np.ones(2, np.float16), np.ones(1, xoroshiro128p_dtype))
    k.linked[1, 1](a)
    for size in (4, 8):
        k.make(size)[1, 1](a)
    results = [a, k.add(a, a), k.add(a, np.float32(1)), k.total(a.reshape(2, 2))]
    print([each.tolist() for each in results])
    print("passes", gpu_probe.work.passes, "links", gpu_probe.work.links, "set up", len(k.loaded))
"""
FILES = {"kernels.py": KERNELS, "manifest.yaml": MANIFEST, "launches.py": LAUNCHES}
STRICTLY = "run", "--manifest", "manifest.yaml", "--strict", "--no-compile"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def warmed(module_project):
    """A store that was built for two architectures on a machine with no GPU."""
    project = module_project.write(FILES)
    project.env = dict(NO_GPU)
    done = project.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_80,sm_90", "-j", 1, "--json")
    project.report = json.loads(done.stdout)
    return project


def test_cubins_are_built_for_each_architecture_with_no_driver(warmed):
    assert not warmed.report["failed"] + warmed.report["skipped"]
    assert not [each for each in warmed.report["compiled"] if each["unstored"]]
    compiled = [(each["function"], each["machine"]) for each in warmed.report["compiled"]]
    assert {("kernels:on_cpu", ""), ("kernels:bump", "sm_80"), ("kernels:bump", "sm_90")} <= set(compiled)
    assert {("kernels:single", "sm_80"), ("kernels:single", "sm_90")} <= set(compiled)


@pytest.mark.slow
def test_a_kernels_neighbours_are_built_for_each_architecture(project, driver):
    project.write(
        {
            "k.py": "from numba import cuda\n@cuda.jit\ndef bump(a): a[0] += 1",
            "manifest.yaml": """
                vary: [readonly, precision]
                functions: [{function: "k:bump", signatures: ["(f8[::1],)"]}]
            """,
            "main.py": "import gpu_probe, k; k.bump[1, 1](np.zeros(1, np.float32)); print(gpu_probe.work.passes)",
        }
    )
    report = json.loads(
        project.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_80,sm_90", "--json", env=NO_GPU).stdout
    )
    built = sorted((each["machine"], each["signature"]) for each in report["compiled"])
    assert built == [(arch, text) for arch in ("sm_80", "sm_90") for text in ("(f8[::1],)", "(float32[::1],)")]
    assert project.jitwarm(*STRICTLY, "main.py", env=driver.env("9.0")).stdout == "0\n"


@pytest.mark.parametrize(("gpu", "cubin"), [("9.0", 90), ("8.6", 80)])
def test_a_warmed_kernel_reaches_the_driver_with_no_compile_and_no_link(warmed, driver, gpu, cubin):
    done = warmed.jitwarm(*STRICTLY, "launches.py", env=driver.env(gpu))
    assert done.stdout.splitlines()[-1] == "passes 0 links 0 set up 1"
    assert set(driver.calls("load")) == {cubin}
    assert len(driver.calls("launch")) == 12


@pytest.mark.gpu
def test_a_kernel_warmed_with_no_driver_gives_the_right_result_on_a_gpu(project):
    arch = real_architecture()
    project.write(FILES).jitwarm("warm", "manifest.yaml", "--cuda-arch", arch, env=NO_GPU)
    plain = project.python("launches.py").stdout.splitlines()
    warm = project.jitwarm(*STRICTLY, "launches.py").stdout.splitlines()
    assert warm == [plain[0], "passes 0 links 0 set up 1"]
    assert json.loads(warm[0])[0][2:] == [11, 15]


@pytest.mark.parametrize("gpus", ["9.0", "9.0,8.0"])
def test_warming_in_a_program_leaves_the_driver_alone(warmed, driver, gpus):
    lazy = KERNELS[: KERNELS.index('    @cuda.jit("void')]
    manifest = {"version": 1, "functions": [{"function": "kernels:bump", "signatures": ["(float32[::1],)"]}]}
    warmed.write({"lazy/kernels.py": lazy, "lazy/manifest.yaml": json.dumps(manifest)})
    program = """
        import os, jitwarm
        report = jitwarm.warm("lazy/manifest.yaml", compile=False, strict=True)
        import gpu_probe, kernels
        a = np.zeros(2, np.float32)
        assert len(report.loaded) == 1 and jitwarm.explain(kernels.bump, a).outcome == "ready"
        assert not [line for line in open(os.environ["DRIVER_LOG"]) if line.split()[0] == str(os.getpid())]
        assert gpu_probe.compiles(kernels.bump[1, 1], a) is False
        assert ".entry" in kernels.bump.inspect_asm(kernels.bump.signatures[0])
        [signature] = jitwarm.stats(kernels.bump).signatures.values()
        assert signature.source == "store", signature
    """
    warmed.script(program, env=driver.env(gpus))
    assert driver.calls("load") == [90]


@pytest.mark.slow
def test_a_program_has_workers_build_for_the_gpu_that_is_present(project, driver):
    module = """
        from numba import cuda
        STRIDED = np.arange(8)[::2]

        @cuda.jit
        def stored(a):
            a[0] = 1

        @cuda.jit
        def unstored(a):
            a[0] = STRIDED[1]
    """
    program = """
        import jitwarm, m, gpu_probe
        entries = [{"function": f"m:{name}", "signatures": ["(f8[::1],)"]} for name in ("stored", "unstored")]
        manifest = {"version": 1, "functions": entries}
        report = jitwarm.warm(manifest, jobs=1, strict=True)
        assert [each.outcome for each in report.results] == ["compiled", "skipped"], report
        assert "would start the CUDA driver" in report.skipped[0].reason
        assert gpu_probe.agree(m.stored, np.zeros(1)).outcome == "ready"
        report = jitwarm.warm(manifest, jobs=1, strict=True)
        assert "strided" in report.compiled[0].unstored and not m.unstored.signatures
        assert gpu_probe.agree(m.unstored, np.zeros(1)).outcome == "ready"
    """
    project.write({"m.py": module}).script(program, env=driver.env("8.9"))
    assert set(driver.calls("load")) == {89}


def test_with_the_store_off_a_hit_in_numbas_cache_is_a_load(project, driver):
    program = """
        from numba import cuda
        import jitwarm, gpu_probe

        @cuda.jit(cache=True)
        def kernel(a):
            a[0] = 1

        with jitwarm.watch() as seen:
            print(gpu_probe.agree(kernel, np.zeros(1)).outcome, seen.events[0].outcome)
    """
    project.write({"main.py": program})
    outcomes = [project.python("main.py", env=driver.env()).stdout for _ in range(2)]
    assert outcomes == ["compile compile\n", "load load\n"]


def test_a_gpu_with_no_cubin_says_what_the_store_was_built_for(warmed, driver):
    done = warmed.jitwarm(*STRICTLY, "launches.py", env=driver.env("7.5"), status=1)
    assert "built for another device: sm_80, and this is sm_75" in done.stderr


def test_predictions_agree_with_real_launches(project, driver):
    program = """
        from numba import cuda
        import functools, jitwarm, pytest, kernels as k
        from gpu_probe import agree

        class Interface:
            def __init__(self, array):
                self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

        a, b = np.zeros(4, np.float32), np.zeros(4)
        on_device = cuda.to_device(a)
        assert agree(k.bump, a).outcome == "compile"
        for same in (a, on_device, Interface(on_device), cuda.In(a)):
            assert agree(k.bump, same).outcome == agree(k.bump[2, 2], same).outcome == "ready"
        [reason] = agree(k.bump, on_device[::2]).reasons
        assert (reason.parameter, reason.name) == ("a", "layout")
        assert agree(k.bump[1, 1], b).reasons[0].name == "dtype"
        assert agree(functools.partial(k.bump[1, 1], b)).outcome == "ready"
        assert agree(k.bump, object()).outcome == agree(k.bump[1, 1], a=a).outcome == "error"

        # forall compiles a copy of its own, also of a kernel with a list of signatures
        assert [agree(k.bump.forall(4), a).outcome for _ in range(2)] == ["compile", "ready"]
        assert agree(k.bump.forall(0), b).outcome == "ready"
        assert agree(k.listed.forall(4), a, np.float32(1)).outcome == "compile"

        assert agree(k.single, b).outcome == "ready"
        assert agree(k.listed, a, 1).nearest == "(float32[::1], float32)"
        assert agree(k.listed, np.zeros(4, np.int8), 1).outcome == "error"

        points = np.zeros(2, k.POINT)
        assert [agree(k.shift, points, x).outcome for x in (1, 2**40, 1.0, np.float64(1))] == ["compile", "ready"] * 2

        @cuda.jit
        def one(point):
            point.x = 1

        assert [agree(one, points[0]).outcome for _ in range(2)] == ["compile", "ready"]

        assert not jitwarm.will_compile(k.step, np.float32(1)) and jitwarm.will_compile(k.step, 1j)
        assert jitwarm.explain(k.step[1, 1], 1.0).outcome == "error"

        table = np.zeros((2, 2), np.float32)
        outcomes = [agree(k.add, x, x).outcome for x in (a, on_device, table, b)]
        assert outcomes == ["compile", "ready", "ready", "compile"]
        assert [agree(k.add, a, y).outcome for y in (1, np.float32(2), a[:1])] == ["compile", "ready", "ready"]
        assert agree(k.add, table, 1).outcome == agree(k.add, a[:0], a[:0]).outcome == "ready"
        assert agree(k.add, on_device[::2], a[:2]).outcome == "compile"
        assert agree(k.add, a[:2], a[:2], out=on_device[::2]).outcome == "compile"
        for wrong in ((a, b), (a[::2], a[::2]), (a, a[:3])):
            assert agree(k.add, *wrong).outcome == "error"
        assert agree(k.total, table).outcome == agree(k.total, cuda.to_device(table)).outcome == "ready"
        assert agree(k.total, table, table, table).outcome == "error"

        with jitwarm.watch() as seen:
            k.bump[1, 1](np.zeros(1, np.int32))
        [event] = seen.compiles
        assert (event.function, event.signature, event.kind) == ("kernels:bump", "(int32[::1],)", "kernel")
        assert event.call_site.startswith("main.py:") and event.passes
        assert [each.function for each in event.walk() if not each.helper][1:] == ["kernels:step", "kernels:doubled"]

        refused = np.zeros(1, np.int16)
        with pytest.raises(jitwarm.UnplannedCompileError, match="kernels:bump would compile"), jitwarm.strict():
            k.bump[1, 1](a)
            k.bump[1, 1](refused)
        with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict():
            cuda.compile_ptx(k.step.py_func, (numba.int8, numba.int8), device=True)
        import threading
        other = threading.Thread(target=k.bump[1, 1], args=(refused,), daemon=True)
        other.start(), other.join(60)
        assert not jitwarm.will_compile(k.bump, refused)
    """
    project.write(FILES).script(program, env=driver.env())


def test_predicting_needs_no_driver_and_reads_no_data(project):
    program = """
        from numba import cuda
        import gpu_probe, jitwarm

        @cuda.jit
        def kernel(a):
            pass

        class Unmapped:
            __cuda_array_interface__ = {"shape": (2**30, 8), "typestr": "<f4", "data": (8, False), "version": 3}

        class Packed:
            def __dlpack__(self, **options):
                return np.zeros((2, 3), np.int16).T.__dlpack__()

            def __dlpack_device__(self):
                return 1, 0

        assert jitwarm.explain(kernel, Unmapped()).signature == "(float32[:, ::1],)"
        assert jitwarm.explain(kernel[4, 4], Packed()).signature == "(int16[::1, :],)"
        assert jitwarm.will_compile(kernel.forall(4), np.zeros(3))
        assert jitwarm.explain(kernel, [1.0]).reasons[-1].name == "kernel-argument"
        assert not gpu_probe.work.passes and not kernel.signatures and not cuda.is_available()
    """
    project.script(program, env=NO_GPU)


def test_with_no_gpu_and_no_architecture_cuda_entries_are_skipped(project):
    report = json.loads(project.write(FILES).jitwarm("warm", "manifest.yaml", "-j", 1, "--json", env=NO_GPU).stdout)
    assert [each["function"] for each in report["compiled"] + report["loaded"]] == ["kernels:on_cpu"]
    assert {"no GPU, and no architecture" in each["reason"] for each in report["skipped"]} == {True}
    # Here nothing may stand in, so the module's explicit signatures keep it from being imported.
    program = """
        import jitwarm
        report = jitwarm.warm("manifest.yaml", strict=True)
        assert report.skipped == report.results and "no GPU" in report.skipped[0].reason
    """
    project.script(program, env=NO_GPU)


def test_an_architecture_without_numba_cuda_names_the_extra(project):
    hide = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if type(f).__name__ != 'NumbaCudaFinder']"
    module = """
        from numba import cuda, vectorize

        @cuda.jit("void(float32[::1])")
        def kernel(a):
            a[0] = 1

        @vectorize(["float32(float32)"], target="cuda")
        def same(x):
            return x

        @njit
        def on_cpu(x):
            return x
    """
    manifest = """
        version: 1
        cuda: {arch: [sm_90]}
        functions: [{function: "m:kernel"}, {function: "m:same"}, {function: "m:on_cpu", signatures: ["(i8,)"]}]
    """
    project.write({"m.py": module, "manifest.yaml": manifest}).write({"site/sitecustomize.py": hide}, prelude="")
    env = NO_GPU | {"PYTHONPATH": f"{project.environment()['PYTHONPATH']}:{project.folder / 'site'}"}
    report = json.loads(project.jitwarm("warm", "manifest.yaml", "-j", 1, "--json", env=env, status=1).stdout)
    assert [each["function"] for each in report["compiled"]] == ["m:on_cpu"]
    assert ["jitwarm[cuda]" in each["reason"] for each in report["failed"]] == [True, True]
    project.jitwarm("warm", "manifest.yaml", "-j", 1, "--target", "cpu", env=env)


def test_signatures_that_cannot_work_fail_in_a_few_lines(project):
    module = """
        from numba import cuda, types
        from numba.experimental import jitclass, structref

        @structref.register
        class BodyType(types.StructRef):
            pass

        class Body(structref.StructRefProxy):
            pass

        structref.define_proxy(Body, BodyType, ["mass", "place", "trail"])

        @jitclass([("x", types.float32), ("steps", types.int32)])
        class Walker:
            def __init__(self):
                self.x = self.steps = 0

        @cuda.jit
        def takes(out, thing, scale=1):
            pass

        @cuda.jit
        def allocates(out):
            scratch = np.zeros(4)
            out[0] = scratch[0]

        @cuda.jit
        def returns(out):
            return out[0]
    """
    manifest = """
        version: 1
        functions:
          - function: m:takes
            signatures:
              - (f4[::1], ref(m:BodyType, mass=float64, place=UniTuple(float32, 3), trail=float64[::1]), i8)
              - (f4[::1], ref(m:Walker), i8)
              - (f4[::1], reflected list(float64), i8)
              - (f4[::1], f4)
          - {function: "m:allocates", signatures: ["(f4[::1],)"]}
          - {function: "m:returns", signatures: ["(f4[::1],)"]}
    """
    project.write({"m.py": module, "manifest.yaml": manifest})
    done = project.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_90", "-j", 1, "--json", env=NO_GPU, status=1)
    struct, instance, reflected, default, allocates, returns = reasons = [
        each["reason"] for each in json.loads(done.stdout)["failed"]
    ]
    assert all(len(reason.splitlines()) <= 3 for reason in reasons)
    assert struct.startswith("thing: a StructRef")
    assert "np.dtype([('mass', 'float64'), ('place', 'float32', (3,))], align=True), and trail as an argument" in struct
    assert instance.startswith("thing: a jitclass") and "[('x', 'float32'), ('steps', 'int32')]" in instance
    assert reflected.startswith("thing: a Python list") and "np.array(thing)" in reflected
    assert default.startswith("scale: a launch must pass every parameter")
    assert "m.py:25: scratch = np.zeros(4)" in allocates and "cuda.local.array" in allocates
    assert "returns float32" in returns and "m.py:30: return out[0]" in returns


def test_an_architecture_that_the_toolkit_lacks_is_named(warmed):
    done = warmed.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_35", "-j", 1, env=NO_GPU, status=1)
    assert "cannot build for sm_35; it knows sm_" in done.stderr and "on_cpu" not in done.stderr


@pytest.mark.slow
def test_a_recorded_gpu_run_warms_with_no_gpu(project, driver):
    script = """
        from numba import cuda, vectorize
        import gpu_probe, lib

        @vectorize(["float32(float32, float32)"], target="cuda")
        def add(x, y):
            return x + y

        if __name__ == "__main__":
            a = np.zeros(4, np.float32)
            lib.fill[1, 1](a)
            lib.fill.forall(4)(np.zeros(4))
            lib.make(3)[1, 1](a)
            add(a, np.float32(1))
            print(gpu_probe.work.passes)
    """
    lib = """
        from numba import cuda

        @cuda.jit
        def fill(a):
            a[0] = 1

        def make(value):
            @cuda.jit(fastmath=True)
            def made(a):
                a[0] = value
            return made
    """
    project.write({"app.py": script, "lib.py": lib})
    recorded = project.jitwarm("record", "-o", "manifest.yaml", "app.py", env=driver.env() | {"JITWARM_STORE": "off"})
    assert int(recorded.stdout) and "may still compile" not in recorded.stderr
    project.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_90", "-j", 1, env=NO_GPU)
    assert project.jitwarm(*STRICTLY, "app.py", env=driver.env()).stdout == "0\n"


@pytest.mark.parametrize(
    ("name", "result"), [("distances", "mean Wasserstein distance: 0.8518"), ("photons", "transmitted: 0.3734")]
)
@pytest.mark.slow
def test_an_example_serves_every_machine_with_one_manifest(project, driver, name, result):
    shutil.copytree(EXAMPLES / name, project.folder, dirs_exist_ok=True)
    done = project.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_90", "-j", 1, env=NO_GPU)
    assert "0 skipped, 0 failed" in done.stdout and "cannot be stored" not in done.stderr
    on_cpu = project.jitwarm(*STRICTLY, "app.py", env=NO_GPU).stdout.splitlines()
    assert on_cpu[0] == "target: cpu" and result in on_cpu
    for env in ({}, {"NUMBA_DISABLE_JIT": 1}):
        simulated = project.jitwarm(*STRICTLY, "app.py", env=env | {"NUMBA_ENABLE_CUDASIM": 1}).stdout.splitlines()
        assert simulated == ["target: cuda", *on_cpu[1:]]
    done = project.jitwarm("warm", "manifest.yaml", "--cuda-arch", "sm_90", "-j", 1, env={"NUMBA_ENABLE_CUDASIM": 1})
    assert "kernels are simulated" in done.stdout
    assert project.jitwarm(*STRICTLY, "app.py", env=driver.env()).stdout.startswith("target: cuda")
    assert set(driver.calls("load")) == {90}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["distances", "photons"])
def test_an_example_gives_the_same_result_on_a_gpu(project, name):
    arch = real_architecture()
    shutil.copytree(EXAMPLES / name, project.folder, dirs_exist_ok=True)
    project.jitwarm("warm", "manifest.yaml", "--cuda-arch", arch, env=NO_GPU)
    on_cpu, on_gpu = (project.jitwarm(*STRICTLY, "app.py", target).stdout for target in ("cpu", "cuda"))
    assert on_gpu.splitlines()[1:] == on_cpu.splitlines()[1:]
