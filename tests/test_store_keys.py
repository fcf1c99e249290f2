"""With the store on, a program does what it does with no cache at all, whatever is changed between two runs."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml

WAYS = yaml.safe_load((Path(__file__).parent / "data" / "ways-in.yaml").read_text())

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
    assert done.stderr == ""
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


class Program:
    """A few functions that call earlier ones, and read values in various ways. Any one choice can be drawn again."""

    def __init__(self, seed):
        self.seed = seed
        self.changed = None
        self.choices = []

    def pick(self, name, options):
        self.choices.append(name)
        number = random.Random(f"{self.seed} {name}").randrange(len(options))
        return options[(number + (name == self.changed)) % len(options)]

    def value(self, name):
        return self.pick(name, ["2", "2.0", "0.1", "-0.0", "np.nan", "1e308"])

    def function(self, n):
        lines, k = [], self.value(f"value {n}")
        reading = self.pick(f"reading {n}", ["constant", "global", "attribute", "cell", "default", "array", "overload"])
        lines += {
            "global": [f"K{n} = {k}"],
            "attribute": [f"settings.K{n} = {k}"],
            "array": [f"K{n} = np.array([0, {k}])"],
            "overload": [f"def K{n}(): pass", f"numba.extending.overload(K{n})(lambda: lambda: {k})"],
        }.get(reading, [])
        term = {"constant": k, "global": f"K{n}", "attribute": f"settings.K{n}", "array": f"K{n}[1]"}
        term = (term | {"overload": f"K{n}()"}).get(reading, "k")
        inner = self.pick(f"callee {n}", ["x", *(f"f{m}(x)" for m in range(n) for _ in range(2))])
        body = self.pick(f"body {n}", ["{} * {}", "{1} / {0}", "({0} + {1}) - {1}", "1.0 if {0} != {0} else 1.0 * {1}"])
        options = self.pick(f"options {n}", ["", "", "fastmath={'reassoc', 'nsz'}", "error_model='numpy'"])
        function = f"lambda x{', k=' + k if reading == 'default' else ''}: {body.format(inner, term)}"
        return [*lines, f"f{n} = njit({options})({f'(lambda k: {function})({k})' if reading == 'cell' else function})"]

    def text(self):
        lines = ["import types", "settings = types.ModuleType('settings')"]
        lines += [line for n in range(3) for line in self.function(n)]
        order = self.pick("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
        lines += ["def call(f, x):", "    try: return f(x)", "    except ZeroDivisionError: return 'zero'"]
        calls = ", ".join(f"call(f{n}, {x})" for n in order for x in ("0.0", "1e-3"))
        return "\n".join([*lines, f"run = lambda: ({calls})"]) + "\n"


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_generated_programs_with_one_thing_changed(project, seeds):
    programs = {f"program_{seed}": Program(seed) for seed in seeds}
    before = answers(project, {name: program.text() for name, program in programs.items()}, store=True)
    for program in programs.values():
        program.changed = random.Random(program.seed).choice(program.choices)
    sources = {name: program.text() for name, program in programs.items()}
    plain, stored, again = (answers(project, sources, store=store) for store in (False, True, True))
    for name, source in sources.items():
        assert stored[name][0] == again[name][0] == plain[name][0], source
        assert not again[name][1], source
    assert sum(before[name][0] != plain[name][0] for name in sources) > len(sources) / 3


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
