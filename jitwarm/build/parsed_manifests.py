"""Keep in the store what the YAML parser made of a manifest, so that it is parsed once and not at every start."""

from __future__ import annotations

from jitwarm.core import faults, settings
from jitwarm.core.digests import digest
from jitwarm.core.errors import StoreError
from jitwarm.manifest.yaml.document import ParserEvent
from jitwarm.store.codec import STAYS_HERE
from jitwarm.store.disk import Store

_FORMAT = 1  # of the events


class ParsedManifests:
    """A manifest may name its own store, but that is not known until it is read. So this uses the one chosen before."""

    def __init__(self, choice: settings.StoreChoice = None) -> None:
        self._store: Store | None = None
        self._new: dict[str, list[ParserEvent]] = {}
        try:
            if path := settings.locate(choice):
                self._store = Store(path)
        except (StoreError, TypeError) as error:  # turning the store on reports these
            faults.expected(error)

    def recall(self, text: str) -> list[ParserEvent] | None:
        return next(iter(self._store.recall(_topic(text))), None) if self._store else None

    def remember(self, text: str, events: list[ParserEvent]) -> None:
        if "://" not in text and "command" not in text:  # these may hold a password, and a store may be shared
            self._new[_topic(text)] = events

    def save(self, store: Store | None) -> None:
        """`store` is the one that is in use, now that the manifests have been read."""
        if store and self._store and store.path == self._store.path:
            for topic, events in self._new.items():
                store.remember(topic, events)


def _topic(text: str) -> str:
    return f"{STAYS_HERE}parsed manifest {digest(_FORMAT, text)}"
