"""Patch each compiler from the moment the program imports it, for as long as anything needs the patches."""

from __future__ import annotations

import functools
import importlib
import logging
import sys
from collections.abc import Callable

from jitwarm.core import faults, registry
from jitwarm.core.errors import UnsupportedNumbaError
from jitwarm.core.importing import ImportWatch
from jitwarm.core.patches import Patches
from jitwarm.core.state import Part, process
from jitwarm.numba_api import compat, inventory, llvm_options
from jitwarm.numba_api.inventory import Layer
from jitwarm.store.chain import stores

_NEEDED_FOR: dict[Layer, tuple[Layer, ...]] = {
    "events": ("events",),
    "store": ("events", "store"),
    "notes": ("events", "store", "notes"),
}


class _Hooked(Part):
    def __init__(self) -> None:
        self.users: dict[Layer, int] = {"events": 0, "store": 0, "notes": 0}
        self.installed: dict[tuple[Layer, str], Patches] = {}  # by layer and package
        self.unsupported: dict[tuple[Layer, str], str] = {}  # why a layer does not work for a package
        self.faulty: set[str] = set()  # the GPU packages in whose hooks a fault arose
        self.watch: ImportWatch | None = None
        self.strict_scopes = 0
        self.waiting: list[Callable[[], None]] = []  # until the program has imported Numba

    def reset(self) -> None:
        self.waiting = []


hooked = process.add(_Hooked())


def acquire(layer: Layer) -> None:
    """Pair with `release`."""
    with process.lock:
        hooked.users[layer] += 1
        llvm_options.follow()
        if hooked.watch is None:
            hooked.watch = ImportWatch(registry.PACKAGES, _install, also=_may_import_numba)
            hooked.watch.start()
    _install()


def release(layer: Layer) -> None:
    with process.lock:
        hooked.users[layer] -= 1
        if not hooked.users["store"]:
            hooked.users["notes"] = 0
        unneeded = [name for name in reversed(hooked.installed) if not hooked.users[name[0]]]
        for name in unneeded:
            hooked.installed.pop(name).restore()
        if hooked.watch is not None and not any(hooked.users.values()):
            hooked.watch.stop()
            hooked.watch = None


def prepare_for_notes() -> None:
    """Call this before anything is compiled or replayed. The "notes" hooks then stay as long as the "store" hooks."""
    if hooked.users["store"] and ("notes", "numba") not in hooked.installed:
        with process.lock:
            hooked.users["notes"] = min(hooked.users["store"], 1)
        _install()


def once_the_store_works(action: Callable[[], None]) -> None:
    hooked.waiting.append(action)
    _install()


def count_strict_scope(wanted: bool) -> None:
    """Count a strict scope in or out. Inside such a scope, a lack of the "events" hooks is an error."""
    with process.lock:
        hooked.strict_scopes += 1 if wanted else -1
    if wanted:
        require_events()


def blind_spot() -> str:
    """Why a compile could go unseen, if one could."""
    return next((text for (layer, _), text in hooked.unsupported.items() if layer == "events"), "")


def require_events() -> None:
    if hooked.strict_scopes and (text := blind_spot()):
        raise UnsupportedNumbaError(text)


def store_works(package: str = "numba") -> bool:
    return (
        ("store", package) in hooked.installed
        and ("notes", "numba") not in hooked.unsupported
        and package not in hooked.faulty
        and not (faults.seen.hook_fault or faults.seen.unhooked_calls)
    )


def store_is_on() -> bool:
    return bool(stores.readable()) and store_works()


def hook_failed(layer: Layer, package: str, fault: str) -> None:
    """After a reported fault the store stays off, and strict mode raises if it may have missed a compile.

    A fault in a hook on a GPU package turns the store off for that package alone.
    """
    if package == "numba":
        faults.seen.hook_fault = fault
    else:
        hooked.faulty.add(package)
    if layer == "events":
        hooked.unsupported[layer, package] = f"strict mode cannot see every compile of {_name(package)}: {fault}"
        require_events()


def _may_import_numba(module: str) -> bool:
    """Watch a jitwarm module that may be the first to import Numba. The hooks may import that module, so they wait."""
    return module.startswith("jitwarm.") and "numba" not in sys.modules


def _install() -> None:
    for package in filter(registry.is_imported, registry.PACKAGES):
        if "numba" not in sys.modules:
            importlib.import_module("numba")  # an attempt needs it, even for a compiler that does not
        for layer, users in hooked.users.items():
            needed = {(each, owner) for each in _NEEDED_FOR[layer] for owner in ("numba", package)}
            if users and (layer, package) not in hooked.installed and needed.isdisjoint(hooked.unsupported):
                _install_layer(layer, package)
    while hooked.waiting and store_works():
        hooked.waiting.pop()()
    require_events()


def _install_layer(layer: Layer, package: str) -> None:
    if layer == "store" and (text := compat.unchecked_python()):
        hooked.unsupported[layer, "numba"] = text
        logging.getLogger("jitwarm").warning("%s [unsupported-python]", text)
        return
    store_patches = hooked.installed.get(("store", package)) if layer == "notes" else None
    patches = Patches(functools.partial(hook_failed, layer, package), reserved_by=store_patches)
    try:
        # Import outside `process.lock`, which would otherwise be taken both before and after Python's import lock.
        with process.collector_paused():
            if package == "numba":
                inventory.check(inventory.NUMBA, layer)
            installers = registry.installers(package, layer)
            later = inventory.patched(inventory.NUMBA, "notes") if (layer, package) == ("store", "numba") else []
        with process.lock:
            if hooked.users[layer] and (layer, package) not in hooked.installed:
                for install in installers:
                    install(patches)
                for owner, name in later:
                    patches.reserve(owner, name)
                hooked.installed[layer, package] = patches
                if later and _has_compiled_routines():  # a load needs to know their `fastmath`
                    hooked.users["notes"] = 1
    except Exception as error:
        patches.restore()
        faults.expected(error)
        loss = "cannot see compiles, and runs without the store" if layer == "events" else "runs without the store"
        text = f"{_name(package)} lacks something that jitwarm needs ({error}), so jitwarm {loss}"
        hooked.unsupported[layer, package] = text if package == "numba" else f"{text} for it"
        logging.getLogger("jitwarm").warning("%s [unsupported-numba]", hooked.unsupported[layer, package])


def _has_compiled_routines() -> bool:
    from numba.core.registry import cpu_target

    return bool(cpu_target.target_context.cached_internal_func)


def _name(package: str) -> str:
    if package == "numba":
        return f"Numba {getattr(sys.modules.get('numba'), '__version__', '?')}"
    return f"This version of {package}"
