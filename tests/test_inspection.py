"""`jitwarm inspect`, for the CPU and for CUDA."""

import importlib.util
import json
import shutil
import subprocess

import llvmlite.binding as llvm
import pytest
from gpus import NO_GPU

needs_cuda = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")

CPU = """
    print("imported")

    @njit(cache=True)
    def mean(values, scale=2):
        total = 0.0
        for value in values:
            total += value
        return scale * total / len(values)

    @numba.vectorize
    def half(x):
        return x / 2

    @numba.experimental.jitclass([("level", numba.float64)])
    class Tank:
        def __init__(self):
            self.level = 0

        def fill(self, amount):
            self.level += amount

    def make(step):
        return njit(lambda x: x + step)
"""
GPU = """
    from numba import cuda

    @cuda.jit(device=True, debug=True, opt=False)
    def square(x):
        product = x * x
        return product

    @cuda.jit("void(float32[::1])")
    def squares(values):
        index = cuda.grid(1)
        values[index] = square(values[index])

    @numba.vectorize(["float32(float32)"], target="cuda")
    def cube(side):
        return side**3
"""
MEAN = "m:mean", "(float64[::1],)"
SQUARES = "g:squares", "(float32[::1],)", "--cuda-arch", "sm_90"


@pytest.fixture
def inspect(project):
    project.write({"m.py": CPU, "g.py": GPU})
    project.env = dict(NO_GPU)
    return lambda *arguments, **options: project.jitwarm("inspect", *arguments, **options)


def tool(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return subprocess.run([name, *arguments], capture_output=True, text=True, check=True).stdout


def names(info, function):
    [found] = [each for each in info["functions"] if each["name"] == function]
    return {each["name"]: each["type"] for each in found["variables"]}


@pytest.mark.slow
def test_text_for_the_cpu_is_ready_to_use(inspect, project):
    assert "#   total = const(float, 0.0)  :: float64" in inspect(*MEAN).stdout
    module = llvm.parse_assembly(inspect(*MEAN, "--show", "llvm").stdout)
    module.verify()
    assert len([each for each in module.functions if "mean" in each.name]) == 1
    inspect("m.py:make", "(int64,)", "--args", "[12345]", "--show", "asm", "-o", "made.s")
    assert "12345" in project.read("made.s")
    assert "fmul" in json.loads(inspect("m:half", "(float64,)", "--show", "llvm", "--json").stdout)["text"]
    assert "self.level += amount" in inspect("m:Tank.fill", "(float64,)").stdout
    assert not project.store.exists()


@pytest.mark.slow
def test_dwarf_for_the_cpu_shows_python_lines_and_variables(inspect, project):
    text = inspect(*MEAN, "--show", "dwarf").stdout
    assert "function mean at m.py:" in text and "total += value" in text
    info = json.loads(inspect(*MEAN, "--show", "dwarf", "--json").stdout)
    assert names(info, "mean").items() >= {"values": "array(float64, 1d, C)", "total": "float64"}.items()
    assert {6, 7, 8, 9} <= {each["line"] for each in info["lines"]}
    for name, more in (("plain.o", []), ("debug.o", ["--debug"])):
        inspect(*MEAN, "--show", "object", "-o", name, *more)
    assert "mean" in tool("objdump", "-d", project.folder / "plain.o")
    assert ['"total"' in tool("llvm-dwarfdump", project.folder / each) for each in ("plain.o", "debug.o")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("m:mean", "(flaot64,)"), 2, "did you mean float64?"),
        ((*MEAN, "--cuda-arch", "90"), 2, "write one like sm_90"),
        ((*MEAN, "--show", "object", "--json"), 2, "save it with -o FILE"),
        (("m:maen", "(float64,)"), 1, "did you mean mean?"),
        (("m:mean", "(float64,)"), 1, "m:mean does not compile for (float64,): TypingError"),
        ((*MEAN, "--show", "ptx"), 1, "has types, llvm, asm, object, dwarf, and no ptx"),
    ],
)
def test_bad_input_gets_its_cause(inspect, arguments, status, message):
    done = inspect(*arguments, status=status)
    assert message in done.stderr and "Traceback" not in done.stderr and not done.stdout


@needs_cuda
@pytest.mark.slow
def test_text_for_cuda_is_one_module(inspect):
    module = llvm.parse_assembly(inspect(*SQUARES, "--show", "llvm").stdout)
    assert len([each for each in module.functions if "square" in each.name and not each.is_declaration]) == 2
    ptx = inspect(*SQUARES, "--show", "ptx", "--debug").stdout
    assert ptx.count(".target sm_90") == ptx.count(".entry") == 1 and ".loc" in ptx
    assert "x = arg(0, name=x)  :: float64" in inspect("g:square", "(float64,)", "--cuda-arch", "sm_80").stdout
    assert "--cuda-arch" in inspect(*SQUARES[:2], status=1).stderr


@needs_cuda
@pytest.mark.slow
def test_dwarf_for_cuda_covers_kernel_and_device_function(inspect, project):
    info = json.loads(inspect(*SQUARES, "--show", "dwarf", "--json").stdout)
    assert names(info, "squares") == {"values": "array(float32, 1d, C)", "index": "int64"}
    assert names(info, "square") == {"x": "float32", "product": "float32"}
    assert {"product = x * x", "index = cuda.grid(1)"} <= {each["source"].strip() for each in info["lines"]}
    assert "return side**3" in inspect("g:cube", "(float32,)", *SQUARES[2:], "--show", "dwarf").stdout
    inspect(*SQUARES, "--show", "object", "--debug", "-o", "k.cubin")
    assert ".text._ZN1g7squares" in tool("objdump", "-h", project.folder / "k.cubin")
    assert '"index"' in tool("llvm-dwarfdump", project.folder / "k.cubin")


def test_a_stored_debug_build_for_the_cpu_follows_its_lines(project):
    program = """
        import jitwarm
        jitwarm.enable()
        def f(x):
            return x + 1
        print([probe.compiles(njit(f, debug=debug), 1) for debug in (False, True)])
    """
    outcomes = [project.script(text).stdout.strip() for text in (program, program, "\n        pass" + program)]
    assert outcomes == ["[True, True]", "[False, False]", "[False, True]"]
