"""The keys of CUDA entries cover all that shapes a cubin, and what is loaded leaves a process as compiling would."""

import importlib.util
import json

import pytest
from gpus import NO_GPU

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")

BUILDER = """
    import json, os, re, jitwarm
    from jitwarm.targets.gpu import devices

    jitwarm.enable() if os.environ["JITWARM_STORE"] != "off" else None
    devices.stand_in("sm_90")
    from numba import cuda
    import gpu_probe

    ARGS = (numba.int32[::1],)

    def build(kernel):
        '''What happened to a kernel, and the numbers of three digits that its PTX holds.'''
        with jitwarm.watch() as seen:
            kernel.compile(ARGS)
        [event] = seen.events
        numbers = sorted(set(re.findall(r"[ +](7\\d\\d)[;,]", kernel.inspect_asm(ARGS))))
        why = " ".join(event.reasons)
        return {"outcome": event.outcome, "why": why, "unstored": event.unstored, "numbers": numbers}
"""
WAYS_IN = """
    from builder import *
    import operator
    from numba.cuda import extending, types
    from numba.extending import register_jitable

    N = int(os.environ["N"])
    TABLE = np.array([N], np.int32)
    kernels = {}

    def kernel(**options):
        return lambda function: kernels.setdefault(function.__name__, cuda.jit(function, **options))

    def calling(name, function, **options):
        def caller(a):
            a[0] = function(a[0])
        kernels[name] = cuda.jit(caller, **options)

    calling("unchanged", cuda.jit(lambda x: x + 700, device=True))
    calling("device function", cuda.jit(lambda x: x + N, device=True))
    calling("inlined", cuda.jit(lambda x: x + N, device=True, inline="always"))
    calling("cpu function", njit(lambda x: x + N))
    calling("jitable", register_jitable(lambda x: x + N))
    calling("default", cuda.jit(lambda x, y=N: x + y, device=True))
    calling("array", cuda.jit(lambda x: x + TABLE[0], device=True))
    calling("option", cuda.jit(lambda x: x + 1, device=True), max_registers=N - 680)
    calling("option of callee", cuda.jit(lambda x: x / 3, device=True, fastmath=N % 2 == 0))
    calling("signature of callee", cuda.jit(["i4(i4)", "i1(i4)"][N % 2], device=True)(lambda x: x + 2))

    def overloaded(x): ...
    extending.overload(overloaded)(lambda x: lambda x: x + N)
    calling("overload", overloaded)

    @extending.intrinsic
    def made(context, x):
        return types.int32(x), lambda context, builder, signature, args: context.get_constant(types.int32, N)
    calling("intrinsic", made)

    @extending.overload_attribute(types.Array, "special")
    def special(a):
        return lambda a: N

    @kernel()
    def attribute(a):
        a[0] = a.special

    SOURCE = 'extern "C" __device__ int %s(int* out, int x) { *out = x + %s; return 0; }'
    for name, text in {"file.cu": SOURCE % ("f", N), "header.cu": '#include <n.h>\\n' + SOURCE % ("h", "M"),
                       "include/n.h": f"#define M {N}"}.items():
        os.makedirs("include", exist_ok=True)
        with open(name, "w") as file:
            file.write(text)
    calling("linked file", cuda.declare_device("f", "i4(i4)"), link=["file.cu"])
    calling("header", cuda.declare_device("h", "i4(i4)", link="header.cu"))
    calling("not optimised", cuda.declare_device("p", "i4(i4)", link=cuda.CUSource(SOURCE % ("p", N))), lto=False)
    calling("linked text", cuda.declare_device("t", "i4(i4)", link=cuda.CUSource(SOURCE % ("t", N))))

    print(json.dumps({name: build(each) for name, each in kernels.items()}))
"""


@pytest.fixture
def built(project):
    project.write({"builder.py": BUILDER})
    project.env = NO_GPU | {"NUMBA_CUDA_NVRTC_EXTRA_SEARCH_PATHS": "include"}
    return lambda program, **env: json.loads(project.script(program, env=env).stdout)


def test_every_way_into_a_cubin_is_in_its_key(built):
    first, same, changed = (built(WAYS_IN, N=n) for n in (711, 711, 712))
    assert {name: each["unstored"] for name, each in first.items() if each["unstored"]} == {}
    assert {name: each["outcome"] for name, each in same.items()} == dict.fromkeys(first, "load")
    assert [name for name, each in changed.items() if each["outcome"] == "load"] == ["unchanged"]
    assert same["device function"]["numbers"] == ["711"]
    assert not [name for name, each in changed.items() if "711" in each["numbers"]]
    assert "global N was 711, is 712" in changed["attribute"]["why"]


@pytest.mark.slow
def test_loaded_device_functions_serve_new_kernels_as_compiled_ones_would(built):
    program = """
        from builder import *
        N = 711

        @cuda.jit(device=True)
        def helper(x):
            shared = cuda.shared.array(4, numba.int32)
            shared[x] = x + N
            return shared[1]

        @cuda.jit
        def first(a):
            a[0] = helper(a[0])

        @cuda.jit
        def second(a):
            shared = cuda.shared.array(8, numba.int32)
            shared[a[0]] = helper(a[1])
            a[0] = shared[2] + N

        found = [build(first)]
        if "MORE" in os.environ:
            N = 712  # too late for the helper
            found.append(build(second))
        print(json.dumps(found))
    """
    built(program)
    first, second = built(program, MORE=1)
    assert (first["outcome"], second["outcome"]) == ("load", "compile")
    assert second["numbers"] == built(program, MORE=1, JITWARM_STORE="off")[1]["numbers"] == ["711", "712"]
    assert built(program.replace("N = 711", "N = 712"), MORE=1)[1]["numbers"] == ["712"]


def test_extension_code_keeps_its_first_reading_after_a_load(built):
    program = """
        from builder import *
        from numba.cuda import extending
        A, B, C = 711, 721, 731

        def overloaded(x): ...
        @extending.overload(overloaded)
        def _(x):
            a = A
            return lambda x: x ^ a

        jitable = numba.extending.register_jitable(lambda x: x ^ B)

        @extending.intrinsic
        def constant(typing):
            c = C
            return numba.int32(), lambda context, *_: context.get_constant(numba.int32, c)

        def first(a): a[0] = overloaded(a[0]); a[1] = jitable(a[1]); a[2] = constant()
        def second(a): a[3] = overloaded(a[0]); a[4] = jitable(a[1]); a[5] = constant()

        found = [build(cuda.jit(first))]
        if "MORE" in os.environ:
            A, B, C = 712, 722, 732
            found.append(build(cuda.jit(second)))
        print(json.dumps(found))
    """
    built(program)
    first, second = built(program, MORE=1)
    assert (first["outcome"], second["outcome"]) == ("load", "compile")
    assert second["numbers"] == built(program, MORE=1, JITWARM_STORE="off")[1]["numbers"] == ["711", "721", "731"]


def test_what_no_key_can_cover_is_not_stored_and_says_why(built):
    program = """
        from builder import *
        from numba.cuda import extending, launchconfig

        class OnDevice:
            __cuda_array_interface__ = {"shape": (4,), "typestr": "<i4", "data": (4096, False), "version": 3}

        ON_DEVICE, STRIDED = OnDevice(), np.arange(8)[::2]

        def threads(): ...

        @extending.overload(threads)
        def _():
            count = 1 if launchconfig.current_launch_config() is None else 2
            return lambda: count

        @cuda.jit
        def address(a):
            a[0] = ON_DEVICE[0]

        @cuda.jit
        def strided(a):
            a[0] = STRIDED[1]

        @cuda.jit
        def configured(a):
            a[0] = threads()

        print(json.dumps([build(each)["unstored"] for each in (address, strided, configured)]))
    """
    address, strided, configured = built(program)
    assert "device array" in address and "strided" in strided and "launch configuration" in configured


DEBUGGED = """
    from builder import *

    def kernel(a):
        if a[0]:
            raise ValueError("not zero")

    copies = cuda.jit(kernel), cuda.jit(kernel, debug=True, opt=False)
    found = [build(each) for each in copies]
    cubins = [each.overloads[ARGS].library.get_cubin().code for each in copies]
    assert [b".debug_info" in each for each in cubins] == [False, True]
    [(error, arguments, (_, file, line))] = copies[1].overloads[ARGS].call_helper.exceptions.values()
    assert error is ValueError and "raise" in open(file).readlines()[line - 1]
    print(json.dumps(found))
"""


@pytest.mark.slow
def test_debug_and_plain_builds_are_different_entries_and_only_one_minds_its_lines(built):
    outcomes = [[each["outcome"] for each in built(text)] for text in (DEBUGGED, DEBUGGED, "\n    pass" + DEBUGGED)]
    assert outcomes == [["compile", "compile"], ["load", "load"], ["load", "compile"]]


@pytest.mark.slow
def test_another_toolkit_or_setting_is_a_miss(built, project):
    program = """
        import ctypes, os
        if "NVVM" in os.environ:
            ctypes.CDLL(os.path.abspath("libnvvm.so.4"))
        from builder import *
        import shutil
        from cuda import pathfinder

        @cuda.jit
        def kernel(a):
            a[0] = 1

        print(json.dumps(build(kernel)))
        if not os.path.exists("libnvvm.so.4"):
            with open(shutil.copy(pathfinder.load_nvidia_dynamic_lib("nvvm").abs_path, "libnvvm.so.4"), "ab") as file:
                file.write(b"patched")
    """
    assert [built(program)["outcome"] for _ in range(2)] == ["compile", "load"]
    assert "NVVM build" in built(program, NVVM=1)["why"]
    assert "setting CUDA_ENABLE_NRT False, now True" in built(program, NUMBA_CUDA_ENABLE_NRT=1)["why"]


def test_a_cpu_entry_does_not_depend_on_whether_cuda_is_imported(project):
    program = """
        import os, jitwarm
        jitwarm.enable()
        if "CUDA" in os.environ:
            from numba import cuda
            cuda.descriptor.cuda_target.target_context.refresh()
        print(probe.compiles(njit(lambda a: a.sum()), np.ones(2)))
    """
    assert [project.script(program, env=NO_GPU | env).stdout for env in ({}, {"CUDA": 1})] == ["True\n", "False\n"]
