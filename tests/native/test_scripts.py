"""A build runs only part of a script. It gives what an import of the whole would, or refuses."""

import json

import pytest

START = """
import tuning
TABLE, rng = np.zeros(4), np.random.default_rng(1)
"""
FUNCTION = """
NOISE = rng.random(1)
@njit
def f(): return TABLE[1] + tuning.K + NOISE[0] // 1
"""
MAY_CHANGE = {
    "by_a_function": "def init():\n    TABLE[:] = 5\ndef start(): init()\nstart()",
    "as_an_argument": "def fill(a): a[:] = 5\nfill(TABLE)",
    "through_a_view": "inner = TABLE[1:]\ninner[:] = 5",
    "by_its_method": "TABLE.put(1, 5)",
    "in_place": "def init():\n    global TABLE\n    np.add(TABLE, 1, out=TABLE)\ninit()",
    "in_a_module": "def init(): tuning.K = 5\ninit()",
    "by_a_module": "tuning.load()",
    "by_an_import": "from tuning import load\nload()",
    "by_a_draw": "first = rng.random(3)",
}
CHANGES_LATER = {
    "rebound": "print(f())\nTABLE = np.ones(4)",
    "under_the_guard": "def main(): f()\nif __name__ == '__main__':\n    main()\n    TABLE[1] = 9",
}
HARMLESS = {
    "read": "OTHER, N = TABLE * 2 + TABLE[0], len(TABLE) + TABLE.shape[0]\nprint(TABLE, f'{TABLE[1]}', abs(tuning.K))",
    "a_local": "def show(TABLE): TABLE.sort()\nshow([])",
    "jitted": "@njit\ndef g(): return TABLE.sum()\ng()",
    "guarded": "def main(): print(np.sum(TABLE))\nif __name__ == '__main__': main()",
}


@pytest.mark.slow
def test_a_value_that_a_skipped_statement_may_change_is_refused(project):
    scripts = {f"{name}.py": START + text + FUNCTION for name, text in (MAY_CHANGE | HARMLESS).items()}
    scripts |= {f"{name}.py": START + FUNCTION + text for name, text in CHANGES_LATER.items()}
    entries = [{"function": "__main__:f", "script": name, "signatures": ["()"]} for name in scripts]
    tuning = "K = 2\ndef load():\n    global K\n    K = 5"
    project.write(scripts | {"tuning.py": tuning, "m.yaml": json.dumps({"functions": entries})})
    done = project.jitwarm("native", "m.yaml", "-o", "fast", "--ignore", "*", "--json")
    reasons = [each["reason"] for each in json.loads(done.stdout)["skipped"]]
    for kinds, cause in ((MAY_CHANGE, "a build does not run that line"), (CHANGES_LATER, "changes TABLE after line")):
        assert all(any(f" {name}.py:" in each and cause in each for each in reasons) for name in kinds), reasons
    program = f"import without_numba, fast; print(*(getattr(fast, name).f() for name in {list(HARMLESS)}))"
    assert project.python("-c", program).stdout.split() == ["2.0"] * len(HARMLESS)


@pytest.mark.slow
def test_the_advice_for_a_refused_script_works(project):
    script = "def gain(): return 5\nK = gain()\n@njit\ndef f(): return K\nif __name__ == '__main__': f()"
    project.write({"app.py": script}).jitwarm("record", "-o", "m.yaml", "app.py")
    assert "`function: app:NAME`" in project.jitwarm("native", "m.yaml", "-o", "fast", status=1).stderr
    project.write({"m.yaml": "functions: [{function: 'app:f', signatures: [()]}]"})
    project.jitwarm("native", "m.yaml", "-o", "fast")
    assert project.python("-c", "import without_numba, fast; print(fast.app.f())").stdout == "5\n"
