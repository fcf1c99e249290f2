"""`jitwarm run`, activation by the environment, and the package's surface."""

import subprocess
import sys

import pytest

import jitwarm

SHOW = """
    import atexit, pickle, sys
    class Own: pass
    print(__name__, sys.argv, sys.path[0], __file__, __spec__ and __spec__.name, sorted(globals()))
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))) is Own))
    if "raise" in sys.argv: raise KeyError("oops")
    sys.exit(3)
"""


@pytest.mark.parametrize("command", ["sub/app.py --strict -v", "-m sub.app x", "sub", "sub/app.py raise"])
def test_a_program_runs_as_under_python(project, command):
    project.write({"sub/app.py": SHOW, "sub/__main__.py": SHOW}, prelude="")
    plain, ours = project.python(*command.split(), status=None), project.jitwarm("run", *command.split(), status=None)
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert plain.returncode in (1, 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run", "give a script"),
        ("run --stirct app.py", "did you mean --strict?"),
        ("run nothing.py", "cannot open nothing.py"),
        ("run --log no/such/log app.py", "cannot write the log"),
        ("run --manifest m.yaml app.py", "m.yaml:1: flaot64: did you mean float64?"),
        ("warm m.yaml", "m.yaml:1: flaot64: did you mean float64?"),
        ("check missing.yaml", "missing.yaml"),
        ("record app.py", "with -o"),
        ("warm -j 0 m.yaml", "-j"),
        ("warm", "--installed"),
        ("warm ok.yaml --timeout inf", "--timeout: 'inf' is not a duration"),
        ("warm ok.yaml --timeout 0", "leaves no time"),
        ("warm ok.yaml --push http://me:hunter2@127.0.0.1:1", "cannot push to http://127.0.0.1:1"),
        ("run --store gs://me:hunter2@bucket app.py", "not a URL such as gs://bucket"),
        ("run --from http://me:hunter2@127.0.0.1:1 app.py", "JITWARM_SECRET"),
        ("run --form=http://me:hunter2@127.0.0.1:1 app.py", "did you mean --from?"),
        ("store info --store file:///tmp", "not a URL"),
        ("wram", "No such command"),
    ],
)
def test_bad_usage(project, command, message):
    project.write(
        {
            "app.py": "print('ran')",
            "ok.yaml": "version: 1",
            "m.yaml": "functions: [{function: 'a:b', signatures: '(flaot64,)'}]",
        },
        prelude="",
    )
    done = project.jitwarm(*command.split(), status=2)
    assert message in done.stderr and "Traceback" not in done.stderr and done.stdout == ""
    assert "hunter2" not in done.stderr and len(list(project.folder.iterdir())) == 3


def test_bad_variables_lose_nothing(project):
    project.write({"app.py": "import jitwarm; jitwarm.warm({}); print(njit(lambda: 1)())"})
    for env in ({"JITWARM_LOG": "app.py"}, {"JITWARM_STORE": "s3://bucket"}):
        assert "SettingError" in project.python("app.py", env=env, status=1).stderr
    project.jitwarm("run", "app.py", env={"JITWARM_STORE": "Off"})
    assert [path.name for path in project.folder.iterdir()] == ["app.py"] and "pid" not in project.read("app.py")


def test_the_command_line_does_not_import_numba():
    code = "import sys, jitwarm.cli.warm, jitwarm.cli.store; print('numba' in sys.modules, 'fsspec' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"


def test_a_swallowed_refusal_fails_the_run(project):
    project.write({"app.py": "try: njit(lambda: 1)()\nexcept Exception: print('swallowed')"})
    done = project.jitwarm("run", "--strict", "app.py", status=1)
    assert done.stdout == "swallowed\n" and "something caught it" in done.stderr


def test_ignore_and_verify_reach_the_program_and_its_children(project):
    project.write({"app.py": """
        import os
        def a(): return 1
        def b(): return 2
        def c(): return 3
        print(os.environ["JITWARM_IGNORE"], os.environ["JITWARM_VERIFY"], njit(a)(), njit(b)())
        njit(c)()
    """})  # fmt: skip
    done = project.jitwarm("run", "--strict", "--verify", "--ignore", "a", "--ignore=*:b", "app.py", status=1)
    assert done.stdout == "a,*:b 1 1 2\n" and "__main__:c" in done.stderr


def test_verify_fails_a_run_whose_entry_differs(project):
    project.env["JITWARM_ASSUME_STABLE"] = "__main__"  # which is wrong
    project.write({"app.py": """
        import sys
        @numba.extending.intrinsic
        def number(typing):
            return numba.int64(), lambda context, *_: context.get_constant(numba.int64, 41 + int(sys.argv[1]))
        print(njit(lambda: number())())
    """})  # fmt: skip
    project.jitwarm("run", "app.py", 0)
    done = project.jitwarm("run", "--verify", "app.py", 1, status=1)
    assert done.stdout == "42\n" and "verify-mismatch" in done.stderr


def test_the_environment_imports_nothing_early(project):
    project.write({"lib.py": "f = njit(lambda x: x)", "other.py": "raise SystemExit('imported')"})
    project.write({
        "m.yaml": "functions: [{function: 'lib:f', signatures: [i8]}, {function: 'other:g', signatures: [i8]}]",
        "app.py": "import sys; print('numba' in sys.modules, 'jitwarm' in sys.modules)\n"
        "import lib; print(lib.f.signatures, lib.f(1))",
    }, prelude="")  # fmt: skip
    done = project.python("app.py", env={"JITWARM_MANIFEST": "m.yaml", "JITWARM_STRICT": 1, "JITWARM_LOG": "log.jsonl"})
    assert (done.stdout, done.passes, project.log()[0]["outcome"]) == ("False False\n[(int64,)] 1\n", 0, "load")
    assert project.python("app.py", env={"JITWARM_STRICT": 1}).stdout == "False False\n[] 1\n"


def test_a_bad_manifest_in_the_environment_never_lets_strict_mode_pass(project):
    done = project.script("njit(lambda: 1)()", env={"JITWARM_MANIFEST": "gone.yaml", "JITWARM_STRICT": 1}, status=1)
    assert "gone.yaml" in done.stderr and "UnplannedCompileError" in done.stderr


def test_disable_restores_every_hook(project):
    project.script("""
        import sys, jitwarm
        njit(lambda: 1)()
        def snapshot():
            modules = [module for name, module in sys.modules.items() if name.startswith("numba.")]
            owners = modules + [each for module in modules for each in vars(module).values() if isinstance(each, type)]
            return {(id(o), name): value for o in owners for name, value in vars(o).items() if callable(value)}
        before, finders = snapshot(), list(sys.meta_path)
        jitwarm.warm({}, strict=True)
        assert any(value is not before.get(key, value) for key, value in snapshot().items())
        jitwarm.disable()
        after = snapshot()
        assert all(after[key] is value for key, value in before.items()) and sys.meta_path == finders
        assert njit(lambda: 2)() == 2
    """)
    assert not project.store.exists()


def test_importing_the_package_imports_nothing_else():
    code = "import sys; before = set(sys.modules); import jitwarm; print(sorted(set(sys.modules) - before))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['jitwarm']\n"


def test_the_public_names():
    functions = "allow cover disable enable explain record stats strict warm watch will_compile"
    errors = (
        "JitwarmError ManifestError SignatureError StoreError UnplannedCompileError UnsupportedNumbaError WarmError"
    )
    assert sorted(jitwarm.__all__) == sorted(f"{functions} {errors} CoverReport Prediction WarmReport".split())
    assert all(issubclass(getattr(jitwarm, name), jitwarm.JitwarmError) for name in errors.split())
    assert all(getattr(jitwarm, name).__doc__ for name in jitwarm.__all__)
