"""Do during warming the imports that a signature's first call would trigger, so that the call only links.

A module is imported only if a signature needs it. The call starts the thread pool, as the program may yet fork.
"""

from __future__ import annotations

import importlib
import sys

from jitwarm.cache.plan import Plan
from jitwarm.linking import library
from jitwarm.numba_api import replaced

# By a part of a type's name: what Numba imports to find the type of such an argument, or to return such a value.
_FOR_ARGUMENTS = {
    "FunctionType": "numba.experimental.function_type",
    **dict.fromkeys(("DictType", "ListType", "bytes(", "bytearray(", "memoryview("), "numba.core.typing.bufproto"),
}
_FOR_RESULTS = {"DictType": "numba.typed.typeddict", "ListType": "numba.typed.typedlist"}


def prepare(plan: Plan) -> None:
    *_, called = steps = list(plan.steps.values())
    request, imported = called.request, len(sys.modules)
    arguments = " ".join(map(str, request.args))
    for modules, types in ((_FOR_ARGUMENTS, arguments), (_FOR_RESULTS, called.entry.meta["returns"])):
        for part, module in modules.items():
            if module not in sys.modules and part in types:
                importlib.import_module(module)
    for step in steps:
        if step.request.target == "cpu" and step.held is None and "symbols" in step.entry.blobs:
            library.prepare(step.entry.blobs)
    if len(sys.modules) != imported:
        replaced.functions()  # the first key after any import searches Numba's modules anew
