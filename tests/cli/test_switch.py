"""`jitwarm on`, `off` and `status`, in an environment of the test's own."""

import json
import os
import shutil
import sys
import sysconfig
import time
import venv

import howto
import pytest

from jitwarm.store import counts
from jitwarm.store.folder import Folder

APP = """
    import multiprocessing
    @njit
    def f(x): return x + 1
    def work(x): return f(x)
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f(1), pool.map(work, [1.0]))
"""


@pytest.fixture
def environment(project, monkeypatch):
    venv.create(prefix := project.root / "env", symlinks=True)
    site = next(prefix.glob("lib/*/site-packages"))
    (site / "a.pth").write_text(f"{howto.ROOT}\n{sysconfig.get_path('purelib')}\n")
    for name in ("jitwarm.pth", "jitwarm.start"):
        shutil.copy(howto.ROOT / name, site)
    monkeypatch.setattr(sys, "executable", str(prefix / "bin" / "python"))
    project.env |= {"HOME": project.root / "home", "VIRTUAL_ENV": None, "CONDA_PREFIX": None}
    return prefix


def status(project, **options):
    return json.loads(project.jitwarm("status", "--json", **options).stdout)


def has_jitwarm(project, code, **options):
    return (
        project.python("-c", f"{code}; import sys; print('jitwarm.cache' in sys.modules)", **options).stdout == "True\n"
    )


@pytest.mark.slow
def test_on_serves_every_program_until_off(project, environment):
    project.write({"app.py": APP})
    assert project.jitwarm("on").stderr == ""
    assert project.python("app.py").passes and project.python("app.py").passes == 0
    project.write({"app.py": APP.replace("+ 1", "+ 2")})
    assert project.python("app.py").stdout == "3 [3.0]\n"
    found = status(project)
    assert (found["on"], found["store"], found["hits"], found["misses"]) == (True, str(project.store), 2, 4)
    assert found["reasons"] == {"new": 2, "code-changed": 2} and found["seconds_saved"] > 0 and not found["problems"]

    assert not has_jitwarm(project, "import numba", env={"JITWARM_ENABLE": 0})
    project.script("import jitwarm; jitwarm.disable(); njit(lambda: 1)()")
    project.jitwarm("off")
    assert not has_jitwarm(project, "import numba") and status(project)["misses"] == 4
    assert project.jitwarm("status").stdout.startswith("off      run `jitwarm on`")


@pytest.mark.parametrize(
    "variables",
    [{}, {"JITWARM_ENABLE": 1, "JITWARM_STRICT": 1}, {"JITWARM_MANIFEST": "m.yaml", "JITWARM_STORE": "s"}],
)
def test_a_program_without_numba_imports_one_module(project, environment, variables):
    project.write({"m.yaml": "functions: [{function: 'lib:f', signatures: [int64]}]"})
    before = project.python("-c", "import sys; print(*sys.modules)").stdout.split()
    if not variables:
        (environment / "jitwarm.on").touch()
    after = project.python("-c", "import sys; print(*sys.modules)", env=variables).stdout.split()
    assert set(after) - set(before) <= {"_jitwarm_start"} <= set(after)


@pytest.mark.parametrize("first", ["import yaml", "pass"])
def test_a_manifest_is_read_when_a_module_that_it_names_is_imported(project, environment, first):
    manifest = "# jitwarm warm m.yaml\nfunctions: [{function: 'space.lib:f', signatures: [int64]}]"
    project.write({"sub/m.yaml": manifest, "sub/space/lib.py": "f = njit(lambda x: x + 1)"})
    program = f"""
        import os, sys
        assert "jitwarm" not in sys.modules
        os.chdir("/")
        os.environ["XDG_CACHE_HOME"] = "/nowhere"
        {first}
        import space.lib, yaml
        print(len(space.lib.f.signatures), yaml.Loader is yaml.loader.Loader, type(yaml.__spec__.loader).__name__)
    """
    variables = {"JITWARM_MANIFEST": "sub/m.yaml", "JITWARM_STORE": "here" if first == "pass" else None}
    done = project.write({"main.py": program}, prelude="").python("main.py", env=variables)
    assert done.stdout == "1 True SourceFileLoader\n"
    assert ((project.folder / "here" if first == "pass" else project.root / "cache" / "jitwarm") / "entries").exists()


def test_a_start_that_is_put_off_holds_for_every_thread_and_hides_no_module(project, environment):
    (next(environment.glob("lib/*/site-packages")) / "z.pth").write_text(str(project.folder / "installed"))
    files = {
        "sub/m.yaml": "functions: [{function: 'statistics:f', signatures: [int64]}]",
        "sub/helpers.py": "raise AssertionError",
        "installed/helpers.py": "",
        "statistics.py": "import numba; f = numba.njit(lambda x: x)",
        "main.py": """
            import os, threading, helpers
            del os.environ["JITWARM_MANIFEST"]
            (thread := threading.Thread(target=__import__, args=["statistics"])).start()
            import numba
            thread.join()
            numba.njit(lambda: 1)()
        """,
    }
    variables = {"JITWARM_MANIFEST": "sub/m.yaml", "JITWARM_STRICT": 1, "JITWARM_NO_COMPILE": 1}
    said = project.write(files, prelude="").python("main.py", env=variables, status=1).stderr
    assert "WarmError" in said and "UnplannedCompileError" in said


def test_it_starts_outside_the_import_lock_and_leaves_numba_its_own_loader(project, environment):
    (environment / "jitwarm.on").touch()
    project.write(
        {
            "main.py": """
        import _imp, importlib.util, sys
        assert importlib.util.find_spec("numba") and "jitwarm" not in sys.modules
        held = []
        sys.addaudithook(lambda e, a: e == "import" and a[0] == "jitwarm.activation" and held.append(_imp.lock_held()))
        import numba
        loaders = {type(each).__name__ for each in (numba.__loader__, numba.__spec__.loader)}
        print(held, *loaders, "jitwarm.cache" in sys.modules)
    """
        },
        prelude="",
    )
    assert project.python("main.py").stdout == "[False] SourceFileLoader True\n"


@pytest.mark.slow
def test_a_user_who_cannot_write_to_the_environment(project, environment):
    (environment / "jitwarm.on").symlink_to("/nowhere/at/all")  # root could write to a read-only folder
    assert "is on for you" in project.jitwarm("on").stdout
    assert has_jitwarm(project, "import numba") and has_jitwarm(
        project, "from jitwarm import will_compile; import numba"
    )
    assert not has_jitwarm(project, "import numba", env={"HOME": project.root / "another"})
    project.jitwarm("off")
    assert not list((project.root / "home").rglob("on"))


@pytest.mark.slow
def test_status_names_what_is_wrong(project, environment):
    def problems(**env):
        return [each["name"] for each in status(project, env=env)["problems"]]

    project.store.mkdir()
    project.store.chmod(0o777)
    project.write({"sitecustomize.py": "import sys; sys.implementation.name = 'other'"}, prelude="")
    path = f"{project.folder}{os.pathsep}{project.environment()['PYTHONPATH']}"
    assert problems(PYTHONPATH=path) == ["store-refused", "unsupported-python"]
    for file in environment.glob("lib/*/site-packages/jitwarm.*"):
        file.unlink()
    assert problems(JITWARM_STORE="off", VIRTUAL_ENV=project.folder) == ["other-environment", "no-store", "no-pth"]


def test_a_missing_module_may_be_in_the_active_environment(project):
    project.write({"app.py": "import not_here"}, prelude="")
    said = project.jitwarm("run", "app.py", env={"VIRTUAL_ENV": project.folder}, status=1).stderr
    assert f"the active environment is {project.folder}" in said and "python -m jitwarm" in said
    assert "active" not in project.jitwarm("run", "app.py", env={"VIRTUAL_ENV": sys.prefix}, status=1).stderr


def test_no_count_is_lost_among_processes_or_in_summing_up(project, monkeypatch):
    code = f"""
from jitwarm.store import counts, folder
for _ in range(500): counts.add(folder.Folder({str(project.store)!r}, True), counts.HIT, 0.5)
"""
    for process in [project.start("-c", code) for _ in range(4)]:
        assert process.communicate() == ("", "")
    store, later = Folder(str(project.store), True), time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    counts.add(store, "new")
    assert counts.total(store) == ({"hit": 2000, "new": 1}, 1000)
    assert sum(path.stat().st_size for path in (project.store / "counts").iterdir()) < 100
