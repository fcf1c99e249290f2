"""`jitwarm record`: run a program, and merge what it compiled or loaded into a manifest."""

from __future__ import annotations

import difflib
import os
import shlex
import signal
import subprocess
import sys
from typing import NoReturn

from jitwarm.cli import command_line
from jitwarm.core import faults, kinds, settings
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import printable
from jitwarm.manifest.loader import load
from jitwarm.manifest.model import Manifest
from jitwarm.predict import text
from jitwarm.predict.findings import findings_for
from jitwarm.recording import from_log, recorder, workload
from jitwarm.recording.choosing import Options
from jitwarm.store.disk import Store

USAGE = """\
Usage: jitwarm record -o MANIFEST [OPTIONS] SCRIPT|-m MODULE [ARGS]...
       jitwarm record -o MANIFEST [OPTIONS] --from-log LOG...

  Run a program as python would, and merge what it and its child processes compiled or loaded into a manifest.

Options:
  -o, --output FILE  The manifest. Its entries and comments are kept.
  --workload         List the command itself, for `jitwarm warm` to run, and not the functions that it compiled.
  --from-log LOG...  Run no program. Merge the misses of these logs, and list those that cannot be merged.
  --only PATTERN     Record only functions such as "geo", "geo.*" or "geo.distance:pairwise". May be repeated.
  --vary KIND        Let each signature stand for its neighbours: readonly, layout, precision or integers. Repeatable.
  --prune            Drop the entries that no longer resolve, such as those of a deleted function.
  --replace          Drop all that the manifest held.
  --require-all      Exit 1 if anything that compiled could not be recorded.
  --check            Write nothing, and exit 1 if the manifest would change.
  --store DIR        The store, or "off". Default: JITWARM_STORE, the manifest's, or the user's cache.
  -q, --quiet        Print only what could not be recorded.
  -v, --verbose      Print each compile too.
  -h, --help         Show this message and exit."""

_VALUED = {"--output", "--only", "--store", "--from-log", "--vary"}
_FLAGS = {"--workload", "--replace", "--prune", "--require-all", "--check", "--quiet", "--verbose"}


def record(arguments: list[str]) -> NoReturn:
    options, command = command_line.parse(_with_each_log_named(arguments), USAGE, _VALUED, _FLAGS)
    if "--output" not in options:
        command_line.fail(f"give the manifest to write, with -o\n{USAGE.splitlines()[0]}")
    path = options["--output"][-1]
    how = Options(options.get("--only", []), "--replace" in options, "--prune" in options, _kinds(options))
    if (logs := options.get("--from-log")) and (
        others := options.keys() & {"--workload", "--replace", "--prune", "--vary"}
    ):
        command_line.fail(f"--from-log cannot go with {min(others)}")
    if "--workload" in options:
        if how.only or command[0] == "-":
            command_line.fail(f"--workload cannot go with {'--only' if how.only else 'a program on standard input'}")
        if how.vary:
            command_line.fail("--vary is for listed signatures; in a workload, call the code through jitwarm.cover")
        how = how._replace(workload=workload.for_command(command))
    recording = recorder.Recording(os.path.abspath(path))
    with recorder.spooling(path, replace=how.replace, for_workload=bool(how.workload)) as spool:
        _use_settings_of(path, options.get("--store", [""])[-1])
        if logs:
            status = 0
            from_log.merge(recording, logs, spool, how.only, write="--check" not in options)
        else:
            verbose = ["-v"] * len(options.get("--verbose", ()))
            status = _run([sys.executable, *_python_options(), "-m", "jitwarm", "run", *verbose, "--", *command])
            how = how._replace(has_failed=status != 0)
            (recorder.compose if "--check" in options else recorder.update)(recording, spool, how)
    verdict = "not merged" if logs else "not fully recorded"
    lines = [*(f"{verdict}: {problem}" for problem in recording.problems), *recording.notes]
    if recording.left_out and not (recording.entries or recording.imports or recording.problems):
        lines.append(f"--only matches nothing that compiled, such as {', '.join(sorted(recording.left_out)[:3])}")
    if is_out_of_date := "--check" in options and recording.changed:
        difference = difflib.unified_diff(
            recording.before.splitlines(), recording.text.splitlines(), path, path, lineterm=""
        )
        lines.append("\n".join([f"{path} is out of date", *difference, *map(shortened, recording.captures)]))
    elif "--quiet" not in options:
        lines.append(_summary_of_logs(recording, path) if logs else _summary(recording, path, how))
        lines += [] if status or logs or "--check" in options else [_prediction(path)]
    status = status or int(is_out_of_date or ("--require-all" in options and bool(recording.problems)))
    for line in lines:
        print(printable(f"jitwarm: {line}"), file=sys.stderr)
    if status < 0:  # a signal killed the program, so die of the same signal
        with tolerate(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _kinds(options: dict[str, list[str]]) -> list[str]:
    try:
        return kinds.checked(kind for value in options.get("--vary", ()) for kind in value.split(","))
    except ValueError as error:
        faults.expected(error)
        command_line.fail(f"--{error}")


def _prediction(path: str) -> str:
    found = findings_for(
        load(path), [Store(place)] if (place := settings.locate(None)) else [], settings.patterns("IGNORE")
    )
    return text.summary(found) + f"; see `jitwarm predict {shlex.quote(path)}`" * any(found)


def _with_each_log_named(arguments: list[str]) -> list[str]:
    """Give each log a `--from-log` of its own, and end in "-" where the parser expects a program."""
    named: list[str] = []
    has_logs = wants_value = False
    for word in arguments:
        is_option = word.startswith("-") and word not in ("-", "--") and word[:2] not in ("-m", "-c")
        if wants_value and is_option and named[-1] == "--from-log":
            command_line.fail("--from-log needs a value")
        if not (is_option or wants_value):
            if not has_logs:
                return arguments  # the program's command line has begun, and a later --from-log belongs to it
            if word.startswith("-"):
                command_line.fail(f"--from-log takes the paths of logs and runs no program, so {word} has no meaning")
            named.append("--from-log")
        has_logs |= not wants_value and word.partition("=")[0] == "--from-log"
        wants_value = not wants_value and (word in _VALUED or word == "-o")
        named.append(word)
    return [*named, "-"] if has_logs and not wants_value else arguments


def _summary_of_logs(recording: recorder.Recording, path: str) -> str:
    verdict = f"written to {path}" if recording.changed else f"{path} is left as it was"
    problems = f", and {len(recording.problems)} could not be" if recording.problems else ""
    return f"{_count(len(recording.entries), 'missed signature')} listed{problems}; {verdict}"


def _summary(recording: recorder.Recording, path: str, how: Options) -> str:
    verdict = f"written to {path}" if recording.changed else f"{path} is up to date"
    if how.workload and how.has_failed:
        return "the program failed, so it is not listed as a workload"
    if how.workload:
        needs = f", with {', '.join(how.workload.variables)} from its environment" * bool(how.workload.variables)
        return f"recorded a workload, which `jitwarm warm` will run{needs}; {verdict}"
    imports = f" and {_count(len(recording.imports), 'import')}" if recording.imports else ""
    problems = f", and {len(recording.problems)} not fully" if recording.problems else ""
    return f"recorded {_count(len(recording.entries), 'signature')}{imports}{problems}; {verdict}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _use_settings_of(path: str, store: str) -> None:
    """The program runs without the manifest, but with the manifest's `store` and `assume_stable`."""
    manifest = load(path) if recorder.is_worth_keeping(path) else Manifest()
    settings.put("STORE", store or settings.text("STORE") or manifest.store or "")
    settings.put("ASSUME_STABLE", ",".join([*settings.patterns("ASSUME_STABLE"), *manifest.assume_stable]))
    settings.locate(None)  # refuses a URL before the program runs


def _python_options() -> list[str]:
    """The options that started this interpreter, such as -O. multiprocessing passes them on in the same way."""
    return subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined, no-any-return]


def _run(command: list[str]) -> int:
    """Run the program and pass signals on to it, so that this process lives to write the manifest."""
    process = subprocess.Popen(command, close_fds=False)

    def forward(number: int, frame: object) -> None:
        if number != signal.SIGINT or not _has_the_terminal():  # a terminal sends Ctrl-C to both processes
            process.send_signal(number)

    names = [name for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous = {name: signal.signal(getattr(signal, name), forward) for name in names}
    try:
        return process.wait()
    finally:
        for name, handler in previous.items():
            signal.signal(getattr(signal, name), handler)


def _has_the_terminal() -> bool:
    if os.name != "posix":
        return True
    with tolerate(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
