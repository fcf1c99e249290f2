"""Run a program once for each name on the command line, as if Numba had renamed that. Prints the findings as JSON.

The name is changed where jitwarm's source uses it, and left as it is in the inventory. So the check at the start finds
nothing wrong, and the fault has to be contained where it happens.
"""

import ast
import importlib.machinery
import json
import logging
import os
import sys
import traceback

import numba
import numpy as np
import probe
from numba.experimental import jitclass


def rename(name):
    def get_code(loader, module):
        source = loader.get_data(loader.path)
        if not module.startswith("jitwarm.") or "inventory" in module or name.encode() not in source:
            return plain(loader, module)
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                is_our_own = ast.unparse(node.value) == "process"  # jitwarm's state has an `add` too
                node.attr += "" if is_our_own else "_renamed"
            elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "wrap":
                for argument in filter(lambda each: getattr(each, "value", "") == name, node.args[1:2]):
                    argument.value = f"{name}_renamed"
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("numba"):
                for alias in filter(lambda each: each.name == name, node.names):
                    alias.name, alias.asname = f"{name}_renamed", alias.asname or name
        return compile(tree, loader.path, "exec")

    plain = importlib.machinery.SourceFileLoader.get_code
    importlib.machinery.SourceFileLoader.get_code = get_code


def work():
    """One of each kind of callable."""
    inner = numba.njit(lambda x: x * 2)

    @numba.njit
    def outer(n):
        return inner(n) if n < 2 else outer(n - 1)

    class Box:
        def __init__(self, x):
            self.x = x

    results = [outer(3), numba.vectorize(lambda x: x + 1)(np.ones(1))[0], numba.cfunc("i8(i8)")(lambda x: -x).ctypes(4)]
    return [*map(float, results), jitclass([("x", numba.int64)])(Box)(7).x]


def with_the_store():
    import jitwarm

    warnings = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: warnings.append(record.getMessage())
    logging.getLogger("jitwarm").addHandler(handler)
    jitwarm.enable()
    return {"answer": work(), "warnings": warnings}


def under_strict():
    import jitwarm

    logging.getLogger("jitwarm").setLevel(logging.ERROR)
    passed = []
    for make in (numba.njit, numba.vectorize, numba.cfunc("i8(i8)")):
        before = probe.passes.count
        try:
            with jitwarm.strict():
                make(lambda x: x + 5)(1)
        except jitwarm.JitwarmError:
            continue
        passed.append(probe.passes.count - before)
    return {"passed in silence": passed}


def in_a_fork(name, task):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.environ["JITWARM_STORE"] += name
            rename(name)
            found = task()
        except BaseException:
            found = {"raised": traceback.format_exc()}
        os.write(writing, json.dumps(found).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    return json.loads(text) if not os.waitpid(child, 0)[1] else {"raised": "the process died"}


if __name__ == "__main__":
    assert "jitwarm" not in sys.modules
    work()  # so that no fork has to wake the compiler
    tasks = with_the_store, with_the_store, under_strict
    print(json.dumps({name: [in_a_fork(name, task) for task in tasks] for name in sys.argv[1:]}))
