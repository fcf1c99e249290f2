"""`jitwarm record`: run a program, and merge what it compiled or loaded into a manifest."""

from __future__ import annotations

import difflib
import os
import signal
import subprocess
import sys
from typing import NoReturn

from jitwarm.cli import program
from jitwarm.core import settings
from jitwarm.core.faults import tolerate
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import printable
from jitwarm.recording import recorder

USAGE = """\
Usage: jitwarm record -o MANIFEST [OPTIONS] SCRIPT|-m MODULE [ARGS]...

  Run a program as python would, and merge what it and its child processes compiled or loaded into a manifest.

Options:
  -o, --output FILE  The manifest. Its entries and comments are kept.
  --only PATTERN     Record only functions such as "geo", "geo.*" or "geo.distance:pairwise". May be repeated.
  --replace          Drop what the manifest held.
  --check            Write nothing, and exit 1 if the manifest would change.
  --store DIR        The store, or "off". Default: JITWARM_STORE, the manifest's, or the user's cache.
  -q, --quiet        Print only what could not be recorded.
  -v, --verbose      Print each compile too.
  -h, --help         Show this message and exit."""


def record(arguments: list[str]) -> NoReturn:
    flags = {"--replace", "--check", "--quiet", "--verbose"}
    options, command = program.parse(arguments, USAGE, {"--output", "--only", "--store"}, flags)
    if "--output" not in options:
        program.fail(f"give the manifest to write, with -o\n{USAGE.splitlines()[0]}")
    path, replace = options["--output"][-1], "--replace" in options
    recording = recorder.Recording(os.path.abspath(path))
    with recorder.spooling(path, replace=replace) as spool:
        if store := options.get("--store", [settings.text("STORE") or _store_of(path)])[-1]:
            settings.put("STORE", store)
        status = _run(
            [sys.executable, "-m", "jitwarm", "run", *["-v"] * len(options.get("--verbose", ())), "--", *command]
        )
        spared = replace and status != 0 and recorder.is_worth_keeping(path)
        replace = replace and not spared
        recorder.compose(recording, spool, options.get("--only", []), replace=replace)
    lines = [f"not fully recorded: {problem}" for problem in recording.problems]
    if spared:
        lines.append(f"the program failed, so nothing was dropped from {path}")
    if recording.left_out and not (recording.entries or recording.imports):
        lines.append(f"--only matches nothing that compiled, such as {', '.join(sorted(recording.left_out)[:3])}")
    if "--check" not in options:
        recorder.write(recording, replace=replace)
    elif recording.changed:
        difference = difflib.unified_diff(
            recording.before.splitlines(), recording.text.splitlines(), path, path, lineterm=""
        )
        lines.append("\n".join([f"{path} is out of date", *difference, *map(shortened, recording.captures)]))
        status = status or 1
    if "--quiet" not in options and not ("--check" in options and recording.changed):
        imports = f" and {_count(len(recording.imports), 'import')}" if recording.imports else ""
        verdict = f"written to {path}" if recording.changed else f"{path} is up to date"
        lines.append(f"recorded {_count(len(recording.entries), 'signature')}{imports}; {verdict}")
    for line in lines:
        print(printable(f"jitwarm: {line}"), file=sys.stderr)
    if status < 0:  # end as the program did
        with tolerate(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _store_of(manifest: str) -> str:
    from jitwarm.core.errors import ManifestError
    from jitwarm.manifest.loader import load

    with tolerate(ManifestError):
        return load(manifest).store or ""
    return ""


def _run(command: list[str]) -> int:
    """Signals are for the program. The manifest is written however that ends."""
    process = subprocess.Popen(command, close_fds=False)

    def forward(number: int, frame: object) -> None:
        if number != signal.SIGINT or not _has_the_terminal():  # a terminal tells the program itself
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
