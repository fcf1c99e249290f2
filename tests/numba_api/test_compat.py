"""On a Python that is newer than jitwarm, programs run as they do without a store."""

NEWER = """
from jitwarm.numba_api import compat
compat.CHECKED_PYTHONS = ("3.8", "3.9")
import jitwarm
jitwarm.enable()
print(probe.compiles(njit(lambda x: x + 1), 1), njit(lambda x: x + 2)(1))
try:
    with jitwarm.strict(): njit(lambda: 1)()
except jitwarm.JitwarmError: print("refused")
"""


def test_an_unchecked_python_says_so_once_and_neither_loads_nor_stores(project):
    project.script("import jitwarm; jitwarm.enable(); print(njit(lambda x: x + 1)(1))")
    stored = set(project.store.rglob("*"))
    done = project.script(NEWER)
    assert done.stdout == "True 3\nrefused\n"
    assert done.stderr.count("[unsupported-python]") == 1
    assert set(project.store.rglob("*")) == stored
