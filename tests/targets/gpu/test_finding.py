"""Architectures, and finding the GPUs over the stand-in driver. None of this needs a CUDA package."""

import importlib.util
import json
import sys

import pytest
from gpus import Driver

from jitwarm.targets.gpu import architectures

# For each value of CUDA_VISIBLE_DEVICES: the GPUs that NVIDIA's programming guide says are visible, in order.
VISIBLE = {
    "1": [1],
    "2,0": [2, 0],
    "0,2,-1,1": [0, 2],
    "1,7,0": [1],
    "GPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2,GPU-a1": [2, 1],
    **{hides_all: [] for hides_all in ("", "-1", "3", "NoDevFiles", "all", "GPU-a", "GPU-b0")},
}
ASKING = """
    import ctypes, json, os, sys
    from jitwarm.targets.gpu import gpus

    for visible in json.loads(sys.argv[1]):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
        if not os.fork():
            before = gpus.kinds()
            assert not gpus.driver_is_started()
            error = ctypes.CDLL("libcuda.so.1").cuInit(0)
            print(json.dumps([before, gpus.kinds(), error]), flush=True)
            os._exit(0)
        os.wait()
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.mark.parametrize("installed", [[[8, 0], [9, 0], [12, 0]], [[8, 6]] * 3], ids=["mixed", "alike"])
def test_the_gpus_found_without_the_driver_are_those_that_it_will_show(project, driver, installed):
    env = driver.env(",".join(f"{major}.{minor}" for major, minor in installed))
    done = project.write({"main.py": ASKING}, prelude="").python("main.py", json.dumps(list(VISIBLE)), env=env)
    for (visible, numbers), line in zip(VISIBLE.items(), done.stdout.splitlines(), strict=True):
        kinds = [list(kind) for kind in dict.fromkeys(tuple(installed[number]) for number in numbers)]
        assert json.loads(line) == [kinds, kinds, 0 if kinds else 100], visible


HOSTED = """
    import os, sys
    if os.environ.get("HOOK"):  # as PyInstaller runs it, before the application's script
        import runpy, jitwarm
        runpy.run_path(f"{jitwarm.__path__[0]}/integrations/pyinstaller/rthooks/pyi_rth_jitwarm.py")
    print("ran", file=open("runs", "a"), flush=True)
    if os.path.getsize("runs") == len("ran\\n"):
        from jitwarm.targets.gpu import gpus
        sys.frozen, sys.executable = bool(os.environ.get("FROZEN")), os.path.abspath("app")
        for os.environ["CUDA_VISIBLE_DEVICES"] in ("1,0", "GPU-a1"):
            print(gpus.kinds())
        assert not gpus.driver_is_started()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "children"),
    [({"FROZEN": 1}, 0), ({"FROZEN": 1, "HOOK": 1}, 2), ({}, 2)],
    ids=["frozen", "frozen with the hook", "embedded in a server"],
)
def test_an_application_that_is_not_python_does_not_run_again_to_find_the_gpus(project, driver, host, children):
    project.write({"main.py": HOSTED, "app": f'#!/bin/sh\nexec "{sys.executable}" main.py "$@"'}, prelude="")
    (project.folder / "app").chmod(0o755)
    assert project.python("main.py", env=driver.env("9.0,8.6") | host).stdout == "[(8, 6), (9, 0)]\n[(8, 6)]\n"
    assert project.read("runs") == "ran\n" and len(driver.calls("init")) == children


def test_in_the_exclusive_mode_a_second_process_gets_no_context(project, driver):
    program = """
        import ctypes, subprocess, sys
        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        driver.cuInit(0)
        print(*(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), int(each)) for each in sys.argv[1:]), flush=True)
        if len(sys.argv) == 2:
            subprocess.run([sys.executable, "main.py", "0", "1"])
    """
    env = driver.env("9.0,9.0") | {"DRIVER_EXCLUSIVE": 1}
    assert project.write({"main.py": program}, prelude="").python("main.py", 0, env=env).stdout == "0\n46 0\n"


def test_a_tegra_runs_only_its_own_code_and_no_other_gpu_runs_that():
    assert architectures.older_that_run_on((8, 9)) == [(8, 6), (8, 0)]
    for alone in ((5, 3), (6, 2), (7, 2), (8, 7), (9, 0), (10, 3), (12, 1)):
        assert architectures.older_that_run_on(alone) == []


@pytest.mark.skipif(not importlib.util.find_spec("cuda"), reason="needs the CUDA toolkit")
def test_a_family_stands_for_its_members():
    assert {"sm_100", "sm_103"} <= set(architectures.expand("sm_100f")) and architectures.expand("sm_100a") == [
        "sm_100"
    ]
    assert "sm_100" not in architectures.expand("sm_103f") and "sm_120" not in architectures.expand("sm_100f")


def test_a_suffix_that_cannot_be_built_is_refused_with_its_place(project):
    project.write({"manifest.yaml": "version: 1\ncuda: {arch: [sm_80a]}\nfunctions: []"})
    done = project.jitwarm("warm", "manifest.yaml", status=None)
    assert done.returncode and "manifest.yaml: there is no sm_80a: that suffix starts with sm_90" in done.stderr
    done = project.jitwarm("inspect", "m:f", "(f4,)", "--cuda-arch", "sm_100f", status=2)
    assert "sm_100f is a family of architectures" in done.stderr
