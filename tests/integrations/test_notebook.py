"""`%load_ext jitwarm` and the HTML forms, in a real kernel."""

import json
import re
import sys
from html.parser import HTMLParser

import pytest

jupyter_client = pytest.importorskip("jupyter_client")
pytest.importorskip("ipykernel")

CELL = """
import numpy as np
from numba import njit

GAIN = 2

@njit
def total(values):
    return GAIN * values.sum()

total(np.arange(4.0))
"""


class Kernel:
    def __init__(self, project):
        from jupyter_client.kernelspec import KernelSpecManager

        spec = project.root / "kernels" / "here"
        spec.mkdir(parents=True)
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        (spec / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "here", "language": "python"}))
        self._manager = jupyter_client.KernelManager(
            kernel_name="here",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(spec.parent)]),
            connection_file=str(project.root / "connection.json"),
            ip="127.0.0.1",
        )
        self._manager.start_kernel(
            cwd=project.folder, env=project.environment({"IPYTHONDIR": project.root / "ipython"})
        )
        self._connect()

    def _connect(self):
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(timeout=120)
        self.run("import probe")

    def run(self, code):
        """The cell's result by MIME type, and under "lines" what it printed."""
        shown, printed = {}, []

        def keep(message):
            shown.update(message["content"].get("data", {}))
            printed.append(message["content"].get("text", ""))

        reply = self._client.execute_interactive(code, output_hook=keep, timeout=300)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return shown | {"lines": [re.sub(r"in [\d.]+ s", "in _ s", line) for line in "".join(printed).splitlines()]}

    def restart(self):
        self._client.stop_channels()
        self._manager.restart_kernel(now=True)
        self._connect()

    def close(self):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(project):
    kernel = Kernel(project)
    yield kernel
    kernel.close()


def test_a_line_for_each_compile_and_none_after_a_restart(kernel):
    kernel.run("%load_ext jitwarm")
    first = kernel.run(CELL)
    assert first["lines"] == ["jitwarm: compiled total(float64[::1],) in _ s: no signature of this function is ready"]
    (strided,) = kernel.run("total(np.arange(4.0)[::2])")["lines"]
    assert "values: a strided view" in strided and "np.ascontiguousarray(values)" in strided

    kernel.restart()
    kernel.run("%load_ext jitwarm")
    assert kernel.run(CELL) == {"text/plain": first["text/plain"], "lines": []}
    assert kernel.run("probe.passes.count")["text/plain"] == "0"

    kernel.run("%reload_ext jitwarm")
    edited = kernel.run(CELL.replace("GAIN = 2", "GAIN = 3"))
    assert edited["text/plain"] == "18.0"
    assert len(edited["lines"]) == 1 and "global GAIN was 2, is 3" in edited["lines"][0]

    kernel.run("%unload_ext jitwarm")
    before = kernel.run("probe.passes.count")
    assert kernel.run(CELL)["lines"] == []
    assert kernel.run("probe.passes.count") != before


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f" {data}"


def test_html_forms_keep_names_as_text(kernel):
    kernel.run("%load_ext jitwarm")
    kernel.run("""
import jitwarm, numba
def echo(x): return x
echo.__qualname__ = "<img src=x>"
echo = numba.njit(echo)
echo(1)
""")
    entry = {"factory": "builtins:float", "args": ["<img src=x>"], "signatures": ["(int64,)"]}
    manifest = {"version": 1, "functions": [entry]}
    for code, words in {
        "jitwarm.explain(echo, 1.5)": ["would compile for (float64,)", "nearest ready signature: (int64,)"],
        "jitwarm.stats()": ["0 store hits, 1 misses", "compiled", "(int64,)"],
        "jitwarm.stats(echo)": ["0 store hits, 1 misses", "compiled", "(int64,)"],
        f"jitwarm.warm({manifest})": ["1 failed", "builtins:float"],
    }.items():
        page = Page(kernel.run(code)["text/html"])
        assert all(each in page.text for each in [*words, "<img src=x>"]), page.text
        assert "img" not in page.tags


def test_the_extension_costs_a_plain_import_nothing(project):
    program = """
        import sys
        before = set(sys.modules)
        import jitwarm
        assert set(sys.modules) - before == {"jitwarm"}
        jitwarm.enable()
        jitwarm.load_ipython_extension(None)
        jitwarm.unload_ipython_extension(None)
        assert "numba" not in sys.modules and jitwarm.runtime.session.is_on()
    """
    project.write({"main.py": program}, prelude="").python("main.py")
