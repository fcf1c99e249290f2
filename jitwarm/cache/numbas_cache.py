"""When Numba's own cache has a say: with the store off, and for `cache=True` code that the store cannot keep."""

from __future__ import annotations

from jitwarm.cache import vouching
from jitwarm.core import settings
from jitwarm.core.graph import Graph
from jitwarm.core.request import Request
from jitwarm.numba_api import hooks
from jitwarm.store.chain import stores


def topic(graph: Graph) -> str:
    """Under this, the store remembers that it has left the code to Numba's cache."""
    return f"in Numba's cache: {graph.digest}"


def is_replaced(request: Request, *, served: bool) -> bool:
    """Whether the store takes its place. `served` says that the store is meant for this function or for a caller."""
    return served and stores.main is not None and hooks.store_works(request.package)


def is_asked(request: Request, graph: Graph | None, *, served: bool) -> bool:
    """After the store has missed. Never in a worker, so that `warm` and `check` still say what the store lacks."""
    if not is_replaced(request, served=served):
        return True
    if settings.is_worker() or not vouching.cache_stamp([request]):
        return False
    return graph is None or any(each.recall(topic(graph)) for each in stores.local())


def would_serve(request: Request, graph: Graph | None) -> bool:
    """Whether a call that the store has missed would be loaded from Numba's cache. Loads nothing."""
    return is_asked(request, graph, served=stores.serves(request.label)) and request.in_numbas_cache()
