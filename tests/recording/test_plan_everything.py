"""`made_at_run_time`, `record --workload`, compiles that are meant to fail, and entries that must not stop a start."""

import json
import shutil

import pytest
import yaml

STRICT = "run", "--manifest", "m.yaml", "--strict", "--no-compile"
# The field that `f` does not read is data, so no entry may hold it.
NO_RECIPE = {
    "app.py": """
        import collections, sys
        Config = collections.namedtuple("Config", "scale owner")
        def make(config): return njit(lambda x: x * config.scale)
        print(make(Config(2, open("owner.txt").read()))(float(sys.argv[1]) if sys.argv[1:] else 1))
    """,
    "owner.txt": "Ada Lovelace",
}


def test_what_is_made_at_run_time_is_built_by_a_workload(project):
    said = project.write(NO_RECIPE).jitwarm("record", "--require-all", "-o", "m.yaml", "app.py", status=1).stderr
    assert "the closure variable config of __main__:make.<locals>.<lambda> holds text that is not in the source" in said
    (entry,) = yaml.safe_load(project.read("m.yaml"))["functions"]
    assert entry == {
        "function": "__main__:make.<locals>.<lambda>",
        "made_at_run_time": True,
        "signatures": ["(int64,)"],
    }
    assert project.jitwarm(*STRICT, "app.py").passes == 0
    assert "would compile for (float64,)" in project.jitwarm(*STRICT, "app.py", "1", status=1).stderr
    assert "found by name alone" in project.jitwarm("check", "--stored", "m.yaml").stdout

    shutil.rmtree(project.store)
    project.jitwarm("check", "m.yaml")
    for command in (["warm"], ["check", "--stored"]):
        assert "record --workload" in project.jitwarm(*command, "m.yaml", status=1).stderr
    project.jitwarm("record", "--workload", "--store", "off", "-o", "m.yaml", "app.py")
    project.jitwarm("warm", "m.yaml")
    assert project.jitwarm(*STRICT, "app.py").passes == 0


@pytest.mark.slow
def test_what_is_made_at_run_time_is_pushed_and_pruned(project):
    project.write(NO_RECIPE).jitwarm("record", "-o", "m.yaml", "app.py")
    project.jitwarm("warm", "m.yaml", "--push", remote := (project.root / "remote").as_uri())
    shutil.rmtree(project.store)
    project.jitwarm("check", "--stored", "m.yaml", "--from", remote)
    assert project.jitwarm(*STRICT, "--from", remote, "app.py").passes == 0
    assert "dropped __main__:make" in project.jitwarm("record", "--prune", "-o", "m.yaml", "app.py", "1").stderr
    assert yaml.safe_load(project.read("m.yaml"))["functions"][0]["signatures"] == ["(float64,)"]


@pytest.mark.slow
def test_a_workload_runs_as_python_would_with_its_children(project):
    project.write({"lib.py": "f = njit(lambda x: x)", "jobs/app.py": """
        import multiprocessing, os, subprocess, sys, threading, time, lib
        def work(x): lib.f(x)
        if __name__ == "__main__":
            assert sys.argv[1:] == ["two words", ""] and os.path.exists("lib.py")
            open("runs", "a").write("x")
            for method, x in (("fork", 1), ("spawn", 1.0)):
                child = multiprocessing.get_context(method).Process(target=work, args=(x,))
                child.start(), child.join()
                assert not child.exitcode
            subprocess.run([sys.executable, "-c", "import lib; lib.f(True)"], check=True)
            threading.Thread(target=lambda: (time.sleep(0.3), lib.f(1j))).start()
    """})  # fmt: skip
    project.env["PYTHONPATH"] = f"{project.environment()['PYTHONPATH']}:{project.folder}"
    command, strict = ("jobs/app.py", "two words", ""), ("run", "--manifest", "out/m.yaml", "--strict", "--no-compile")
    project.jitwarm("record", "--workload", "-o", "out/m.yaml", *command)
    assert yaml.safe_load(project.read("out/m.yaml"))["workloads"] == [
        {"command": "jobs/app.py 'two words' ''", "folder": ".."}
    ]
    assert project.jitwarm(*strict, *command).passes == 0
    project.jitwarm("record", "--workload", "--check", "-o", "out/m.yaml", *command)

    shutil.rmtree(project.store)
    (project.folder / "runs").unlink()
    assert "no run of this workload; run `jitwarm warm`" in project.jitwarm(*strict[:-1], *command, status=1).stderr
    project.script("import jitwarm; assert jitwarm.warm('out/m.yaml').failed")
    assert not (project.folder / "runs").exists()
    report = json.loads(project.jitwarm("warm", "--json", "out/m.yaml").stdout)
    assert len(report["compiled"]) == 4 and not any(each["unstored"] for each in report["compiled"])
    assert project.jitwarm(*strict, *command).passes == 0


def test_a_program_that_fails_is_no_workload_and_plans_no_error(project):
    project.write({"app.py": "njit(lambda x: x.nothing)(1)"})
    assert "not listed" in project.jitwarm("record", "--workload", "-o", "m.yaml", "app.py", status=1).stderr
    project.jitwarm("record", "-o", "m.yaml", "app.py", status=1)
    assert yaml.safe_load(project.read("m.yaml")) == {"version": 1}
    assert "--only" in project.jitwarm("record", "--workload", "--only", "a", "-o", "m.yaml", "app.py", status=2).stderr


def test_a_stored_error_is_the_compilers_and_depends_on_what_that_read(project):
    project.write({"lib.py": """
        import os
        K = 1 if os.environ.get("MENDED") else "one"
        @njit
        def inner(x): return x + K
        @njit
        def f(x): return inner(x)
    """, "app.py": """
        import lib, re
        for _ in range(2):
            try: print(lib.f(1))
            except numba.TypingError as error: print(type(error), re.sub("0x[0-9a-f]+", "", str(error)), error.loc)
    """})  # fmt: skip
    project.jitwarm("record", "--require-all", "-o", "m.yaml", "app.py")
    assert yaml.safe_load(project.read("m.yaml"))["functions"] == [
        {"function": "lib:f", "fails": True, "signatures": ["(int64,)"]}
    ]
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml").stderr == ""
    (project.folder / "lib.py").write_text("# a line further down\n" + project.read("lib.py"))
    done = project.jitwarm(*STRICT, "app.py")
    assert (done.stdout, done.stderr, done.passes) == (project.python("app.py").stdout, "", 0)
    assert project.jitwarm("run", "app.py", env={"MENDED": 1}).stdout == "2\n2\n"
    assert (
        project.jitwarm("run", "-c", "import jitwarm, lib; print(jitwarm.explain(lib.f, 1).outcome)").stdout
        == "error\n"
    )


@pytest.mark.slow
def test_a_stale_capture_fails_warm_and_stops_no_program(project):
    lib = "def make(table): return njit(lambda i: table[i])\n"
    project.write({"lib.py": lib, "app.py": "import lib, sys; print(lib.make(np.arange(3 + len(sys.argv)))(1))"})
    project.jitwarm("record", "-o", "m.yaml", "app.py")
    project.write({"lib.py": f"# a comment\n\n{lib}"}).jitwarm("check", "--stored", "m.yaml")
    project.write({"lib.py": f"{lib}LIMIT = 1"})
    assert "stale: lib has changed" in project.jitwarm("warm", "m.yaml", status=1).stderr
    done = project.jitwarm(*STRICT, "app.py")
    assert (done.stdout, done.stderr, done.passes) == ("1\n", "", 0)
    assert project.script("import jitwarm; jitwarm.warm('m.yaml', strict=True); import app").passes == 0
    assert "would compile" in project.jitwarm(*STRICT[:-1], "app.py", "longer", status=1).stderr


@pytest.mark.slow
def test_check_and_run_give_the_cause_that_warm_knew(project):
    project.write({
        "lib.py": """
            import os
            @numba.extending.intrinsic
            def crash(context): os._exit(3)
            f = njit(lambda: crash())
            g = njit(lambda: 1)
        """,
        "m.yaml": "functions: [{function: lib.f, signatures: '()'}, {function: lib.g, signatures: '()'}]",
        "app.py": "import lib; print(lib.g())",
    })  # fmt: skip
    assert "exited with 3" in project.jitwarm("warm", "m.yaml", status=1).stderr
    for command in (["check", "--stored", "m.yaml"], [*STRICT, "app.py"]):
        assert "the last `jitwarm warm` said: its worker exited with 3" in project.jitwarm(*command, status=1).stderr
    assert project.jitwarm(*STRICT, "--ignore", "lib:f", "app.py").stdout == "1\n"
    assert "it is ignored" in project.jitwarm("check", "--stored", "--ignore", "lib:f", "m.yaml").stdout
