"""In a worker, keep what Numba drops while modules import, and what the export needs afterwards."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jitwarm.core import events
from jitwarm.core.patches import Original, Patches

if TYPE_CHECKING:
    from jitwarm.core.request import Request

callbacks: list[Any] = []
"""Every `cfunc`. Code may hold the address of one that the program no longer has."""

_builders: dict[int, tuple[object, Any]] = {}  # by id: each ufunc, which must stay alive, and its builder


def owner_of(thing: Any) -> Any:
    """What holds the kernels of `thing`. For `target="parallel"`, Numba returns a bare NumPy ufunc, which does not."""
    return _builders[id(thing)][1] if id(thing) in _builders else thing


class _Notes(events.Subscriber):
    def __init__(self) -> None:
        self._patches = Patches()

    def finished(self, event: events.Event, request: Request) -> None:
        if request.kind == "cfunc":
            callbacks.append(request.owner)
        elif request.kind in ("vectorize", "guvectorize") and not self._patches.replaced:
            from numba.np.ufunc import ufuncbuilder  # no earlier, as a module may set Numba's variables first

            for cls in (ufuncbuilder.UFuncBuilder, ufuncbuilder.GUFuncBuilder):
                self._patches.wrap(cls, "build_ufunc", _build_ufunc)


def _build_ufunc(original: Original, builder: object) -> object:
    ufunc = original(builder)
    _builders[id(ufunc)] = ufunc, builder
    return ufunc


def start(finder: object) -> None:
    events.subscribe(_Notes())
