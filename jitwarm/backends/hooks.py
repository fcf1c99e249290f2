"""Hook Numba while anything needs it, from the moment the program imports Numba."""

from __future__ import annotations

import importlib
import logging
import os
import sys
import threading

from jitwarm.backends.patches import Patches
from jitwarm.errors import UnsupportedNumbaError
from jitwarm.importing import ImportWatch, collector_paused

BACKENDS: dict[str, tuple[str, ...]] = {
    "numba": ("jit", "jitclass", "ufunc", "cfunc", "stencil", "pipelines"),
    "numba.cuda": ("cuda",),
    "numba_cuda_mlir.cuda": ("mlir",),
    "numba_dpex": ("dpex",),
}
"""The modules of this package that hold a `BACKEND`, by the module whose import calls for them."""

# A name that each of those modules has only once the rest of it is there.
_LAST_DEFINED = {
    "numba": "njit",
    "numba.cuda": "compile_ptx",
    "numba_cuda_mlir.cuda": "shared_array",
    "numba_dpex": "__version__",
}

_guard = threading.RLock()
_users = {"events": 0, "store": 0}
_installed: dict[tuple[str, str], Patches] = {}
_faults: dict[tuple[str, str], str] = {}
_watch: ImportWatch | None = None
_demands = 0


def acquire(layer: str) -> None:
    """Start seeing compiles ("events"), or noting what they depend on ("store"). Pair with `release`."""
    global _watch
    with _guard:
        _users[layer] += 1
        if _watch is None:
            _watch = ImportWatch(BACKENDS, _install)
            _watch.start()
    _install()


def release(layer: str) -> None:
    global _watch
    with _guard:
        _users[layer] -= 1
        for name in [name for name in reversed(_installed) if not _users[name[0]]]:
            _installed.pop(name).restore()
        if _watch is not None and not any(_users.values()):
            _watch.stop()
            _watch = None


def demand(wanted: bool) -> None:
    """Strict mode cannot do without the events: while it is on, their lack is an error."""
    global _demands
    with _guard:
        _demands += 1 if wanted else -1
    if wanted:
        _require_events()


def store_works(trigger: str = "numba") -> bool:
    return ("store", trigger) in _installed


def imported(trigger: str) -> bool:
    """The watch calls back at the very end of an import, while the spec still counts as initialising."""
    return _LAST_DEFINED[trigger] in getattr(sys.modules.get(trigger), "__dict__", ())


def _install() -> None:
    for trigger, modules in BACKENDS.items():
        if not imported(trigger):
            continue
        if "numba" not in sys.modules:
            importlib.import_module("numba")  # the seam needs it, even for a compiler that does not
        for layer in _users:
            broken = {(each, package) for each in ("events", layer) for package in ("numba", trigger)}
            if _users[layer] and not broken & _faults.keys():
                _install_layer(layer, trigger, modules)
    if _demands:
        _require_events()


def _require_events() -> None:
    for (layer, _), text in _faults.items():
        if layer == "events":
            raise UnsupportedNumbaError(text)


def _install_layer(layer: str, trigger: str, modules: tuple[str, ...]) -> None:
    if (layer, trigger) in _installed:
        return
    patches = Patches()
    try:
        # Imported outside the guard, which would otherwise be ordered both ways with the import lock.
        with collector_paused():
            from jitwarm.backends import compat

            compat.check(layer)
            backends = [importlib.import_module(f"{__package__}.{name}").BACKEND for name in modules]
        with _guard:
            if _users[layer] and (layer, trigger) not in _installed:
                for backend in backends:
                    (backend.hook_events if layer == "events" else backend.hook_store)(patches)
                _installed[layer, trigger] = patches
    except (ImportError, AttributeError) as error:
        patches.restore()
        version = getattr(sys.modules.get("numba"), "__version__", "?")
        package, scope = (f"Numba {version}", "") if trigger == "numba" else (f"This version of {trigger}", " for it")
        loss = "cannot see compiles, and runs without the store" if layer == "events" else "runs without the store"
        _faults[layer, trigger] = f"{package} lacks something that jitwarm needs ({error}), so jitwarm {loss}{scope}"
        logging.getLogger("jitwarm").warning("%s [unsupported-numba]", _faults[layer, trigger])


def _after_fork() -> None:
    global _guard
    _guard = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
