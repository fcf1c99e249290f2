"""examples/service under gunicorn, on loopback."""

import json
import os
import platform
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

import jitwarm

pytest.importorskip("gunicorn")
pytest.importorskip("flask")
pytest.importorskip("prometheus_client")

EXAMPLE = Path(__file__).parents[2] / "examples" / "service"
WITNESS = Path(__file__).parents[1] / "support" / "witness.py"
SMOOTH = "/smooth", {"values": [1, 2, 3, 6], "window": 2}
NOT_READY = "jitwarm_signatures_not_ready"
SMOOTHED = 200, {"averages": [1.5, 2.5, 4.5]}


class Service:
    """A copy of the example where any user can reach it. Every Python process there notes its compiles."""

    def __init__(self, root):
        self.root, self.app, self.seen = root, root / "app", root / "tmp"
        root.chmod(0o755)
        shutil.copytree(EXAMPLE, self.app, ignore=shutil.ignore_patterns("__pycache__"))
        self.seen.mkdir()
        self.seen.chmod(0o1777)
        shutil.copy(WITNESS, root / "sitecustomize.py")
        self.python = sys.executable
        own = {"PYTHONPATH": root, "WITNESS": self.seen, "TMPDIR": self.seen, "JITWARM_STORE": self.app / "store"}
        self.env = os.environ | {name: str(value) for name, value in own.items()} | {"PYTHONDONTWRITEBYTECODE": "1"}

    def compiles(self):
        path = self.seen / "compiles"
        return [line.split()[:2] for line in path.read_text().splitlines()] if path.exists() else []

    @contextmanager
    def running(self, **options):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            command = [self.python, "-m", "gunicorn", "--bind", f"fd://{listener.fileno()}"]
            server = subprocess.Popen(command, cwd=self.app, env=self.env, pass_fds=[listener.fileno()], **options)
        try:
            yield psutil.Process(server.pid)
        finally:
            server.terminate()
            assert server.wait(60) == 0

    def ask(self, path, body=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, data, {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read().decode()
            return response.status, json.loads(text) if text.startswith("{") else text
        finally:
            connection.close()

    def metric(self, name):
        (value,) = re.findall(rf"^{re.escape(name)} (.*)", self.ask("/metrics")[1], re.MULTILINE)
        return float(value)

    def warmed(self):
        for _ in range(1200):
            status, body = self.ask("/ready")
            if not body["warming"].endswith("so far"):
                return status, body
            time.sleep(0.1)
        pytest.fail("it never finished warming")

    def as_another_user(self):
        """Root often keeps Python and the checkout where no one else can read, so the user gets links to them."""
        stdlib, site = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
        if not is_public(stdlib):
            home = self._published(Path(sys.base_prefix), "python", "site-packages", "test", "include", "share")
            self.python = home / Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve())
            self.env |= {"PYTHONHOME": str(home), "LD_LIBRARY_PATH": str(home / "lib")}
        elif not is_public(Path(self.python).parent):
            self.python = Path(self.python).resolve()
        site = site if is_public(site) else self._published(site, "site")
        self._published(Path(jitwarm.__file__).parent, "jitwarm")
        self.env |= {"PYTHONPATH": f"{self.root}{os.pathsep}{site}", "HOME": "/nonexistent"}
        user, group = map(int, instruction("USER").split(":"))
        return {"user": user, "group": group, "extra_groups": []}

    def _published(self, folder, name, *ignored):
        def link(source, target):
            try:
                os.link(os.path.realpath(source), target)
            except OSError:
                shutil.copy(source, target)

        ignore = shutil.ignore_patterns(*ignored)
        return shutil.copytree(folder, self.root / name, copy_function=link, ignore=ignore, symlinks=True)


def is_public(folder):
    return all(each.stat().st_mode & 0o001 for each in (folder.resolve(), *folder.resolve().parents))


def instruction(start):
    return re.search(rf"^{start} (.*)", (EXAMPLE / "Dockerfile").read_text(), re.MULTILINE)[1]


@pytest.fixture
def service():
    with tempfile.TemporaryDirectory() as folder:
        yield Service(Path(folder))


@pytest.mark.slow
def test_from_a_cold_start_no_request_compiles(service):
    hold = service.seen / "hold-moving_average"
    hold.touch()
    with service.running() as master:
        assert service.ask("/live")[0] == 200
        assert service.ask("/ready")[0] == 503 and service.metric(NOT_READY) == 1
        hold.unlink()
        status, body = service.warmed()
        assert status == 200 and body["warming"].startswith("1 compiled")
        assert [service.ask(*SMOOTH) for _ in range(4)] == [SMOOTHED] * 4
        for values, window in ([[1]], 1), ([1], 2), ([1], 1.0), ("text", 1), ([None], 1):
            assert service.ask("/smooth", {"values": values, "window": window})[0] == 400

        for worker in master.children():  # their successors are forked from a master that has never linked the code
            worker.terminate()
            worker.wait(60)
        assert service.ask(*SMOOTH) == SMOOTHED and service.ask("/ready")[0] == 200
        # One load in each worker that has had a request, those that are gone included.
        assert service.metric('jitwarm_events_total{miss="false",outcome="load"}') in (2, 3)
        assert service.metric(NOT_READY) == service.metric("jitwarm_compile_seconds_count") == 0
    assert service.compiles() == [["moving_average", "warmer"]]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the Dockerfile builds for x86-64")
@pytest.mark.slow
def test_the_steps_of_the_dockerfile(service):
    """Warm on another CPU, make everything read-only, and serve as another user if the tests run as root."""
    warm = [sys.executable, "-m", "jitwarm", *shlex.split(instruction("RUN jitwarm"))]
    builder = service.env | {"NUMBA_CPU_NAME": "k8", "NUMBA_CPU_FEATURES": ""}
    subprocess.run(warm, cwd=service.app, env=builder, check=True)
    (service.seen / "compiles").unlink()
    files = sorted([service.app, *service.app.rglob("*")])
    for path in files:
        path.chmod(path.stat().st_mode & ~0o222)
    user = service.as_another_user() if os.getuid() == 0 else {}
    with service.running(**user) as master:
        status, body = service.warmed()
        assert status == 200 and body["warming"].startswith("0 compiled, 1 loaded")
        assert service.ask(*SMOOTH) == SMOOTHED
        assert master.uids().real != 0
    assert service.compiles() == []
    assert sorted([service.app, *service.app.rglob("*")]) == files


@pytest.mark.slow
def test_a_stale_manifest_is_never_ready_and_compiles_nothing_for_a_request(service, capfd):
    manifest = service.app / "manifest.yaml"
    manifest.write_text(manifest.read_text().replace("float64[::1]", "float64"))
    with service.running():
        status, body = service.warmed()
        assert status == 503 and "manifest.yaml:5: smoothing:moving_average" in body["failed"][0]
        assert service.ask(*SMOOTH)[0] == 500
        assert service.metric('jitwarm_events_total{miss="true",outcome="refused"}') == service.metric(NOT_READY) == 1
    assert "UnplannedCompileError: smoothing:moving_average would compile" in capfd.readouterr().err
    assert service.compiles() == [["moving_average", "warmer"]]
