"""Why the latest `jitwarm warm` left a signature out of the store, so that a later check or start can say so."""

from __future__ import annotations

from jitwarm.core.redaction import name_digest
from jitwarm.store.chain import stores
from jitwarm.store.codec import Hint
from jitwarm.store.disk import Store


def remember(store: Store, function: str, signature: str, cause: str) -> Hint | None:
    """An empty `cause` means that the signature was built. Returns the hint, if any, for a push to include."""
    topic = _topic(function, signature)
    if not cause and not store.recall(topic):
        return None
    store.remember(topic, cause)
    return Hint(topic, [cause])


def recall(function: str, signature: str) -> str:
    return str(next((cause for store in stores.readable() for cause in store.recall(_topic(function, signature))), ""))


def _topic(function: str, signature: str) -> str:
    return f"not built {function.replace(':', '.')} {name_digest(signature)}"
