"""Recording, warming and checking repeat none of the program's work, and overwrite none of its files."""

import shutil

import pytest
import yaml

SEND = "open('sent', 'a').write('once ')\n"


def cycle(project, *command, status=0):
    """Record, build on an empty store and check. Returns the manifest, and what a strict run then prints."""
    recorded = project.jitwarm("record", "--require-all", "-o", "m.yaml", *command, status=status)
    shutil.rmtree(project.store)
    assert project.jitwarm("warm", "m.yaml").stderr == ""
    project.jitwarm("check", "--stored", "m.yaml")
    assert project.read("sent") == "once "
    done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "--no-compile", *command)
    assert (done.stdout, done.stderr, done.passes) == (recorded.stdout, "", 0)
    return yaml.safe_load(project.read("m.yaml")), done.stdout


def test_a_job_is_a_script_and_strict_mode_sees_inside_it(project):
    job = f"""
        import sys
        RATE = 3
        @njit
        def price(x): return x * RATE
        @njit("int64(int64)")
        def eager(x): return x + 1
        {SEND}
        print(price(2), eager(1))
        if sys.argv[1:]: price(2.5)
    """
    files = {"etl/__init__.py": "", "etl/__main__.py": "import etl.job, etl.report", "etl/job.py": job}
    report = "from etl.job import RATE, price\n@njit\ndef total(x): return price(x) + RATE\n"
    project.write(files | {"etl/report.py": report, "etl/__main__.py": "import etl.report as r; print(r.total(1))"})
    manifest, printed = cycle(project, "-m", "etl")
    assert (manifest["scripts"], printed) == ({"etl.job": "etl/job.py", "etl.report": "etl/report.py"}, "6 2\n6\n")
    assert "imports" not in manifest and not any("capture" in entry for entry in manifest["functions"])
    refused = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "-m", "etl", "more", status=1)
    assert "etl.job:price would compile for (float64,)" in refused.stderr
    (project.folder / "sent").unlink()
    project.script("import jitwarm; assert jitwarm.warm('m.yaml', strict=True).skipped")
    assert not (project.folder / "sent").exists()


@pytest.mark.slow
def test_work_that_no_audit_event_shows(project):
    job = """
        import ctypes
        @njit
        def f(x): return x + 1
        result = f(1)
        libc = ctypes.CDLL(None)
        libc.system(b"printf 'once ' >> sent")
    """
    manifest, _ = cycle(project.write({"job.py": job, "app.py": "import job"}), "app.py")
    assert manifest["scripts"] == {"job": "job.py"}


@pytest.mark.slow
def test_a_job_that_ran_before_the_recording_began(project):
    project.write({"job.py": f"{SEND}f = njit(lambda x: x)"}).script("""
        import jitwarm, job
        with jitwarm.record("m.yaml"): job.f(1)
    """)
    project.jitwarm("warm", "m.yaml")
    assert project.read("sent") == "once " and "job: job.py" in project.read("m.yaml")


@pytest.mark.slow
def test_a_module_that_only_sets_itself_up_is_imported(project):
    lib = """
        import ctypes.util, logging, tempfile
        logging.basicConfig(filename="lib.log")
        tempfile.gettempdir(), ctypes.util.find_library("m")
        @njit("int64(int64)", cache=True)
        def f(x): return x
    """
    project.write({"lib.py": lib, "app.py": "import lib"}).jitwarm("record", "-o", "m.yaml", "app.py")
    manifest = yaml.safe_load(project.read("m.yaml"))
    assert manifest["imports"] == ["lib"] and "scripts" not in manifest


@pytest.mark.parametrize("registers", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_plugin_that_is_loaded_by_its_path(project, registers):
    app = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("plugin_blur", "plugins/blur.v2.py")
        module = importlib.util.module_from_spec(spec)
        if {registers}: sys.modules[spec.name] = module
        spec.loader.exec_module(module)
        {SEND}
        print(module.f(1), module.make(np.arange(3))(2))
    """
    plugin = "@njit\ndef f(x): return x + 1\ndef make(table): return njit(lambda i: table[i])"
    manifest, printed = cycle(project.write({"app.py": app, "plugins/blur.v2.py": plugin}), "app.py")
    assert (manifest["scripts"], printed) == ({"plugin_blur": "plugins/blur.v2.py"}, "2 2\n")
    project.write({"plugins/blur.v2.py": plugin.replace("table[i]", "table[-i]")})
    assert "plugin_blur has changed" in project.jitwarm("warm", "m.yaml", status=1).stderr


@pytest.mark.slow
def test_a_property_is_not_run_again(project):
    app = f"""
        class Account:
            @property
            def rate(self):
                {SEND}
                return 2
        RATE = Account().rate
        @njit
        def f(x): return x * RATE
        print(f(1))
    """
    manifest, _ = cycle(project.write({"app.py": app}), "app.py")
    assert "capture" in manifest["functions"][0]


def test_files_of_others_are_left_alone(project):
    others = {"compose.yaml": "version: '3'\nservices: {}\n", "m.captured/mine.capture": "notes"}
    project.write(others | {"m.timings.json": "[1]", "app.py": "njit(eval('lambda: 1'))()"})
    done = project.jitwarm("record", "--replace", "-o", "compose.yaml", "app.py", status=2)
    assert "this file is no manifest" in done.stderr
    done = project.jitwarm("record", "--replace", "-o", "m.yaml", "app.py")
    assert "m.timings.json is some other file" in done.stderr and project.read("m.timings.json") == "[1]"
    assert all(project.read(name) == text for name, text in others.items())
