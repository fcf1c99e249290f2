"""The package's code, index and tables. All are opened at import, so a rebuild does not disturb a running process."""

from __future__ import annotations

import ctypes
import importlib
import marshal
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from types import ModuleType

    from .index import Index

FOLDER = os.path.dirname(os.path.abspath(__file__))
NAME = __name__.rsplit(".", 2)[0]

if os.environ.get("JITWARM_BUILDING") == NAME.rpartition(".")[2]:
    raise ImportError(f"{NAME} is being built again, from the source alone", name=NAME)
if not os.path.exists(os.path.join(FOLDER, f"core{EXTENSION_SUFFIXES[0]}")):
    _built_for = [name.split(".")[1] for name in os.listdir(FOLDER) if name.startswith("core.")]
    raise ImportError(
        f"{NAME} was built for {' '.join(_built_for) or 'another Python'}, and this is "
        f"{EXTENSION_SUFFIXES[0].split('.')[1]}; build it again with this Python",
        name=NAME,
    )


def extension(name: str) -> ModuleType:
    """`core`, or one of the modules that the build has copied from Numba."""
    return importlib.import_module(f"{__package__}.{name}")


def _best_level() -> str:
    runnable = ["generic", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"][: extension("core").CPU_LEVEL + 1]
    return next(level for level in reversed(runnable) if os.path.isdir(os.path.join(FOLDER, level)))


LEVEL = _best_level()
with open(os.path.join(FOLDER, LEVEL, "index"), "rb") as _file:
    index: Index = marshal.loads(_file.read())
library = ctypes.CDLL(os.path.join(FOLDER, LEVEL, "code.so"))
# The system reads each page at its first use, and a write stays within this process.
tables = {name: np.memmap(os.path.join(FOLDER, "tables", name), mode="c") for name in index["tables"]}


def has_numba() -> bool:
    import importlib.util

    return sys.modules.get("numba") is not None or importlib.util.find_spec("numba") is not None


def report_miss(text: str) -> None:
    import logging

    logging.getLogger("jitwarm").warning("%s [native-miss]", text)
