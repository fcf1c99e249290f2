"""The wheel, the sdist and a git URL each install outside the checkout and do the main job. Needs a package index."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_an_install_does_the_main_job(tmp_path, form):
    if form == "git":
        source = f"git+{ROOT.as_uri()}"
    else:
        run(sys.executable, "-m", "build", f"--{form}", "--outdir", tmp_path / "dist", ROOT)
        (source,) = (tmp_path / "dist").iterdir()
    run(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    run(programs / "pip", "install", "--no-deps", source, cwd=tmp_path)
    # The dependencies are borrowed from this environment. Its .pth files, and so its jitwarm, are not.
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = {"cwd": tmp_path, "env": {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": ""}}
    printed = run("bash", ROOT / "examples" / "quickstart" / "demo.sh", **options)
    assert printed.count("mean distance to the nearest point: 0.07") == 3 and "1 compiled" in printed

    options["env"]["JITWARM_ENABLE"] = "1"
    where = "import sys, numba; print(sys.modules['jitwarm'].__file__)"
    assert run(programs / "python", "-c", where, **options).startswith(str(site))
    assert (site / "jitwarm.start").read_text() == "_jitwarm_start:main\n"
    assert (site / "jitwarm" / "py.typed").exists() and (site / "jitwarm" / "report" / "assets" / "page.html").exists()
    run(programs / "jitwarm", "on", **options)
    run(programs / "pip", "uninstall", "-y", "jitwarm", **options)
    assert subprocess.run([programs / "python", "-c", "import numba"], capture_output=True, **options).stderr == b""
