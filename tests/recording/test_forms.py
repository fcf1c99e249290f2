"""Programs whose functions no name reaches go through record, an empty store, warm and a strict run."""

import json
import shutil

import pytest
import yaml

FILES = {
    "units.py": """
        from numba.extending import models, register_model, typeof_impl, unbox, NativeValue
        class Unit:
            def __init__(self, name): self.name = name
        class UnitType(numba.types.Type):
            def __init__(self, name): super().__init__(f"Unit({name})")
        typeof_impl.register(Unit)(lambda value, context: UnitType(value.name))
        register_model(UnitType)(models.OpaqueModel)
        unbox(UnitType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))
        @njit
        def measure(unit, x): return x + 1
    """,
    "tuned.py": """
        import os
        GAIN = int(os.environ.get("GAIN", 1))
        @njit("int64(int64)")
        def gained(x): return x * GAIN
        @njit("int64(int64)")
        def plain(x): return x
    """,
    "web.py": """
        def post():
            with open("posted", "a") as file: file.write("once ")
            return 3
    """,
    "app.py": """
        import os, units, web
        os.environ["GAIN"] = "4"
        import tuned
        ANSWER = web.post()
        @njit
        def answered(x): return x + ANSWER
        def shifted(x): ...
        @numba.extending.overload(shifted)
        def _(x):
            k = ANSWER
            return lambda x: x + k
        @njit
        def overloaded(x): return shifted(x)
        print([units.measure(units.Unit(name), 1) for name in "msg"], tuned.gained(2), answered(1), overloaded(2))
    """,
}


def test_what_no_name_reaches_is_captured(project):
    recorded = project.write(FILES).jitwarm("record", "--require-all", "-o", "m.yaml", "app.py")
    assert "recorded 6 signatures and 1 import;" in recorded.stderr
    manifest = yaml.safe_load(project.read("m.yaml"))
    assert manifest["at_import"] == {"tuned": ["tuned:plain (int64,)"]}
    assert [entry["function"] for entry in manifest["functions"] if "capture" in entry] == [
        *("__main__:answered", "__main__:overloaded", "tuned:gained"),
        *["units:measure"] * 3,
    ]
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml", "-j", 1).stderr == ""
    assert project.read("posted") == "once "
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "app.py")
    assert (done.stdout, done.stderr, done.passes) == ("[2, 2, 2] 8 4 5\n", "", 0)


@pytest.mark.slow
def test_an_import_that_no_longer_compiles_fails_the_check_until_it_is_pruned(project):
    project.write({"app.py": "import lib", "lib.py": """
        import os
        if os.environ.get("FAST"): f = njit("int64(int64)")(lambda x: x)
    """})  # fmt: skip
    project.jitwarm("record", "-o", "m.yaml", "app.py", env={"FAST": 1})
    project.jitwarm("check", "--stored", "m.yaml", env={"FAST": 1})
    (failed,) = json.loads(project.jitwarm("check", "--stored", "--json", "m.yaml", status=1).stdout)["failed"]
    assert "no longer compiles or loads lib:<lambda> (int64,)" in failed["reason"]
    assert "dropped lib:<lambda>" in project.jitwarm("record", "--prune", "-o", "m.yaml", "app.py").stderr
    assert "at_import" not in project.read("m.yaml")


def test_a_variable_that_a_recorded_block_sets_does_not_reach_the_check(project):
    project.write({"tuned.py": FILES["tuned.py"]}).script("""
        import os, jitwarm
        with jitwarm.record("m.yaml") as recording:
            os.environ["GAIN"] = "4"
            import tuned
        assert [entry.function for entry in recording.entries if entry.capture] == ["tuned:gained"]
    """)


@pytest.mark.slow
def test_captures_are_recognised_mended_and_pruned(project):
    generate = "def generate(k): return njit(eval(f'lambda x: x + {k}'))\n"
    project.write({"lib.py": generate, "app.py": "import lib; lib.generate(1)(1); lib.generate(2)(1)"})
    project.jitwarm("record", "-o", "m.yaml", "app.py")
    good, damaged = sorted((project.folder / "m.captured").iterdir())
    text = project.read("m.yaml").replace(good.name, "renamed.capture")
    good, content = good.rename(good.with_name("renamed.capture")), damaged.read_bytes()
    damaged.write_bytes(content[:-30] + bytes([content[-30] ^ 1]) + content[-29:])
    (project.folder / "m.captured/old.capture").write_bytes(good.read_bytes().replace(b'"python": "3', b'"python": "2'))
    gone = "  - {function: 'lib:gone'}\n  - {function: 'lib:old', capture: old.capture}\n"
    kept = "  - {function: 'needy:f'}\n  - {function: 'other:f', signatures: '(int8,)'}\n"
    project.write({"m.yaml": text + gone + kept, "needy.py": "import absent", "other.py": "f = njit(lambda x: x)"})
    written = good.stat().st_mtime_ns
    said = project.jitwarm("record", "--prune", "-o", "m.yaml", "app.py").stderr
    assert "dropped lib:gone" in said and "dropped lib:old" in said and "needy:f stays listed, but fails" in said
    assert said.count("dropped") == 2 and project.read("m.yaml") == text + kept
    assert set((project.folder / "m.captured").iterdir()) == {good, damaged} and good.stat().st_mtime_ns == written
    assert damaged.read_bytes().partition(b"\n")[2] == content.partition(b"\n")[2]


@pytest.mark.slow
def test_what_holds_an_address_is_captured(project):
    project.write({"app.py": """
        import ctypes, ctypes.util, time
        from llvmlite import ir
        @numba.extending.intrinsic
        def call(context, address):
            def emit(context, builder, signature, args):
                return builder.call(builder.inttoptr(args[0], ir.FunctionType(ir.DoubleType(), []).as_pointer()), [])
            return numba.float64(numba.int64), emit
        def make():
            floor = ctypes.CDLL(ctypes.util.find_library("m")).floor
            floor.argtypes, floor.restype = [ctypes.c_double], ctypes.c_double
            table = np.arange(400_000.0)[::2]
            @njit
            def timed(x):
                with numba.objmode(now="float64"):
                    now = time.time()
                return floor(x) + table[3] + (now > 0)
            return timed
        def calling(address): return njit(lambda: call(address))
        @numba.cfunc("float64()")
        def seven(): return 7.0
        STEP = 2
        @numba.jit(forceobj=True)
        def lifting(a):
            label, total = object(), 0.0
            for i in range(a.size):
                total += a[i] * STEP
            return total
        print(make()(2.5), calling(seven.address)(), lifting(np.arange(3.0)))
    """})  # fmt: skip
    project.jitwarm("record", "--require-all", "-o", "m.yaml", "app.py")
    assert "closure" not in project.read("m.yaml")
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml", "-j", 1).stderr == ""
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "app.py")
    assert (done.stdout, done.stderr, done.passes) == ("9.0 7.0 6.0\n", "", 0)


@pytest.mark.slow
def test_jitclasses_that_no_name_reaches_are_captured(project):
    project.write({"app.py": """
        from numba.experimental import jitclass
        @jitclass([("n", numba.int64)])
        class Named:
            def __init__(self): self.n = START
        @njit
        def peek(box): return box.n
        def main(k):
            global START
            START = 5
            @jitclass([("n", numba.int64)])
            class Local:
                def __init__(self, n): self.n = n
                def scaled(self): return self.n * k
            print(Local(2).scaled(), peek(Local(1)), peek(Named()))
        main(3)
    """})  # fmt: skip
    project.jitwarm("record", "--require-all", "-o", "m.yaml", "app.py")
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml", "-j", 1).stderr == ""
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "app.py")
    assert (done.stdout, done.stderr, done.passes) == ("6 1 5\n", "", 0)
