"""With the store on, a program does what it does with no cache at all, whatever is changed between two runs."""

import json
import re
from pathlib import Path

import pytest
import yaml

WAYS = yaml.safe_load((Path(__file__).parents[1] / "data" / "ways-in.yaml").read_text())

# Prints, for each module, its answer and whether it took a compiler pass.
DRIVER = """
import importlib, json, sys, warnings
warnings.simplefilter("ignore")
found = {}
for name in sys.argv[1:]:
    before = probe.passes.count
    module = importlib.import_module(name)
    try:
        answer = module.run()
    except (ArithmeticError, IndexError) as error:
        answer = error
    found[name] = repr(answer), probe.passes.count > before
print(json.dumps(found))
"""


def module(name):
    return "way_" + re.sub(r"\W", "_", name)


def answers(project, sources, *, store):
    project.write({"driver.py": DRIVER} | {f"{name}.py": text for name, text in sources.items()})
    done = (project.jitwarm if store else project.python)(*["run"] * store, "driver.py", *sources)
    warned = {line.partition(":")[0] for line in done.stderr.splitlines()}
    assert warned == {name for name in sources if store and name.endswith("_")}, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def runs(module_project):
    def sources(side):
        return {module(name): re.sub(r"@([^@|\n]+)\|([^@|\n]+)@", rf"\{side}", text) for name, text in WAYS.items()}

    first, edited = sources(1), sources(2)
    steps = {"first": (first, True), "edited": (edited, True), "again": (edited, True), "back": (first, True)}
    steps |= {"plain first": (first, False), "plain edited": (edited, False)}
    return {step: answers(module_project, texts, store=store) for step, (texts, store) in steps.items()}


@pytest.mark.xdist_group("ways-in")
@pytest.mark.parametrize("name", WAYS)
def test_a_change_is_seen_and_both_versions_are_kept(runs, name):
    answer = {step: found[module(name)][0] for step, found in runs.items()}
    assert answer["plain first"] != answer["plain edited"], "the edit must matter"
    assert answer["first"] == answer["back"] == answer["plain first"]
    assert answer["edited"] == answer["again"] == answer["plain edited"]
    assert runs["again"][module(name)][1] == runs["back"][module(name)][1] == name.endswith("!")


SHOP = {
    "rates.py": """
        import os
        GAIN = int(os.environ.get("GAIN", 5))
        @njit
        def rate(x): return 2 * x
        @njit
        def amplify(x): return GAIN * x
        @njit
        def price(x): return rate(x)
        @njit
        def untouched(x): return x
    """,
    "main.py": """
        import rates
        print([probe.compiles(f, 1) for f in (rates.price, rates.amplify, rates.untouched)])
    """,
    "manifest.yaml": """
        functions:
          - {function: "rates:price", signatures: "(int64,)"}
          - {function: "rates:amplify", signatures: "(int64,)"}
    """,
}


@pytest.mark.slow
def test_an_edit_recompiles_only_what_it_affects_and_says_why(project):
    project.write(SHOP).jitwarm("run", "main.py")
    project.write({"rates.py": "\n\n\n        # moved down\n" + SHOP["rates.py"].replace("2 * x", "3 * x")})
    expected = "callee rates:rate changed", "global GAIN was 5, is 7"
    checked = project.jitwarm("check", "--stored", "manifest.yaml", env={"GAIN": 7}, status=1)
    project.write(
        {"ask.py": "import jitwarm, rates; print(jitwarm.explain(rates.price, 1), jitwarm.explain(rates.amplify, 1))"}
    )
    explained = project.jitwarm("run", "ask.py", env={"GAIN": 7})
    assert project.jitwarm("run", "--log", "log.jsonl", "main.py", env={"GAIN": 7}).stdout == "[True, True, False]\n"
    for text in (checked.stderr, explained.stdout, project.read("log.jsonl")):
        assert all(reason in text for reason in expected), text


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"NUMBA_BOUNDSCHECK": 1}, "setting BOUNDSCHECK None, now 1"),
        ({"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}, "built for another CPU"),
        ({"PRETEND": "0.1"}, ", now 0.1"),
    ],
)
def test_other_settings_machines_and_versions_miss(project, env, reason):
    project.write(
        {"main.py": "import os; numba.__version__ = os.environ.get('PRETEND', numba.__version__); njit(lambda: 1)()"}
    )
    project.jitwarm("run", "main.py")
    assert project.jitwarm("run", "main.py", env={"NUMBA_NUM_THREADS": 1}).passes == 0
    assert reason in project.jitwarm("run", "-v", "main.py", env=env).stderr


def plain_cold_and_warm(project, text):
    """Run a program under plain Numba and twice with the store on. All three must print the same."""
    plain = project.write({"main.py": text}).python("main.py")
    cold, warm = (project.jitwarm("run", "main.py") for _ in range(2))
    assert cold.stdout == warm.stdout == plain.stdout != ""
    return warm


def test_a_load_leaves_numba_as_a_compile_would(project):
    program = """
        print(njit(parallel=True)(lambda x: x + 1)(1))
        try: print(numba.threading_layer())
        except ValueError: print("no threads")
        print(numba.typeof(numba.cfunc("int64(int64)")(lambda x: x)))
        print(njit(lambda a: numba.np.unsafe.ndarray.to_fixed_tuple(a, 2))(np.ones(2)))
        print(numba.misc.quicksort.__name__, hasattr(numba.misc, "bogosort"))
    """
    assert plain_cold_and_warm(project, program).passes == 0


def test_a_reloaded_module_gets_its_new_classes(project):
    shapes = """
        import enum
        class Kind(enum.Enum): ROUND = 1
        class Flat(Exception): pass
        @njit
        def kind(height):
            if height == 0: raise Flat
            return Kind.ROUND
    """
    program = """
        import importlib, shapes
        for _ in range(2):
            try: shapes.kind(0)
            except Exception as error: print(type(error) is shapes.Flat, shapes.kind(1) is shapes.Kind.ROUND)
            importlib.reload(shapes)
    """
    assert plain_cold_and_warm(project.write({"shapes.py": shapes}), program).stdout == "True True\n" * 2


@pytest.mark.slow
def test_python_without_assertions_has_entries_of_its_own(project):
    project.write({"main.py": "njit(lambda: 1)()"}).jitwarm("run", "main.py")
    assert "Python's -O off, now on" in project.python("-O", "-m", "jitwarm", "run", "-v", "main.py").stderr


def test_a_warmed_signature_that_was_never_called_has_no_say(project):
    steps = """
        K = 1
        @njit
        def up(x): return x + K
        @njit
        def down(x): return x - 1
        @njit
        def shift(x): return x + K
        @njit
        def either(c, x): return (up if c else down)(x)
    """
    program = """
        import jitwarm, steps
        listed = [{"function": f"steps:{name}", "signatures": "(float64,)"} for name in ("up", "down", "shift")]
        assert jitwarm.warm({"functions": listed}, jobs=1).ok and steps.up.signatures and steps.shift.signatures
        assert steps.either(True, 2) == 3
        steps.shift.recompile()
        steps.K = 5
        assert steps.shift(1.0) == 6.0
    """
    project.write({"steps.py": steps}).script(program)
