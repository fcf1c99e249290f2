"""Log the calls that Python makes to jitted functions under plain Numba, and repeat them on a native package.

    call_log.py note SCRIPT ARGS...    run a script
    call_log.py note MODULE...         import each module, and call its `run`
    call_log.py repeat                 without Numba; prints what became of each call, as JSON

`note` writes calls.pickle, and m.yaml with the signatures. A call is logged if its function has a name.
"""

import hashlib
import importlib
import io
import json
import os
import pickle
import re
import runpy
import sys
import warnings
from operator import attrgetter
from pathlib import Path

import numpy as np


def outcome(function, args, kwargs):
    """The result or the error, and as text both that and the arguments afterwards."""
    try:
        result, error = function(*args, **kwargs), None
    except Exception as raised:
        result, error = None, raised
    shown = "a generator" if hasattr(result, "__next__") else result
    with np.printoptions(override_repr=described) if np.__version__ >= "2.1" else np.printoptions(floatmode="unique"):
        text = repr((shown, error, [each for each in args if not callable(each)]))
    return result, error, re.sub(r" at 0x\w+", "", text)


def described(array):
    return f"{array.dtype}{array.shape}:{hashlib.sha1(repr(array.tolist()).encode()).hexdigest()}"


def note(arguments):
    from numba.core.dispatcher import Dispatcher
    from numba.core.errors import NumbaError
    from numba.np.ufunc.dufunc import DUFunc
    from numba.np.ufunc.gufunc import GUFunc

    from jitwarm.core import origins, registry
    from jitwarm.signature.names import importable_name

    calls, entries, script = [], {}, arguments[0] if arguments[0].endswith(".py") else None

    def logged(plain):
        def call(function, *args, **kwargs):
            name = importable_name(function) or "numba:"
            module, backend = name.partition(":")[0], registry.backend_for(function)
            if origins.is_toolchain_module(module):
                return plain(function, *args, **kwargs)
            before, given = {each.args for each in backend.present(function)}, _pickled((args, kwargs))
            result, error, text = outcome(lambda *a, **k: plain(function, *a, **k), args, kwargs)
            if given and not isinstance(error, NumbaError):
                earlier = [other for other in entries if other.startswith(f"{module}:")]
                entry = entries.setdefault(name, {"function": name, "after": earlier[-1:], "signatures": []})
                entry |= {"script": script} if module == "__main__" else {}
                new = [each for each in backend.present(function) if each.args not in before or not entry["signatures"]]
                entry["signatures"] += [each.signature for each in new]
                calls.append((name, given, text))
            if error:
                raise error
            return result

        return call

    for cls in (Dispatcher, DUFunc, GUFunc):
        cls.__call__ = logged(cls.__call__)
    try:
        if script:
            sys.argv = arguments
            runpy.run_path(script, run_name="__main__")
        # All imports come first, as in a build, since some change the state of the whole process.
        for module in list(map(importlib.import_module, () if script else arguments)):
            outcome(module.run, (), {})
    finally:
        Path("calls.pickle").write_bytes(pickle.dumps([(*each, script) for each in calls]))
        Path("m.yaml").write_text(json.dumps({"functions": [each for each in entries.values() if each["signatures"]]}))


def _pickled(value):
    """None if it takes Numba, or the program, to load it."""

    class Plain(pickle.Unpickler):
        def find_class(self, module, name):
            return super().find_class(module if module.startswith(("numpy", "builtins")) else "", name)

    try:
        Plain(io.BytesIO(data := pickle.dumps(value))).load()
    except Exception:
        return None
    return data


def repeat():
    importlib.import_module("without_numba")
    found = []
    for name, given, expected, script in pickle.loads(Path("calls.pickle").read_bytes()):
        module, _, attribute = name.replace("__main__:", f"{Path(script or '').stem}:").partition(":")
        try:
            function = attrgetter(f"{module}.{attribute}")(importlib.import_module("fast"))
        except AttributeError:
            found.append((name, "not built"))
            continue
        text = outcome(function, *pickle.loads(given))[2]
        found.append(
            (name, "same" if text == expected else "not built" if "has no code" in text else f"{text}, not {expected}")
        )
    Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.path.insert(0, os.getcwd())
    note(sys.argv[2:]) if sys.argv[1] == "note" else repeat()
