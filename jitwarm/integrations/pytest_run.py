"""A pytest run that has asked for jitwarm: its settings, its warming and recording, and its summary."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any, NamedTuple

import pytest

from jitwarm.build.results import WarmReport
from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import printable, root_cause
from jitwarm.core.request import Request
from jitwarm.core.settings import is_off
from jitwarm.core.urls import is_url
from jitwarm.integrations.pytest_children import strict_children, variables
from jitwarm.integrations.pytest_verdicts import Verdicts
from jitwarm.manifest.loader import load
from jitwarm.monitor import hub, messages
from jitwarm.monitor.strictness import Guard
from jitwarm.recording import recorder
from jitwarm.recording.choosing import Options
from jitwarm.recording.listener import listening
from jitwarm.recording.spool import Spool
from jitwarm.runtime import on_import, outlines, session
from jitwarm.store.chain import stores


class Settings(NamedTuple):
    manifests: list[str]
    record: str
    strict: bool
    store: str
    ignore: list[str]
    only: list[str]
    durations: int
    verify: bool

    @property
    def ignored(self) -> tuple[str, ...]:
        """The patterns for the functions that strict mode allows to compile."""
        all_others = ["*", *(f"!{each}" for each in self.only)] if self.only else []
        return (*all_others, *self.ignore)


def read_settings(config: pytest.Config, options: object) -> Settings:
    """An option overrides its ini setting. An option's path starts at the working folder, a setting's at the ini."""

    def value(name: str) -> Any:
        return getattr(options, f"jitwarm_{name}") or config.getini(f"jitwarm_{name}")

    def path(name: str, text: str) -> str:
        from_ini = not getattr(options, f"jitwarm_{name}")
        base = config.inipath.parent if config.inipath and from_ini else config.invocation_params.dir
        return text and os.path.relpath(base / os.path.expanduser(text))

    record, strict = path("record", value("record")), bool(value("strict"))
    if record and strict:  # strict mode could record nothing new: the command line decides, or else recording wins
        strict = bool(vars(options)["jitwarm_strict"]) and not vars(options)["jitwarm_record"]
        record = "" if strict else record
    manifests = [path("manifest", each) for each in value("manifest")]
    manifests = [each for each in manifests if each != record or os.path.exists(each)]
    store = value("store")
    store = store if is_off(store) or is_url(store) else path("store", store)
    if not (durations := str(value("durations") or 10)).isdecimal():
        raise pytest.UsageError(f"jitwarm: --jitwarm-durations (jitwarm_durations) is a count, not {durations!r}")
    verify = bool(value("verify"))
    return Settings(manifests, record, strict, store, value("ignore"), value("only"), int(durations), verify)


class Run(Subscriber):
    """Gathers the summary as plain data, so that an xdist worker can send its part to the controller."""

    def __init__(self, config: pytest.Config, settings: Settings, verdicts: Verdicts) -> None:
        self._settings, self._verdicts = settings, verdicts
        self._place = "collection"
        self._compiles: list[tuple[float, str, str]] = []  # seconds, what and where
        self._loads = 0
        self._misses: list[str] = []
        self._unstored: list[str] = []  # why code could not be stored; pytest hides these warnings unless a test fails
        self._faults: list[str] = []  # problems outside any test, which fail a strict run
        self._mismatches: list[str] = []  # what verifying found, which fails any run
        self._notes: list[str] = []
        self._recording = recorder.Recording(os.path.abspath(settings.record))
        self._spool: Spool | None = None
        self._spooling, self._undo = ExitStack(), ExitStack()
        config.add_cleanup(self._undo.close)
        try:
            self._start()
        except JitwarmError as error:
            raise pytest.UsageError(printable(f"jitwarm: {error}")) from None

    def _start(self) -> None:
        settings = self._settings
        manifest = load(settings.manifests)
        if settings.verify:
            self._undo.enter_context(variables(VERIFY="1"))
        if not session.is_on():
            self._undo.callback(session.disable)
        # As under `jitwarm record`, the manifest being recorded gives the tests only its `store` and `assume_stable`.
        recorded = load(settings.record if os.path.isfile(settings.record) and os.path.getsize(settings.record) else [])
        session.turn_on(settings.store or None, manifest.store or recorded.store)
        session.assume_stable(recorded.assume_stable)
        hub.attach(self)
        self._undo.callback(hub.detach, self)
        if settings.record:
            self._undo.enter_context(self._spooling)
            self._spool = self._spooling.enter_context(recorder.spooling(settings.record, replace=False))
            self._spooling.enter_context(listening(self._spool))
        manifests = []
        if settings.manifests:
            # All xdist workers warm at once, and the store's locks share the work out among them.
            jobs = 1 if "PYTEST_XDIST_WORKER" in os.environ else None
            manifests.append(on_import.Follower(outlines.of(manifest), strict=False, jobs=jobs, on_report=self._warmed))
            manifests[0].start(settings.store or None)
        if settings.strict:
            guard = self._verdicts.strict = Guard(manifests, raises=True, ignore=settings.ignored)
            guard.start()
            self._undo.callback(guard.stop)

    def _warmed(self, report: WarmReport) -> None:
        report.excuse(self._settings.ignore)
        # Code that cannot be stored was compiled in this process, so `finished` has already counted it.
        by_workers = [each for each in report.compiled if not each.unstored]
        self._compiles += [(each.seconds, f"{each.function} {each.signature}", "warming") for each in by_workers]
        self._faults += [f"cannot warm {each}" for each in report.failed]

    def finished(self, event: Event, request: Request) -> None:
        self._loads += event.outcome == "load"
        if event.outcome in ("compile", "failed"):
            self._compiles.append((event.seconds, f"{event.function} {event.signature}", self._place))
        if event.outcome == "compile" and event.unstored:
            self._unstored.append(root_cause(event.unstored))
        if event.unwarmed or (event.miss and event.outcome != "refused" and not self._settings.strict):
            self._misses.append(f"{self._place}: {messages.happened(event)}")

    def pytest_configure(self, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):  # an xdist worker adds to the controller's recording, like any child process
            self._spooling.close()
            self._spool = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # The children of xdist's controller are its workers, which have this plugin.
        if self._settings.strict and not session.config.pluginmanager.has_plugin("dsession"):
            children = strict_children(self._settings.manifests, self._settings.ignored)
            self._verdicts.children = self._undo.enter_context(children)

    def pytest_report_header(self) -> str:
        settings = self._settings
        parts = [f"store {stores.main.path if stores.main else 'off'}"]
        parts += [f"manifest {each}" for each in settings.manifests]
        parts += ["strict"] * settings.strict + ["verifying"] * settings.verify
        parts += [f"recording to {settings.record}"] * bool(settings.record)
        return printable(f"jitwarm: {', '.join(parts)}")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._place = nodeid

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        if sent := getattr(node, "workeroutput", {}).pop("jitwarm", None):
            self._compiles += sent["compiles"]
            self._loads += sent["loads"]
            self._misses += sent["misses"]
            self._unstored += sent["unstored"]
            self._faults += sent["faults"]
            self._mismatches += sent["mismatches"]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        strays = [*self._verdicts.strays, *self._verdicts.take_refusals()]
        self._faults += [f"outside any test, and caught: UnplannedCompileError: {error}" for error in strays]
        self._mismatches += faults.seen.mismatches
        if hasattr(session.config, "workeroutput"):
            found = {"compiles": self._compiles, "loads": self._loads, "misses": self._misses, "faults": self._faults}
            found |= {"unstored": self._unstored, "mismatches": self._mismatches}
            session.config.workeroutput["jitwarm"] = found
            return
        failed = bool(self._mismatches or (self._settings.strict and self._faults))
        try:
            self._write_recording(has_failed=session.exitstatus != pytest.ExitCode.OK)
        except JitwarmError as error:
            self._faults.append(str(error))
            failed = True
        if failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write_recording(self, *, has_failed: bool) -> None:
        if self._spool is None:
            return
        recording, path = self._recording, self._settings.record
        recorder.update(recording, self._spool, Options(self._settings.only, has_failed=has_failed))
        self._notes += [f"not fully recorded: {problem}" for problem in recording.problems]
        self._notes += recording.notes
        verdict = f"written to {path}" if recording.changed else f"{path} is up to date"
        counts = f"signatures: {len(recording.entries)}, imports: {len(recording.imports)}"
        self._notes.append(f"recorded {counts}; {verdict}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        def write(text: str, **markup: bool) -> None:
            terminalreporter.write_line(printable(text), **markup)

        compiles = sorted(self._compiles, reverse=True)
        terminalreporter.section("jitwarm")
        total = sum(seconds for seconds, _, _ in compiles)
        write(f"{len(compiles)} compiled in {total:.2f}s, {self._loads} loaded" + "; the slowest:" * bool(compiles))
        for seconds, what, place in compiles[: self._settings.durations or None]:
            write(f"{seconds:7.2f}s {what}  {place}")
        for miss in self._misses:
            write(miss, yellow=True)
        for cause in dict.fromkeys(self._unstored):
            write(f"cannot be stored: {cause}", yellow=True)
        for fault in dict.fromkeys([*self._faults, *self._mismatches]):  # every xdist worker finds the same faults
            write(fault, red=True)
        for note in self._notes:
            write(note)
