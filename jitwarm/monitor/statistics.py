"""`stats`: where each signature in memory came from."""

from __future__ import annotations

import html
import time
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from jitwarm.core import events, registry
from jitwarm.core.compiling import finish_warming
from jitwarm.core.events import Event, Options
from jitwarm.core.origins import label
from jitwarm.core.reasons import Reason, assumption, printable
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process


class SignatureStats(NamedTuple):
    """The source is "unknown" for a signature that compiled or loaded while jitwarm was off."""

    signature: str
    source: Literal["compiled", "store", "numba-cache", "memory", "unknown"]
    time: float | None  # in seconds since the epoch
    seconds: float
    call_site: str
    reasons: tuple[Reason, ...]
    passes: dict[str, float]  # seconds by compiler pass, nested compiles included
    assumed: tuple[str, ...] = ()  # the names that the key assumes to be stable, without checking

    def _notes(self) -> str:
        return "; ".join([*self.reasons, *([assumption(self.assumed)] if self.assumed else [])])


class FunctionStats:
    def __init__(self, function: str, options: Options) -> None:
        self.function = function
        self.options = options
        self.signatures: dict[str, SignatureStats] = {}
        self.hits = 0
        self.misses = 0  # lookups that the store could not serve, whether or not a manifest planned them
        self._asked_for_literals: set[str] = set()  # signatures with an entry and no code

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (self.function, each.signature, each.source, f"{each.seconds:.3f} s", each._notes())
            for each in self.signatures.values()
        ]

    def __repr__(self) -> str:
        lines = [f"{self.function} {self.options}: {self.hits} store hits, {self.misses} misses"]
        return printable("\n  ".join([*lines, *("  ".join(row[1:]).rstrip() for row in self._rows())]))

    def _repr_html_(self) -> str:
        return Stats({self.function: self})._repr_html_()


class Stats(dict[str, FunctionStats]):
    """By function name. Closures that share a name are told apart as "name #2"."""

    @property
    def hits(self) -> int:
        return sum(each.hits for each in self.values())

    @property
    def misses(self) -> int:
        return sum(each.misses for each in self.values())

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "nothing has been compiled or loaded"

    def _repr_html_(self) -> str:
        rows = [row for each in self.values() for row in each._rows()]
        table = html_table(("function", "signature", "source", "time", "why"), rows)
        return f"<div>{self.hits} store hits, {self.misses} misses{table}</div>"


def html_table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        return "".join(f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)

    lines = [line("th", headings), *(line("td", row) for row in rows)]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


class _Seen(Part):
    def __init__(self) -> None:
        self.by_owner: weakref.WeakKeyDictionary[object, FunctionStats] = weakref.WeakKeyDictionary()


_seen = process.add(_Seen())


def note(top: Event) -> None:
    for event in top.walk():
        if (owner := event.owner()) is None or event.outcome == "refused" or (event.helper and event is not top):
            continue
        found = _seen.by_owner.setdefault(owner, FunctionStats(event.function, event.options))
        found.hits += event.source == "store" and event.signature not in found.signatures  # unless warming counted it
        found.misses += bool(event.key) and event.outcome != "load"
        if event.wants_literals:
            found._asked_for_literals.add(event.signature)
        elif event.outcome in ("compile", "load"):
            passes: dict[str, float] = {}
            for name, _, seconds in event.passes:
                passes[name] = passes.get(name, 0.0) + seconds
            found.signatures[event.signature] = SignatureStats(
                signature=event.signature,
                source=event.source or "compiled",
                time=event.time,
                seconds=event.seconds,
                call_site=event.call_site,
                reasons=tuple(event.reasons),
                passes=passes,
                assumed=tuple(event.all_assumed()),
            )


def note_warmed(request: Request, seconds: float, assumed: Iterable[str] = ()) -> None:
    """Count a signature that warming fetched from the store. Such a fetch has no event."""
    found = _seen.by_owner.setdefault(request.owner, FunctionStats(request.label, events.options_of(request)))
    if request.signature not in found.signatures and request.signature not in found._asked_for_literals:
        found.hits += 1
        found.signatures[request.signature] = SignatureStats(
            request.signature, "store", time.time(), seconds, "", (), {}, tuple(assumed)
        )


def stats(f: object = None) -> Stats | FunctionStats:
    """For `f`, or for every function that jitwarm has seen: its options, its signatures, and store hits and misses."""
    finish_warming()
    if f is not None:
        return _of_function(f)
    names: Counter[str] = Counter()
    found = Stats()
    for each in list(_seen.by_owner.values()):
        names[each.function] += 1
        found[each.function + (f" #{names[each.function]}" if names[each.function] > 1 else "")] = each
    return found


def _of_function(f: object) -> FunctionStats:
    import numba

    backend, function, _, _ = registry.unwrap(f, (), {})
    if backend is None and not (callable(function) and numba.config.DISABLE_JIT):
        raise registry.not_jitted(function)
    present = backend.present(function) if backend else []
    # A warmed ufunc loop or parallel function is not among the present signatures until its first call.
    owner = present[0].owner if present else getattr(function, "gufunc_builder", function)
    seen = _seen.by_owner.get(owner) if backend and weakref.getweakrefcount(owner) else None
    if present:
        found = FunctionStats(present[0].label, present[0].options())
    else:
        recipe = backend.recipe(function) if backend else None
        found = FunctionStats(label(function), recipe[1].options if recipe else {})
    for request in present:
        found.signatures[request.signature] = SignatureStats(request.signature, "unknown", None, 0.0, "", (), {})
    if seen is not None:
        found.hits, found.misses = seen.hits, seen.misses
        found.signatures |= seen.signatures
    return found
