"""With JITWARM_DEBUG=raise a bug of jitwarm's gets past its handlers, and the errors that they are there for do not."""

import ast
import os
import runpy
import shutil
import sys

import pytest
from support import source

from jitwarm.core import faults

needs_columns = pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 cannot say which call failed")

MODULE = """
import json, os, pickle, numpy as np
class Own:
    def method(self, one): pass
def own(one): pass
def run(users_function, thing=Own(), nothing=None):
    {}
"""
BUGS = [
    "os.gone",
    "gone",
    "{}['gone']",
    "[][0]",
    "1 + nothing",
    "1 / 0",
    "a, b = [1]",
    "assert nothing",
    "from jitwarm.core import gone",
    "import jitwarm.gone",
    "[each.gone for each in [1]]",
    *(
        pytest.param(call, marks=needs_columns)
        for call in ("own()", "own(own(1), 2)", "thing.method()", "Own(1)", "nothing()", "len(1)", "', '.join([1])")
    ),
]
NO_BUGS = [
    "raise TypeError('on purpose')",
    "open('/no/such/file')",
    "import no_such_module",
    "getattr(os, 'gone')",
    "float('text')",
    "json.loads('{')",
    "pickle.dumps(os)",
    "np.negative('text')",
    "users_function(1)",
    "own(users_function())",
    "own(*[1, 2])",
]


@pytest.fixture
def run_as_jitwarm(tmp_path):
    """Runs a statement in a module that has a name of jitwarm's."""

    def run(statement):
        (path := tmp_path / "planted.py").write_text(MODULE.format(statement))
        runpy.run_path(str(path), run_name="jitwarm.planted")["run"](lambda one: one.gone)

    return run


def gets_past(handler, action, *args):
    try:
        with handler:
            action(*args)
            pytest.fail("it raised nothing")
    except Exception:
        return True
    return False


@pytest.mark.parametrize("statement", BUGS)
def test_a_bug_raises_only_with_the_variable(run_as_jitwarm, statement, monkeypatch):
    assert gets_past(faults.tolerate(Exception), run_as_jitwarm, statement)
    monkeypatch.delenv("JITWARM_DEBUG")
    assert not gets_past(faults.tolerate(Exception), run_as_jitwarm, statement)


@pytest.mark.parametrize("statement", NO_BUGS)
def test_an_expected_error_is_still_stopped(run_as_jitwarm, statement):
    assert not gets_past(faults.tolerate(Exception), run_as_jitwarm, statement)


def test_a_kind_that_the_handler_names_is_still_stopped(run_as_jitwarm):
    assert not gets_past(faults.tolerate(LookupError), run_as_jitwarm, "{}['gone']")
    assert gets_past(faults.tolerate(LookupError, Exception), run_as_jitwarm, "os.gone")


def test_no_outer_handler_stops_a_fault_that_has_been_raised():
    def wraps_the_fault():
        try:
            faults.contain(OSError("of a kind that is no bug"), "a test")
        except OSError as error:
            raise RuntimeError("as Numba or the program might") from error

    assert gets_past(faults.tolerate(OSError), faults.contain, OSError("of a kind that is no bug"), "a test")
    assert gets_past(faults.tolerate(RuntimeError), wraps_the_fault)


# The rest put a bug into a copy of jitwarm, and run that.

FILES = {
    "lib.py": "f, g = njit(lambda x: x + 1), njit(lambda x: x + 2)",
    "m.yaml": "functions: [{function: 'lib:f', signatures: [i8]}]",
}
BUG = "'NoneType' object has no attribute 'planted'"


def plant(project, file, function):
    """Make the first statement of `function` a bug."""
    copy = shutil.copytree(source.ROOT, project.root / "copy" / "jitwarm")
    tree = ast.parse((copy / file).read_text())
    (found,) = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == function)
    found.body.insert(0, ast.parse("None.planted").body[0])
    (copy / file).write_text(ast.unparse(tree))
    project.env["PYTHONPATH"] = f"{copy.parent}{os.pathsep}{project.environment()['PYTHONPATH']}"


def check(project, *arguments, status=0):
    """The bug ends the program with its traceback. Without the variable a handler stops it, and `status` results."""
    raised = project.python(*arguments, status=1).stderr
    assert raised.startswith("Traceback") and "None.planted" in raised and raised.rstrip().endswith(BUG)
    done = project.python(*arguments, env={"JITWARM_DEBUG": None}, status=status)
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def test_behind_the_handler_for_a_calls_arguments(project):
    plant(project.write(FILES), "targets/cpu/ufunc_methods.py", "_operand")
    program = (
        "import jitwarm, numba; add = numba.vectorize(lambda a, b: a + b); print(jitwarm.explain(add.reduce, [1]))"
    )
    assert BUG in check(project, "-c", program)


def test_behind_the_handler_for_an_item_of_a_warm_up(project):
    plant(project.write(FILES), "signature/build.py", "_build")
    assert BUG in check(project, "-c", "import jitwarm; print(*jitwarm.warm('m.yaml').failed)")


def test_in_the_thread_that_reads_a_source(project):
    pytest.importorskip("fsspec")
    plant(project.write(FILES), "store/remote/client.py", "_read")
    project.env["JITWARM_SOURCES"] = (project.root / "source").as_uri()
    assert "[source-failed]" in check(project, "-c", "import jitwarm, lib; jitwarm.enable(); lib.f(1)")


def test_in_a_worker(project):
    plant(project.write(FILES), "build/workers/making.py", "_make_ready")
    assert "1 failed" in check(project, "-m", "jitwarm", "warm", "m.yaml", status=1)


def test_in_a_worker_that_guesses(project):
    project.write(FILES).jitwarm("record", "--store", "other", "-o", "m.yaml", "-c", "import lib; lib.f(1), lib.g(1)")
    plant(project, "build/workers/guessing.py", "guess")
    said = check(project, "-m", "jitwarm", "warm", "m.yaml", "-j", "2")
    assert "0 failed" in said and "[guess-failed]" in said
