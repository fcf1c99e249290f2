"""What warming did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from jitwarm.build.causes import Lack
from jitwarm.build.items import Item, is_neighbour
from jitwarm.core import patterns
from jitwarm.core.reasons import printable
from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve import find

Outcome = Literal["compiled", "loaded", "skipped", "failed", "checked"]
"""Only a progress display sees "checked", when a fresh process has loaded a new entry."""

OUTCOMES: tuple[Outcome, ...] = ("compiled", "loaded", "skipped", "failed")


class Result(NamedTuple):
    """One signature of a manifest, or one that was compiled while a module or a workload ran."""

    function: str
    signature: str
    outcome: Outcome
    where: str = ""  # the manifest's file and line
    reason: str = ""  # why it failed or was skipped
    seconds: float = 0.0
    unstored: str = ""  # why the store cannot keep it
    machine: str = ""  # the CPU or GPU that it was built for, if that is not this machine's
    listed: bool = False  # an entry of the manifest lists it
    lack: Lack | None = None  # set if it failed only because the store does not serve it

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if name != "lack"}

    def __str__(self) -> str:
        name = " ".join(filter(None, (self.function, self.signature, self.machine and f"for {self.machine}")))
        if self.outcome in ("failed", "skipped"):
            return printable(": ".join(filter(None, (self.where, name, self.reason))).replace("\n", "\n    "))
        return printable(name + (f": cannot be stored: {self.unstored}" if self.unstored else ""))


def result_for(
    manifest: Manifest, item: Item, outcome: Outcome, reason: str = "", seconds: float = 0, unstored: str = ""
) -> Result:
    entry = manifest.entries[item[0]]
    line = next((each.line for each in entry.signatures if each.text == item[1] and each.line), entry.line)
    if outcome == "failed" and manifest.libraries:
        from jitwarm.manifest import libraries

        if change := libraries.stale(manifest.libraries, find.modules(entry)):
            reason = f"stale: {change}: {reason.removeprefix('stale: ')}"
    where = f"{entry.file}:{line}" if line else entry.file
    return Result(
        entry.function, item[1], outcome, where, reason, seconds, unstored, listed=not is_neighbour(manifest, item)
    )


class WarmReport:
    """`compiled`, `loaded`, `skipped` and `failed` are lists of `Result`. They grow during a background warm-up."""

    def __init__(self, results: list[Result] | None = None) -> None:
        self._settled = results or []
        self._so_far: Callable[[], list[Result]] | None = None
        self.seconds = 0.0
        self._expected = 0
        self._is_done: Callable[[], bool] = lambda: True
        self._wait: Callable[[float | None], None] = lambda timeout: None

    def track(
        self,
        is_done: Callable[[], bool],
        wait: Callable[[float | None], None],
        so_far: Callable[[], list[Result]],
        expected: int,
    ) -> None:
        """Show the state of a background warm-up of `expected` listed signatures, until `settle` is called."""
        self._is_done, self._wait, self._so_far, self._expected = is_done, wait, so_far, expected

    def settle(self, results: list[Result], seconds: float) -> None:
        self._settled, self.seconds, self._so_far = results, seconds, None

    def excuse(self, ignored: Sequence[str]) -> None:
        """Count as skipped the failures of the functions that match these patterns."""
        dotted = [each.replace(":", ".") for each in ignored]  # a manifest may write `geo.f` for `geo:f`
        for number, result in enumerate(self._settled if ignored else ()):
            if result.outcome == "failed" and patterns.matches(result.function, dotted):
                self._settled[number] = result._replace(outcome="skipped", reason=f"it is ignored; {result.reason}")

    @property
    def results(self) -> list[Result]:
        return self._so_far() if self._so_far else self._settled

    def _with(self, outcome: Outcome) -> list[Result]:
        return [result for result in self.results if result.outcome == outcome]

    @property
    def compiled(self) -> list[Result]:
        return self._with("compiled")

    @property
    def loaded(self) -> list[Result]:
        return self._with("loaded")

    @property
    def skipped(self) -> list[Result]:
        return self._with("skipped")

    @property
    def failed(self) -> list[Result]:
        return self._with("failed")

    @property
    def unstored(self) -> list[Result]:
        """The results that every new process has to compile again."""
        return [result for result in self.results if result.unstored and result.outcome != "failed"]

    @property
    def done(self) -> bool:
        """False while worker processes are still compiling in the background."""
        return self._is_done()

    @property
    def pending(self) -> int:
        """How many listed signatures a background warm-up has no result for yet."""
        return 0 if self.done else self._expected - sum(result.listed for result in self.results)

    @property
    def ok(self) -> bool:
        return self.done and not self.failed

    def wait(self, timeout: float | None = None) -> WarmReport:
        """Wait for a background warm-up, at most `timeout` seconds, and make its signatures ready in this process."""
        self._wait(timeout)
        return self

    def summary(self) -> str:
        counts = ", ".join(f"{len(self._with(outcome))} {outcome}" for outcome in OUTCOMES)
        unstored = f"; {len(self.unstored)} cannot be stored" if self.unstored else ""
        return f"{counts}{unstored}" + (f" in {self.seconds:.1f} s" if self.done else " so far")

    def as_json(self) -> dict[str, object]:
        lists = {str(outcome): [result.as_json() for result in self._with(outcome)] for outcome in OUTCOMES}
        return {"version": 1, "ok": self.ok, "seconds": round(self.seconds, 3), **lists}

    def __repr__(self) -> str:
        return f"<WarmReport: {self.summary()}>"

    def __str__(self) -> str:
        return "\n".join([self.summary(), *(f"  {each}" for each in (*self.failed, *self.skipped, *self.unstored))])

    def __reduce__(self) -> tuple[object, ...]:
        return WarmReport, (self.results,), {"seconds": self.seconds}

    def _repr_html_(self) -> str:
        from jitwarm.monitor.statistics import html_table

        rows = [
            (r.function, r.signature, r.outcome, f"{r.seconds:.2f} s", r.reason or r.unstored) for r in self.results
        ]
        return f"<div>{self.summary()}{html_table(('function', 'signature', 'outcome', 'time', 'note'), rows)}</div>"
