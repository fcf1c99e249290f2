"""GPU hosts as they really are, for both CUDA packages: several kinds of card, shared cards, and edited files."""

import json

import pytest
from conftest import PRELUDE, Project
from gpus import NO_GPU, PACKAGES, Driver, real_architecture

HEAD = """
    import importlib, os
    PACKAGE = os.environ["PACKAGE"]
    cuda = importlib.import_module(f"{PACKAGE}.cuda")
    ADD = 'extern "C" __device__ int %s(int* out, int x) { *out = x + %s; return 0; }'
"""
KERNELS = (
    HEAD
    + """
    import glob, time
    if "MEETING" in os.environ:  # it ends only if the builds for both architectures are running
        open(f"met-{cuda.get_current_device().compute_capability.major}", "w").close()
        deadline = time.time() + 60
        while len(glob.glob("met-*")) < 2:
            assert time.time() < deadline
            time.sleep(0.05)

    extending = importlib.import_module("numba.cuda.extending" if PACKAGE == "numba" else f"{PACKAGE}.extending")
    registry = {} if PACKAGE == "numba" else {"typing_registry": extending.typing_registry}
    calls = []

    def source(name, added=1):
        callbacks = {f"{kind}_callback": lambda module, kind=kind: calls.append(f"{kind} {name}")
                     for kind in ("setup", "teardown")}
        return cuda.CUSource(ADD % (name, added), name=f"{name}.cu", **callbacks)

    @cuda.jit(device=True)
    def step(x):
        return x + 1

    @cuda.jit
    def plain(a):
        a[0] = step(a[0])

    def minor(): ...

    @extending.overload(minor, **registry)
    def _():
        found = cuda.get_current_device().compute_capability[1]
        return lambda: found

    @cuda.jit
    def asks(a):
        a[0] = minor()

    tests = cuda.declare_device("tests", "int32(int32)", link=cuda.CUSource(ADD % ("tests", "__CUDA_ARCH__")))

    @cuda.jit
    def sees(a):
        a[0] = tests(a[0])

    z = cuda.declare_device("z", "int32(int32)", link=[source("z"), source("b")])
    c = cuda.declare_device("c", "int32(int32)", link=source("c"))

    @cuda.jit(link=[source(name) for name in os.environ.get("ORDER", "ya")])
    def ordered(a):
        a[0] = c(z(z(a[0])))
"""
)
NAMES = "plain", "asks", "sees", "ordered"
STRICTLY = "run", "--manifest", "manifest.yaml", "--strict", "--no-compile"
LAUNCHING = "import jitwarm, pytest, kernels as k, gpu_probe; from kernels import cuda; a = np.zeros(1, np.int32)\n"


def manifest(*names):
    entries = [{"function": f"kernels:{name}", "signatures": ["(int32[::1],)"]} for name in names]
    return json.dumps({"version": 1, "functions": entries})


def warm(project, *arguments, env, status=0):
    done = project.jitwarm("warm", "manifest.yaml", "--json", *arguments, env=env, status=status)
    return json.loads(done.stdout)


def listed(results):
    return sorted((each["function"].partition(":")[2], each["machine"]) for each in results)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module", params=PACKAGES)
def package(request):
    return request.param


@pytest.fixture
def host(project, package):
    project.env = {"PACKAGE": package}
    return project


@pytest.fixture(scope="module")
def warmed(tmp_path_factory, package):
    project = Project(tmp_path_factory.mktemp("warmed"))
    project.env = {"PACKAGE": package}
    project.write({"kernels.py": KERNELS, "manifest.yaml": manifest(*NAMES), "plain.yaml": manifest("plain")})
    project.report = warm(project, "--cuda-arch", "sm_80,sm_90a,sm_90", "-j", 2, env=NO_GPU | {"MEETING": 1})
    return project


def launch(project, program, *command, **options):
    return project.write({"main.py": program}, PRELUDE + LAUNCHING).jitwarm(*command, "main.py", **options)


def test_architectures_are_built_side_by_side(warmed):
    assert listed(warmed.report["compiled"]) == sorted((name, arch) for name in NAMES for arch in ("sm_80", "sm_90"))
    assert not warmed.report["skipped"] and not [each for each in warmed.report["compiled"] if each["unstored"]]


def test_each_card_of_a_mixed_host_gets_its_own_cubin(warmed, driver, package):
    program = """
        cuda.select_device(1)
        k.plain[1, 1](a), k.sees[1, 1](a)
        with cuda.gpus[0]:
            assert not jitwarm.will_compile(k.plain, a)
            k.ordered[1, 1](a)
            if k.PACKAGE == "numba":  # the other package keeps a kernel with the card that first launched it
                k.plain[1, 1](a), k.plain.forall(1)(a), k.sees[1, 1](a)
        with cuda.gpus[1]:
            k.plain[1, 1](a)
        assert (gpu_probe.work.passes, gpu_probe.work.links) == (0, 0)
        assert "has also compiled for another" in str(jitwarm.explain(k.asks, a))
    """
    launch(warmed, program, *STRICTLY, env=driver.env("8.0,9.0"))
    assert driver.calls("launch") == [90, 90, *[80] * (4 if package == "numba" else 1), 90]


def test_a_second_card_with_no_stored_cubin_is_a_compile(warmed, driver, package):
    if package != "numba":
        pytest.skip("it keeps a kernel with the card that first launched it")
    program = """
        k.plain[1, 1](a)
        with cuda.gpus[1]:
            assert "built for another device" in str(jitwarm.explain(k.plain, a)) and jitwarm.will_compile(k.plain, a)
            with pytest.raises(jitwarm.UnplannedCompileError, match="this one is sm_75"), jitwarm.strict():
                k.plain[1, 1](a)
            with jitwarm.watch() as seen:
                k.plain[1, 1](a), k.plain[1, 1](a)
            assert len(seen.compiles) == gpu_probe.work.links == 1 and not jitwarm.will_compile(k.plain, a)
        k.step.py_func.__code__ = (lambda x: x + 2).__code__
        with cuda.gpus[2]:
            assert jitwarm.will_compile(k.plain, a)
    """
    launch(warmed, program, "run", "--manifest", "plain.yaml", env=driver.env("8.0,7.5,9.0"))
    assert driver.calls("launch") == [80, 75, 75]


def test_a_kernel_compiled_ahead_keeps_neither_its_card_nor_its_reading_of_a_file(host, driver):
    module = """
    STRIDED = np.arange(4, dtype=np.int32)[::2]  # so that no store can take it
    add = cuda.declare_device("add", "int32(int32)", link="add.cu")

    @cuda.jit
    def held(a):
        a[0] = add(a[0]) + STRIDED[0]
    """
    program = """
        import pathlib
        pathlib.Path("add.cu").write_text(k.ADD % ("add", 0x711711))
        cuda.select_device(0)
        assert jitwarm.warm("manifest.yaml", strict=True, jobs=1).unstored and not jitwarm.will_compile(k.held, a)
        with cuda.gpus[1]:
            assert jitwarm.will_compile(k.held, a)
            pathlib.Path("add.cu").write_text(k.ADD % ("add", 0x722722))
            assert gpu_probe.compiles(k.held[1, 1], a)
            [result] = k.held.overloads.values()
            cubin = result.library.get_cubin().code if k.PACKAGE == "numba" else result.metadata["cubin"]
        assert (0x722722).to_bytes(4, "little") in cubin
    """
    host.write({"kernels.py": HEAD + module, "manifest.yaml": manifest("held")})
    launch(host, program, "run", env=driver.env("8.0,9.0"))
    assert driver.calls("launch") == [90]


def test_older_code_serves_only_where_nothing_can_tell(warmed, driver):
    program = f"""
        import json
        found = {{}}
        for number in range(3):
            with cuda.gpus[number]:
                found[number] = [jitwarm.explain(getattr(k, name), a) for name in {NAMES}]
        for later in (0, 1):
            assert [each.outcome for each in found[later]] == ["load", "compile", "compile", "load"], found[later]
        assert "kernels:_ asks for the compute capability" in str(found[0][1])
        assert "<unnamed-cu> can differ with the architecture" in str(found[0][2])
        assert [each.outcome for each in found[2]] == ["compile"] * 4
    """
    launch(warmed, program, "run", env=driver.env("8.6,8.9,8.7"))


@pytest.mark.slow
def test_a_kernel_serves_any_cpu_of_its_hosts_architecture_and_no_other(warmed, driver):
    program = """
        import importlib.machinery, platform, sys
        suffixes = importlib.machinery.EXTENSION_SUFFIXES  # they are how Python's build names its platform
        suffixes[0] = suffixes[0].replace(platform.machine(), sys.argv[1] or platform.machine())
        jitwarm.enable()
        print(jitwarm.explain(k.plain, a).outcome)
    """
    warmed.write({"main.py": program}, PRELUDE + LAUNCHING)
    env = driver.env() | {"NUMBA_CPU_NAME": "generic"}
    assert [warmed.python("main.py", host, env=env).stdout for host in ("", "riscv64")] == ["load\n", "compile\n"]


@pytest.mark.slow
def test_a_load_calls_back_in_the_order_of_a_compile(warmed, driver):
    program = """
        import gc, sys
        if sys.argv[1:] == ["stored"]:
            jitwarm.enable()
        k.ordered[1, 1](a)
        print(gpu_probe.work.passes > 0)
        cuda.current_context().reset()
        k.ordered.overloads.clear(), gc.collect()
        print(k.calls)
    """
    warmed.write({"main.py": program}, PRELUDE + LAUNCHING)
    plain, stored = (warmed.python("main.py", how, env=driver.env()).stdout.splitlines() for how in ("", "stored"))
    assert (plain[0], stored[0]) == ("True", "False") and stored[1] == plain[1]
    assert plain[1].index("setup z") < plain[1].index("setup b") and plain[1].index("setup y") < plain[1].index(
        "setup a"
    )


@pytest.mark.gpu
def test_every_real_card_gives_the_results_of_plain_numba(host):
    real_architecture()
    program = f"""
        import sys
        cuda.select_device(int(sys.argv[1]))
        for name in {NAMES}:
            getattr(k, name)[1, 1](a)
            print(name, a[0])
        print(k.calls)
        print(len(cuda.gpus), gpu_probe.work.passes > 0, sep="\\n")
    """
    host.write({"kernels.py": KERNELS, "manifest.yaml": manifest(*NAMES)}).write(
        {"main.py": program}, PRELUDE + LAUNCHING
    )
    warm(host, "-j", 2, env={})
    first = host.python("main.py", 0).stdout.splitlines()
    for card in range(int(first[-2])):
        *plain, compiled = host.python("main.py", card).stdout.splitlines() if card else first
        assert host.jitwarm(*STRICTLY, "main.py", card).stdout.splitlines() == [*plain, "False"]
        assert (plain[0], compiled) == ("plain 1", "True")


@pytest.mark.slow
def test_a_key_has_the_bytes_that_the_linker_would_take(host, driver):
    program = (
        HEAD
        + """
    import json, sys, jitwarm, gpu_probe
    from cuda.core import Program, ProgramOptions
    jitwarm.enable()
    a = np.zeros(1, np.int32)

    def write(number):
        ptx = Program(ADD % ("add", number), "c++", ProgramOptions(arch="sm_90", relocatable_device_code=True))
        ptx = ptx.compile("ptx").code.rstrip(b"\\0")
        for name, data in {"add.cu": (ADD % ("add", number)).encode(), "add.ptx": ptx, "named.ptx": ptx}.items():
            with open(name, "wb") as file:
                file.write(data)

    def kernels():
        add = cuda.declare_device("add", "int32(int32)")
        def kernel(a):
            a[0] = add(a[0])
        return [cuda.jit(kernel, link=[link]) for link in ("add.cu", "add.ptx", cuda.PTXSource("named.ptx"))]

    def launched(kernel):
        '''Whether it was loaded, and the number in its machine code.'''
        compiled = gpu_probe.compiles(kernel[1, 1], a)
        [result] = kernel.overloads.values()
        cubin = result.library.get_cubin().code if PACKAGE == "numba" else result.metadata["cubin"]
        [number] = [each for each in (0x711711, 0x722722, 0x733733) if each.to_bytes(4, "little") in cubin]
        return f"{'compile' if compiled else 'load'} {number >> 12:x}"

    for step in sys.argv[1:]:
        write(f"0x{step[:3] * 2}")
        print(*([jitwarm.explain(each, a).outcome for each in kernels()] if "?" in step else map(launched, kernels())))
    """
    )
    host.write({"main.py": program})
    # The package reads a path once in a process. It reads a file that a PTXSource names at every link.
    assert host.python("main.py", "711", "722", env=driver.env()).stdout.splitlines() == [
        "compile 711 compile 711 compile 711",
        "load 711 load 711 compile 722",
    ]
    # A prediction keeps no reading, and a load keeps it as a compile would.
    assert host.python("main.py", "722?", "711", "722", env=driver.env()).stdout.splitlines() == [
        "compile compile load",
        "load 711 load 711 load 711",
        "load 711 load 711 load 722",
    ]


@pytest.mark.slow
def test_a_loaded_kernel_that_syncs_its_grid_is_launched_cooperatively(host, driver):
    module = """
    @cuda.jit
    def syncs(a):
        a[0] = 1
        cuda.cg.this_grid().sync()
    """
    program = """
        k.syncs[1, 32](a)
        [kernel] = k.syncs.overloads.values()
        most = kernel.max_cooperative_grid_blocks(256)
        k.syncs[most, 256](a)
        with pytest.raises(Exception, match=r"exceeds the limit \\(24\\)|COOPERATIVE_LAUNCH_TOO_LARGE"):
            k.syncs[most + 1, 256](a)
        print(most, gpu_probe.work.passes > 0)
    """
    host.write({"kernels.py": HEAD + module})
    for is_compiled in (True, False):
        assert launch(host, program, "run", env=driver.env()).stdout == f"24 {is_compiled}\n"
        assert driver.calls("cooperative") == [1, 24]


SMALL = (
    HEAD
    + """
    if "ALLOCATE" in os.environ:
        TABLE = cuda.to_device(np.arange(3))
        assert TABLE.copy_to_host().tolist() == [0, 1, 2]

    if cuda.is_available():
        cuda.select_device(0)
        assert cuda.get_current_device().compute_capability.major > 7

    @cuda.jit("void(int32[::1])")
    def eager(a):
        a[0] = 1

    @cuda.jit
    def lazy(a):
        a[0] = 2
"""
)


@pytest.mark.slow
def test_building_for_the_cards_that_are_present_opens_no_context(host, driver):
    host.write({"kernels.py": SMALL, "manifest.yaml": manifest("eager", "lazy")})
    report = warm(host, "-j", 2, env=driver.env("9.0,8.9,9.0") | {"DRIVER_EXCLUSIVE": 1})
    assert listed(report["compiled"]) == [("eager", ""), ("eager", "sm_89"), ("lazy", ""), ("lazy", "sm_89")]
    assert driver.calls("context") == driver.calls("load") == []


@pytest.mark.slow
def test_a_module_that_uses_the_card_as_it_is_imported_gets_it(host, driver):
    host.write({"kernels.py": SMALL, "manifest.yaml": manifest("lazy")})
    report = warm(host, "-j", 1, env=driver.env("9.0,8.9") | {"ALLOCATE": 1})
    assert ("lazy", "") in listed(report["compiled"]) and set(driver.calls("context")) == {0}
    assert "only builds for sm_89" in report["skipped"][0]["reason"]


def test_with_the_cards_hidden_as_slurm_hides_them_kernels_are_skipped(host, driver):
    host.write({"kernels.py": SMALL, "manifest.yaml": manifest("lazy")})
    env = driver.env() | {"CUDA_VISIBLE_DEVICES": "NoDevFiles"}
    [skipped] = warm(host, "-j", 1, env=env)["skipped"]
    assert "no GPU" in skipped["reason"]
    host.script("import jitwarm; assert 'no GPU' in jitwarm.warm('manifest.yaml').skipped[0].reason", env=env)


BROKEN = (
    HEAD
    + """
    import sys, pytest, jitwarm, gpu_probe
    a, how = np.zeros(1), sys.argv[1]
    root = "numba.cuda" if PACKAGE == "numba" else f"{PACKAGE}.numba_cuda"
    kernel, on_cpu = cuda.jit(lambda a: None), njit(lambda: 1)
    if how == "old":  # the package itself is whole, and jitwarm cannot import a name that a later version has
        del importlib.import_module(f"{root}.cudadrv.error").CudaSupportError
    assert jitwarm.will_compile(on_cpu)
    jitwarm.enable()
    if how == "hook":
        from jitwarm.targets.gpu.cuda import compiling
        compiling.note_callee = None
        step = cuda.jit(lambda: 1, device=True)
        kernel = cuda.jit(lambda a: (step(), None)[1])
    with jitwarm.strict():
        pass
    with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict():
        kernel[1, 1](a)
    assert gpu_probe.compiles(kernel[1, 1], a) and gpu_probe.compiles(cuda.jit(kernel.py_func)[1, 1], a)
    assert probe.compiles(on_cpu) and not probe.compiles(njit(on_cpu.py_func))
    """
)


@pytest.mark.parametrize(("how", "warning"), [("old", "unsupported-numba"), ("hook", "store-fault")])
def test_a_package_that_cannot_be_served_costs_only_its_own_target(host, driver, package, how, warning):
    if how == "hook" and package != "numba":
        pytest.skip("the fault is in a hook on numba-cuda")
    done = host.write({"main.py": BROKEN}).python("main.py", how, env=driver.env() | {"JITWARM_DEBUG": None})
    warnings = [line for line in done.stderr.splitlines() if not line.startswith(("refused: ", "  "))]
    assert len(warnings) == 1 and f"[{warning}]" in warnings[0], done.stderr
    assert len(driver.calls("launch")) == 2
