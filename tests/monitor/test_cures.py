"""Each cure that a miss prints is applied, and must end the miss."""

import json
import re

import pytest

FILES = {
    "lib.py": """
        import os
        GAIN = 1
        @njit
        def plain(x): return x + 1
        @njit
        def scaled(x): return x * GAIN
        @njit
        def apply(f, x): return f(x)
        assigned = njit(lambda x: x + 2)
        def make(k):
            @njit
            def closure(x): return x + k
            return closure
        def make_lookup(table): return njit(lambda i: table[i])
        def python(x): return x + 3
        def patched(x): return x + 4
        lazy = None
        def get_lazy():
            global lazy
            lazy = njit(lambda x: x + 5)
            return lazy
        def optional(x): return x + 6
        if os.environ.get("LIB_JIT"):
            optional = njit(optional)
        maybe = njit if os.environ.get("LIB_JIT") else lambda f: f
        @maybe
        def decorated(x): return x + 10
        double = numba.vectorize(lambda x: 2 * x)
        @numba.experimental.jitclass([("n", numba.int64)])
        class Tally:
            def __init__(self, n): self.n = n
    """,
    "hidden/extra.py": "@njit\ndef far(x): return x + 7",
    "app.py": """
        import json, os, sys, jitwarm
        os.environ["LIB_JIT"] = "1"
        sys.path.append("hidden")
        import lib, extra
        lib.patched = njit(lib.patched)
        SIZE = len(open("app.py").read()) * 0
        @njit
        def own(x): return x + 8
        @njit
        def reads_a_file(x): return x + SIZE
        scope = {}
        exec("def made(x): return x + 9", scope)
        calls = {
            "plain": lambda: lib.plain(1),
            "assigned": lambda: lib.assigned(1),
            "closure": lambda: lib.make(2)(1),
            "python": lambda: njit(lib.python)(1),
            "ufunc": lambda: lib.double(np.ones(1)),
            "class": lambda: lib.Tally(1),
            "own": lambda: own(1),
            "passed": lambda: lib.apply(lib.plain, 1.0),
            "patched": lambda: lib.patched(1),
            "lazy": lambda: lib.get_lazy()(1),
            "optional": lambda: lib.optional(1),
            "decorated": lambda: lib.decorated(1),
            "far": lambda: extra.far(1),
            "array": lambda: lib.make_lookup(np.arange(3))(1),
            "generated": lambda: njit(scope["made"])(1),
            "passed patched": lambda: lib.apply(lib.patched, 1.0),
            "reads a file": lambda: reads_a_file(1),
        }
        refusals = {}
        for name in sys.argv[1:] or calls:
            try: calls[name]()
            except jitwarm.UnplannedCompileError as error: refusals[name] = str(error)
        print(json.dumps(refusals))
    """,
    "m.yaml": "functions:\n",
}
NAMED = {"plain", "assigned", "closure", "python", "ufunc", "class", "own", "passed"}


def refusals(project, *options, calls=()):
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", *options, "app.py", *calls, status=None)
    return json.loads(done.stdout), done


@pytest.mark.slow
def test_the_lines_of_a_refusal_pass_the_check_and_end_it(project):
    found, _ = refusals(project.write(FILES))
    assert len(found) == 17
    lines = {name: text.partition("dd to m.yaml:\n")[2] for name, text in found.items()}
    assert {name for name in lines if lines[name]} >= NAMED
    project.write({"m.yaml": "functions:\n" + "".join(f"{each}\n" for each in lines.values() if each)})
    project.jitwarm("check", "m.yaml")
    left = [name for name in lines if not lines[name]]
    patterns = [re.search(r"ignore the pattern '?([^']*)'?\.$", found[name])[1] for name in left]
    ignored = [word for pattern in patterns for word in ("--ignore", pattern)]
    assert all("`jitwarm record -o m.yaml`" in found[name] for name in left)
    assert refusals(project, *ignored)[0] == {}


@pytest.mark.slow
def test_recording_ends_what_has_no_lines(project):
    found, _ = refusals(project.write(FILES))
    unnamed = [name for name, text in found.items() if "jitwarm record" in text]
    project.jitwarm("record", "-o", "m.yaml", "app.py", *unnamed)
    assert refusals(project, calls=unnamed)[0] == {}


@pytest.mark.slow
def test_what_is_listed_is_never_suggested_again(project):
    """The manifest was warmed, and the program changes a global before its call."""
    manifest = "functions:\n  - function: lib:scaled\n    signatures: [(int64)]\n"
    project.write(FILES | {"m.yaml": manifest, "app.py": "import lib\nlib.GAIN = 7\nprint(lib.scaled(1))"})
    run = "run", "--manifest", "m.yaml", "--strict", "--log", "log.jsonl"
    cure = "Run the program under `jitwarm record -o m.yaml`, then run `jitwarm warm m.yaml`."
    project.jitwarm("warm", "m.yaml", "-j", "1")
    assert cure in project.jitwarm(*run, "--no-compile", "app.py", status=1).stderr
    scoped = "import jitwarm, lib; jitwarm.warm('m.yaml'); lib.GAIN = 7\nwith jitwarm.strict(): lib.scaled(1)"
    assert cure in project.python("-c", scoped, status=1).stderr

    # Where it may compile, it is planned and no miss, but it is reported.
    said = project.jitwarm(*run, "app.py").stderr
    assert "global GAIN was 1, is 7" in said and said.endswith(f"{cure} [not-warmed]\n")
    assert [(each["miss"], each["unwarmed"]) for each in project.log()] == [(True, False), (False, True)]

    project.jitwarm("record", "-o", "m.yaml", "app.py")
    project.env["JITWARM_STORE"] = project.root / "empty"
    project.jitwarm("warm", "m.yaml", "-j", "1")
    done = project.jitwarm(*run, "--no-compile", "app.py")
    assert (done.stdout, done.stderr, done.passes) == ("7\n", "", 0)
