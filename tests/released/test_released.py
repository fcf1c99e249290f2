"""Programs written against a release, and the files that it wrote, keep working. Each folder here is a release."""

import json
import shutil
import sys
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/manifest.yaml"))
PRINTS = "7.0 15.0 1.0 2.0 6.0 1.0\n"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, project):
    shutil.copytree(request.param, project.folder, dirs_exist_ok=True)
    return project


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the captures hold Python 3.11's bytecode")
def test_its_manifest_and_captures(release):
    warmed = release.jitwarm("warm", "manifest.yaml", "-j", 1, "--target", "cpu", "--timeout", 600, "--json")
    assert len(json.loads(warmed.stdout)["compiled"]) >= 6
    release.jitwarm("check", "manifest.yaml", "--stored", "-q")
    options = "--manifest", "manifest.yaml", "--strict", "--no-compile", "--log", "new.jsonl"
    assert release.jitwarm("run", *options, "app.py").stdout == PRINTS
    variables = {"JITWARM_MANIFEST": "manifest.yaml", "JITWARM_STRICT": 1, "JITWARM_NO_COMPILE": 1}
    assert release.python("app.py", env=variables).stdout == PRINTS
    release.jitwarm("record", "--check", "-o", "manifest.yaml", "app.py")
    release.jitwarm("report", "log.jsonl", "new.jsonl", "--json", "--html", "page.html", "--trace", "trace.json")


def test_its_log_and_bundle(release):
    assert "in_the_script" in release.jitwarm("report", "log.jsonl", "--json").stdout
    release.jitwarm("store", "import", "store.bundle")
    assert "in_the_script" in release.jitwarm("store", "list", "--json").stdout
    for verb in ("info", "verify --repair", "prune --limit 1GB --older-than 30d", "export b", "clear"):
        release.jitwarm("store", *verb.split())


def test_its_programs(release):
    assert "define" in release.jitwarm("inspect", "made:gained", "(float64,)", "--show", "llvm", "--debug").stdout
    assert release.python("api.py").stdout == "fine\n"


def test_a_new_capture_names_no_module_of_jitwarm(release):
    release.jitwarm("record", "-o", "new.yaml", "app.py")
    captures = list(release.folder.glob("new.captured/*"))
    assert len(captures) == 5 and not any(b"jitwarm" in each.read_bytes() for each in captures)
    assert release.jitwarm("run", "--manifest", "new.yaml", "--strict", "app.py").stdout == PRINTS


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the captures hold Python 3.11's bytecode")
@pytest.mark.parametrize(
    "folder", [each for each in RELEASES if (each / "remote").exists()], ids=lambda each: each.name
)
def test_its_remote(project, folder):
    shutil.copytree(folder, project.folder, dirs_exist_ok=True)
    url, secret = (project.folder / "remote").as_uri(), {"JITWARM_SECRET": "released"}
    project.jitwarm("store", "pull", url, "--store", "pulled", env=secret)
    assert "in_the_script" in project.jitwarm("store", "list", "--store", "pulled", "--json").stdout
    project.jitwarm("warm", "manifest.yaml", "--from", "store.bundle", "--push", url, env=secret)
    options = "--store", "off", "--from", url, "--manifest", "manifest.yaml", "--on-miss", "raise", "--no-compile"
    assert project.jitwarm("run", *options, "app.py").stdout == PRINTS
    project.jitwarm("record", "--prune", "--require-all", "-o", "manifest.yaml", "app.py")
    project.jitwarm("run", "--verify", "app.py")
