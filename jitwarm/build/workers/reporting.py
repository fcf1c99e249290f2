"""Set a process up to build, and turn its compiles and loads into events for the pool."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from jitwarm.build.causes import lack_of
from jitwarm.build.workers.protocol import WorkerConfig, WorkerEvent
from jitwarm.core import events, redaction, settings
from jitwarm.core.entry import Pair
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.faults import tolerate
from jitwarm.numba_api import hooks
from jitwarm.store import last_build
from jitwarm.store.chain import stores

if TYPE_CHECKING:
    from jitwarm.core.request import Request


class Reporter(Subscriber):
    def __init__(self, config: WorkerConfig, send: Callable[[WorkerEvent], None]) -> None:
        self.send = send
        self.in_users_code = False  # an import or a workload is running
        self.lists = False  # whether events carry the function and signature as a manifest would list them
        self._config = config
        self._reported: set[Pair] = set()

    def start(self) -> None:
        settings.add_patterns("ASSUME_STABLE", self._config.manifest.assume_stable)
        stores.main, stores.scratch = [*self._config.stores(), None, None][:2]
        stores.read_only = self._config.mode != "compile"
        events.subscribe(self)
        hooks.acquire("events")
        hooks.acquire("store")
        hooks.prepare_for_notes()  # once, for all forks

    def finished(self, event: Event, request: Request) -> None:
        compiled = [each.key for each in event.walk() if each.outcome == "compile" and each.key and not each.helper]
        used = sorted(stores.touched - self._reported)
        self._reported.update(used)
        is_result = self.in_users_code and event.is_answered
        is_lacking = is_result and event.compiled and self._config.mode == "stored"
        known_cause = last_build.recall(event.function, event.signature) if is_lacking else ""
        self.send(
            WorkerEvent(
                function=event.function,
                signature=event.signature,
                target=request.target,
                outcome="compile" if event.compiled else event.outcome,
                seconds=event.seconds,
                key=event.key,
                unstored=event.unstored,
                write_error=event.unstored and write_error(),
                lack=lack_of(event.reasons, event.unstored)._replace(last_build=known_cause),
                compiled_keys=compiled + [event.key] * event.compiled,
                used_entries=used,
                is_result=is_result,
                listing=_listing(request) if is_result and self.lists and not event.raises else None,
                callees=event.callee_names() if is_result else (),
            )
        )


def write_error() -> str:
    """Why writing an entry to a local store failed, or "" if no write has failed."""
    return next((store.write_error for store in stores.local() if store.write_error), "")


def _listing(request: Request) -> tuple[str, str] | None:
    """The function and signature as a manifest would list them. The program fetches a workload's code by these."""
    from jitwarm.manifest.resolve import naming
    from jitwarm.signature.names import importable_name

    with tolerate(JitwarmError):
        name, text = importable_name(request.owner), naming.signature_text(request, importable_name)
        if name and "__main__" not in name + text and redaction.of_type(text) == text:
            return name, text
    return None
