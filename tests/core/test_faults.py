"""A fault of jitwarm's is contained, and an exception of the program's is not."""

import ast
import logging
import signal
import types

import pytest
from support import handlers, source

from jitwarm.core import faults
from jitwarm.core.patches import Patches


@pytest.fixture
def patched(monkeypatch):
    """Wraps a function that counts its calls, and gives the namespace that holds it."""
    monkeypatch.delenv("JITWARM_DEBUG")
    monkeypatch.setattr(faults.seen, "warned", False)
    owner = types.SimpleNamespace(calls=[], heard=[])
    owner.halve = lambda x: owner.calls.append(x) or 8 // x

    def wrap(wrapper):
        Patches(owner.heard.append).wrap(owner, "halve", wrapper)
        return owner

    return wrap


@pytest.mark.parametrize("wrapper", [lambda original, x: x.gone, lambda original, x: original(x).gone])
def test_the_original_runs_once_whenever_its_wrapper_fails(patched, wrapper, caplog):
    owner = patched(wrapper)
    assert [owner.halve(2), owner.halve(4)] == [4, 2] and owner.calls == [2, 4] and len(owner.heard) == 2
    assert [record.levelno for record in caplog.records] == [logging.WARNING] and "gone" in caplog.text


@pytest.mark.parametrize("wrapper", [lambda original, x: original(x), lambda original, x: x.gone])
def test_an_error_of_the_original_is_the_programs(patched, wrapper):
    owner = patched(wrapper)
    with pytest.raises(ZeroDivisionError):
        owner.halve(0)
    assert owner.calls == [0] and not owner.heard


def test_the_debug_variable_makes_a_fault_raise(patched, monkeypatch):
    monkeypatch.setenv("JITWARM_DEBUG", "raise")
    with pytest.raises(AttributeError):
        patched(lambda original, x: x.gone).halve(2)


def keeps_its_arguments(number, frame):
    signal.signal(number, signal.SIG_IGN)
    raise TimeoutError("too late")


def drops_its_arguments(number, frame):
    del number, frame
    raise TimeoutError("too late")


@pytest.mark.parametrize("handler", [keeps_its_arguments, drops_its_arguments])
def test_what_a_signal_handler_raises_gets_through(patched, handler):
    def wrapper(original, x):
        with faults.tolerate(OSError):
            signal.raise_signal(signal.SIGTERM)

    previous = signal.signal(signal.SIGTERM, handler)
    try:
        with pytest.raises(TimeoutError):
            patched(wrapper).halve(2)
    finally:
        signal.signal(signal.SIGTERM, previous)


def test_no_broad_handler_drops_an_error_unseen():
    """The command line and the report run no code of the program's, and a remote is read in a thread of its own."""
    silent = []
    for path in source.FILES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ExceptHandler) and path.parent.name not in ("cli", "report", "remote"):
                broad = {"Exception", "OSError"} & {getattr(n, "id", "") for n in ast.walk(node.type)}
                raises_again = any(isinstance(each, ast.Raise) and each.exc is None for each in ast.walk(node))
                if broad and not raises_again and "faults." not in ast.unparse(node):
                    silent.append(f"{path}:{node.lineno}")
    assert silent == []


# The handlers that need not ask `faults`, by file and function, and why.
EXCUSED = {
    ("cli/run.py", "run"): "it prints the traceback and exits, as Python does",
    ("core/patches.py", "patched"): "the error goes to `faults.contain` once the original has run",
    ("report/log.py", "__init__"): "a damaged log raises these in `_shared`, which is one line",
    ("report/log.py", "_texts"): "the same",
    ("store/codec.py", "decode_entry"): "damaged bytes raise these",
    ("store/codec.py", "decode_hint"): "the same",
    ("store/remote/catalog.py", "decode"): "the same",
    ("store/remote/files.py", "run"): "the thread that waits for this one asks",
    ("targets/cpu/ufunc.py", "_predict_elementwise"): "NumPy says with a TypeError that it has no loop",
    ("build/timings.py", "read"): "a damaged file raises these",
    ("build/scheduler.py", "_run"): "the thread that waits for this one raises the error",
}


def test_no_handler_hides_a_bug_from_the_debug_variable():
    """A clause that could catch a bug must call `faults.expected` or `faults.contain`, or end with `raise`."""
    found = [
        (path.relative_to(source.ROOT).as_posix(), function)
        for path in source.ENGINE
        for function in handlers.Module(path.read_text()).hiding()
    ]
    assert sorted(found) == sorted(EXCUSED)


@pytest.mark.parametrize(
    ("text", "hides"),
    [
        ("try: other()\nexcept: pass", True),
        ("try: other()\nexcept (OSError, Exception) as e: raise Wrong from e", True),
        ("try: other()\nexcept Exception:\n if rare: raise", True),
        ("try: other()\nexcept Exception: clean(); raise", False),
        ("try: other()\nexcept Exception as e: faults.expected(e)", False),
        ("try: other()\nexcept KeyError: pass", False),
        ("try: own()\nexcept KeyError: pass", True),
        ("try: own()\nexcept OSError: pass", False),
        ("try: own()\nexcept KeyError as e: faults.expected(e)", False),
        ("try: own()\nexcept KeyError as e: faults.expected(e, KeyError)", True),
        ("with tolerate(Exception): own()", False),
        ("KINDS = OSError, TypeError\nwith faults.tolerate(*KINDS): own()", True),
    ],
)
def test_the_scan_tells_handlers_apart(text, hides):
    assert bool(handlers.Module(f"from jitwarm.core import own\n{text}").hiding()) == hides
