"""What a manifest covers, with what its timings, its captures and the store know about each signature."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitwarm.build import jobs, timings, workloads
from jitwarm.core.entry import EntryMeta, Pair, StoreEntry, history_topic
from jitwarm.core.held_data import LONG_TUPLE
from jitwarm.manifest.model import Entry, Manifest, Signature, Workload
from jitwarm.manifest.resolve import capture, listing
from jitwarm.store.disk import Store

_MANY_VALUES = 3  # a closure with this many different numbers in one variable most likely has them from the data


class Covered(NamedTuple):
    entry: Entry  # for a workload's compile, an entry with `made_at_run_time`
    text: str  # of the signature
    seconds: float | None  # the compile time
    kind: str  # as the store has it, such as "guvectorize"
    data: list[str]  # the variables whose values are in the key, and look like the program's data


class Coverage:
    def __init__(self, manifest: Manifest, stores: Sequence[Store]) -> None:
        self._manifest, self._stores = manifest, stores
        self.timings = timings.of_manifest(manifest)
        self._seconds = {(each.function, each.signature): each.seconds for each in self.timings.compiles.values()}
        self.unrun: list[Workload] = []  # workloads of which the stores have no run
        self.callees = {each.function for each in self.timings.compiles.values() if each.flags is not None}
        self.planned_callees: set[str] = set()  # a workload plans its callees for calls from Python too
        self._followed: set[Pair] = set()
        self.signatures = [*self._listed(), *self._run_by_workloads()]

    def _listed(self) -> Iterator[Covered]:
        changing = _changing_closure_variables(self._manifest.entries)
        for number, entry in enumerate(self._manifest.entries):
            long = [name for name, value in (entry.closure or {}).items() if _is_long_tuple(value)]
            data = [f"the closure variable {name} of {entry.function}" for name in (*long, *changing[entry.function])]
            data += capture.head_of(entry.capture).get("data", ()) if entry.capture else ()
            for text in listing.texts(entry):
                built = (jobs.duration(store, self._manifest, (number, text)) for store in self._stores)
                yield self._covered(entry, text, data, next((each for each in built if each is not None), None))

    def _run_by_workloads(self) -> Iterator[Covered]:
        for workload in self._manifest.workloads:
            seen = workloads.recall(self._stores, workload, list(self._manifest.paths))
            self.unrun += [workload] * (seen is None)
            for each in seen or ():
                self.planned_callees.update(function for function, _ in each.callees)
                signatures, (file, line) = (Signature(each.signature),), (workload.file, workload.line)
                entry = Entry(each.function, signatures, file=file, line=line, made_at_run_time=True)
                yield self._covered(entry, each.signature, [], None)

    def _covered(self, entry: Entry, text: str, data: list[str], built: float | None) -> Covered:
        meta = self._stored(entry.function, text.removeprefix("none"))  # a captured gufunc declares `none`
        seconds = meta.get("seconds", self._seconds.get((entry.function, text), built))
        held = meta.get("data", ()) if entry.made_at_run_time else ()  # another closure may have the same name
        return Covered(entry, text, seconds, meta.get("kind", ""), list(dict.fromkeys([*data, *held])))

    def _stored(self, function: str, signature: str) -> EntryMeta:
        """The metadata of the latest store entry with this name and signature, whatever its key."""
        topic = history_topic(function, signature)
        entries = (store.peek(*pair) for store in self._stores for pair in store.recall(topic))
        if (entry := next(filter(None, entries), None)) is None:
            return {}
        self._add_callees(entry)
        return entry.meta

    def _add_callees(self, caller: StoreEntry) -> None:
        for pair in set(caller.needs) - self._followed:
            self._followed.add(pair)
            if callee := next(filter(None, (store.peek(*pair) for store in self._stores)), None):
                self.callees.add(callee.meta["function"])
                self._add_callees(callee)


def _is_long_tuple(value: object) -> bool:
    """Whether manifest data stands for a long tuple, which is written `{tuple: [...]}`."""
    return isinstance(value, dict) and len(value.get("tuple", ())) >= LONG_TUPLE


def _changing_closure_variables(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """For each function, the closure variables that hold many different numbers across its entries."""
    numbers: dict[str, dict[str, set[float]]] = {entry.function: {} for entry in entries}
    for entry in entries:
        for name, value in (entry.closure or {}).items():
            if isinstance(value, int | float):
                numbers[entry.function].setdefault(name, set()).add(value)
    return {
        function: [name for name, values in variables.items() if len(values) >= _MANY_VALUES]
        for function, variables in numbers.items()
    }
