"""What the workers of one build have reported, and the results that follow from that."""

from __future__ import annotations

from jitwarm.build.causes import Lack
from jitwarm.build.items import Choices, Item, items_of
from jitwarm.build.results import Result, result_for
from jitwarm.build.workers.protocol import ItemReply, WorkerConfig, WorkerEvent
from jitwarm.core.entry import Pair
from jitwarm.manifest.model import Named
from jitwarm.store.ready import Ready, together


class Ledger:
    """A ledger is plain data, so a background warm-up can pass it to the program's forked children."""

    def __init__(self, config: WorkerConfig, items: list[Item], cpu_keys: set[str]) -> None:
        """Builds for several GPUs import the same CPU code, so they share `cpu_keys`: the CPU keys compiled so far."""
        self.config, self.items = config, items
        self.replies: dict[Item, ItemReply] = {}
        self.choices: dict[Item, Choices] = {}  # may also be given for items that are stored already
        self.used_entries: set[Pair] = set()  # all the store entries that any worker loaded or wrote
        self.compiled: dict[str, float] = {}  # compile seconds by key; 0 for a callee
        self._cpu_keys = cpu_keys
        self._others: dict[tuple[str, str, str], Result] = {}  # by key, function and signature

    def note_keys(self, event: WorkerEvent) -> None:
        for key in event.compiled_keys:
            self.compiled.setdefault(key, 0)
        if event.outcome == "compile":
            self.compiled[event.key] = event.seconds
        if event.target == "cpu":
            self._cpu_keys.update(event.compiled_keys)
        self.used_entries.update(event.used_entries)

    def note_unlisted(self, event: WorkerEvent, where: str, machine: str) -> Result | None:
        """Note a compile or load by an import or a workload. Returns its result, unless there is nothing to report."""
        result = Result(event.function, event.signature, "loaded", where, "", event.seconds, event.unstored, machine)
        if event.outcome == "compile":
            result = self._as_compiled(result, event.lack, event.write_error)
        elif event.key in self.compiled and self.config.mode == "compile":
            result = result._replace(outcome="compiled", seconds=self.compiled[event.key])
        known = self._others.get(name := (event.key, result.function, result.signature))
        if known is not None and (known.outcome != "loaded" or result.outcome == "loaded"):
            return None
        self._others[name] = result
        return result if result.outcome != "loaded" and self.config.mode != "resolve" else None

    def note_failure(self, named: Named, cause: str) -> Result | None:
        """Note a failed import or workload. Returns a result only once, as every worker may repeat the failure."""
        result = Result(named.name, "", "failed", named.where, cause)
        return result if self._others.setdefault(("", named.name, ""), result) is result else None

    def result(self, item: Item) -> Result:
        reply = self.replies[item]
        result = result_for(self.config.manifest, item, reply.outcome, reply.reason, reply.seconds, reply.unstored)
        # The item may have been compiled by a guess, by another job as a callee, or during a worker's imports.
        made_elsewhere = result.outcome == "loaded" and any(map(self._was_compiled, reply.keys))
        if result.outcome == "compiled" or (made_elsewhere and self.config.mode != "resolve"):
            seconds = max(reply.seconds, sum(self.compiled.get(key, 0) for key in set(reply.keys)))
            result = self._as_compiled(result._replace(seconds=seconds), Lack("", reply.unstored), reply.write_error)
        else:
            result = result._replace(lack=reply.lack)
        return result._replace(machine=self.config.cuda_arch or "") if reply.target == "cuda" else result

    def others(self) -> list[Result]:
        """What imports and workloads compiled or loaded beyond the items, and their failures."""
        listed = {key for reply in list(self.replies.values()) for key in reply.keys} - {""}
        found = [
            self._as_compiled(result, Lack()) if result.outcome == "loaded" and self._was_compiled(key) else result
            for (key, _, _), result in list(self._others.items())
            if key not in listed
        ]
        return [result for result in found if self.config.mode != "resolve" or not result.signature]

    def answered(self) -> list[Item]:
        return [item for item in self.items if item in self.replies and not self.replies[item].is_rejected]

    def rejected(self) -> list[Item]:
        return [item for item, reply in list(self.replies.items()) if reply.is_rejected]

    def ready(self) -> dict[int, Ready]:
        """The manifest's entries whose signatures are now all in the store, by position in the manifest."""
        parts: dict[int, list[Ready | None]] = {}
        for item in items_of(self.config.manifest):
            reply = self.replies.get(item, ItemReply("failed"))
            is_stored = reply.outcome in ("loaded", "compiled") and not reply.unstored
            parts.setdefault(item[0], []).append(reply.ready if is_stored else None)
        return {number: whole for number, each in parts.items() if (whole := together(each))}

    def results(self) -> list[Result]:
        return [*self.others(), *map(self.result, self.answered())]

    def _was_compiled(self, key: str) -> bool:
        return bool(key) and (key in self.compiled or key in self._cpu_keys)

    def _as_compiled(self, result: Result, lack: Lack, write_error: str = "") -> Result:
        """A compile counts as a failure if the store should have had the code already, or if writing it failed."""
        if self.config.mode == "stored":
            return result._replace(outcome="failed", reason=str(lack), lack=lack)
        if write_error:
            return result._replace(outcome="failed", reason=f"cannot write to the store: {write_error}")
        return result._replace(outcome="compiled")
