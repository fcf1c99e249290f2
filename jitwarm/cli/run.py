"""`jitwarm run`: run a program with the store on."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from jitwarm.cli import command_line
from jitwarm.core import faults, program, settings
from jitwarm.core.errors import JitwarmError
from jitwarm.core.state import process

if TYPE_CHECKING:
    from jitwarm.monitor.strictness import Guard

USAGE = """\
Usage: jitwarm run [OPTIONS] SCRIPT|-m MODULE [ARGS]...

  Run a program as python would. It and its child processes load compiled code from the store, and add to it.

Options:
  --manifest FILE   Warm each entry as its module is imported, and log each miss. May be repeated.
  --strict          Raise at an unplanned compile.
  --on-miss WHAT    compile (the default), raise (as --strict), or interpret: run as Python while a worker compiles.
  --ignore PATTERN  These functions, such as "numba.typed.*", are never misses and never stop a start. May be repeated.
  --no-compile      Only load from the store. A missing entry is a failure.
  --verify          Compile at every hit and compare with the entry. Exit 1 if any differs.
  --log FILE        Append each compile and load to FILE, as JSON Lines.
  --store DIR       The store, or "off". Default: JITWARM_STORE, the manifest's, or the user's cache.
  --from SOURCE     On a miss, try this read-only store: a folder, a bundle or a URL. May be repeated.
  -q, --quiet       Do not print misses.
  -v, --verbose     Print compiles too. -vv adds loads, and -vvv the errors that jitwarm got past.
  -h, --help        Show this message and exit."""

# A repeatable option's values are joined into one environment variable. For other options, the last value counts.
_SEPARATORS = {"--manifest": os.pathsep, "--ignore": ",", "--sources": ","}


def run(arguments: list[str]) -> None:
    flags = {"--strict", "--no-compile", "--verify", "--quiet", "--verbose"}
    valued = {"--manifest", "--on-miss", "--ignore", "--log", "--store", "--from"}
    options, command = command_line.parse(arguments, USAGE, valued, flags)
    from jitwarm import activation
    from jitwarm.core.on_miss import chosen
    from jitwarm.runtime import session

    activation.stay_off()  # the environment may have turned jitwarm on already, with other settings
    if given := options.pop("--from", None):
        options["--sources"] = [*given, settings.text("SOURCES")]
    settings.put("ENABLE", "1")
    for name, values in options.items():
        if name not in ("--quiet", "--verbose"):
            value = _SEPARATORS[name].join(values) if name in _SEPARATORS else values[-1]
            settings.put(name[2:].upper().replace("-", "_"), value)
    _check_log(options.get("--log", [""])[-1])
    _set_verbosity(len(options.get("--verbose", ())) - ("--quiet" in options))
    program.prepare(command)
    try:
        chosen(options.get("--on-miss", [None])[-1], strict="--strict" in options)
        with process.collector_paused():
            activation.activate()
    except JitwarmError as error:
        command_line.fail(error)
    guard, owner = session.state.guard, os.getpid()
    ending: BaseException | None = None
    try:
        program.execute(command)
    except SystemExit as error:
        ending = error
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        command_line.show(error)
        if isinstance(error, ImportError):
            command_line.mention_other_environment()
        sys.exit(1)
    if os.getpid() == owner and not getattr(ending, "code", None):
        _check_ending(guard)
    if ending is not None:
        raise ending


def _check_ending(guard: Guard | None) -> None:
    """Fail a successful program if it caught a refusal, or if a stored entry differed from a fresh compile."""
    if guard is not None or settings.flag("VERIFY"):
        program.join_threads()  # a thread that is still running may yet be refused a compile
    try:
        if guard is not None:
            guard.raise_swallowed(None)
    except JitwarmError as error:
        command_line.fail(JitwarmError(f"{type(error).__name__}: {error}"))
    if count := len(faults.seen.mismatches):
        command_line.fail(JitwarmError(f"--verify found other code in the store for {count} of the signatures"))


def _check_log(path: str) -> None:
    try:
        if path:
            open(path, "ab").close()
    except OSError as error:
        command_line.fail(f"cannot write the log {path}: {error.strerror}")


def _set_verbosity(level: int) -> None:
    if level:
        import logging

        logger = logging.getLogger("jitwarm")
        logger.setLevel({-1: logging.ERROR, 1: logging.INFO, 2: logging.DEBUG}.get(level, faults.TRACE))
        if level > 0:
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("jitwarm: %(message)s"))
            logger.addHandler(handler)
            logger.propagate = False
