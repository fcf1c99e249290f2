"""Fail the test that a refused compile belongs to, whatever became of the error."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from jitwarm.core.errors import UnplannedCompileError
from jitwarm.integrations.pytest_children import Children
from jitwarm.monitor.strictness import Guard


class Verdicts:
    def __init__(self) -> None:
        self.strict: Guard | None = None  # for the whole run
        self.children: Children | None = None
        self.strays: list[UnplannedCompileError] = []  # refused outside any test or test module
        self._by_marker: list[UnplannedCompileError] = []

    def take_refusals(self) -> list[UnplannedCompileError]:
        """The refusals since the last call."""
        found, self._by_marker = self._by_marker, []
        if self.strict is not None:
            found, self.strict.refused = [*self.strict.refused, *found], []
        # A test that calls `jitwarm.warm` has a strict guard of its own, which may be the first to refuse.
        return found + (self.children.take_refusals(own_too=not found) if self.children else [])

    def pytest_runtest_logstart(self) -> None:
        self.strays += self.take_refusals()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if (marker := item.get_closest_marker("no_compile")) is None:
            return (yield)
        guard = Guard([], raises=True, ignore=_ignored(marker))
        guard.start()
        try:
            return (yield)
        finally:
            guard.stop()
            self._by_marker += guard.refused

    # Outermost, so that it also overrules the skip or the expected failure that the error was turned into.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._judge(report, call.excinfo and call.excinfo.value)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        self.strays += self.take_refusals()
        report = yield
        self._judge(report, None)
        return report

    def _judge(self, report: pytest.TestReport | pytest.CollectReport, raised: object) -> None:
        refusals = self.take_refusals()
        if not refusals or (report.failed and raised in refusals):
            return
        text = f"UnplannedCompileError: {refusals[0]}"
        if report.failed:
            report.sections.append(("jitwarm refused a compile", text))
            return
        report.outcome, report.longrepr = "failed", f"{text}\nThis was raised, and something caught it."
        vars(report).pop("wasxfail", None)


def _ignored(marker: pytest.Mark) -> tuple[str, ...]:
    patterns = marker.kwargs.get("ignore", ())
    patterns = tuple(patterns) if isinstance(patterns, list | tuple | set) else (patterns,)
    if marker.args or set(marker.kwargs) - {"ignore"} or not all(isinstance(each, str) for each in patterns):
        pytest.fail('no_compile takes only ignore=, with patterns such as "geo.*"', pytrace=False)
    return patterns
