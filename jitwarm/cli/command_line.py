"""The command line of `run` and `record`, which ends in that of a program."""

from __future__ import annotations

import sys

from jitwarm.core import program, urls
from jitwarm.core.errors import JitwarmError, ManifestError
from jitwarm.core.reasons import printable
from jitwarm.core.settings import SettingError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_SHORT = {"-o": "--output", "-q": "--quiet", "-v": "--verbose", "-h": "--help"}


def fail(error: JitwarmError | str) -> NoReturn:
    """The one place where an error becomes a message. Plain text means bad usage."""
    message = str(error) if isinstance(error, ManifestError) else f"jitwarm: {error}"
    print(printable(urls.hidden_in(message, sys.argv[1:])), file=sys.stderr)
    sys.exit(2 if isinstance(error, str | ManifestError | SettingError) else 1)


def parse(
    arguments: list[str], usage: str, valued: set[str], flags: set[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """jitwarm's options, and the program's own command line, which starts at the first word that is none of them.

    The options in `valued` take a value, and `flags` take none.
    """
    options: dict[str, list[str]] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-" and rest[0][:2] not in ("-m", "-c"):
        word = rest.pop(0)
        if word == "--":
            break
        if is_long := word.startswith("--"):
            name, attached, value = word.partition("=")
        else:
            name, attached, value = _SHORT.get(word[:2], word), word[2:], word[2:].removeprefix("=")
        if name == "--help":
            print(usage)
            sys.exit(0)
        if name in valued:
            if not (value := value if attached or not rest else rest.pop(0)):
                fail(f"{name} needs a value")
            if urls.is_url(value) and name not in ("--from", "--store"):  # the store has a message of its own
                fail(f"{name} cannot be a URL such as {urls.shown(value)}")
            options.setdefault(name, []).append(value)
        elif name in flags and not (attached and is_long):
            options.setdefault(name, []).append("1")
            rest[:0] = [f"-{attached}"] if attached else []  # as in -vv
        else:
            shown = name if is_long and name not in flags else word  # a value may hold a credential
            fail(f"no option {shown}{_hint(name, valued | flags)}\n{usage.splitlines()[0]}")
    if rest and rest[0][:2] in ("-m", "-c") and rest[0][2:]:
        rest[:1] = rest[0][:2], rest[0][2:]
    if rest in ([], ["-m"], ["-c"]):
        fail(f"give a script, or -m and a module\n{usage.splitlines()[0]}")
    if not program.exists(rest):
        fail(f"cannot open {rest[0]}: no such file")
    return options, rest


def _hint(name: str, known: set[str]) -> str:
    from jitwarm.signature.words import closest

    if name in known:
        return f"; {name} takes no value"
    if name[:2] in ("-u", "-O", "-B", "-W", "-X"):
        return f"; Python's own options go first, as in: python {name} -m jitwarm ..."
    return f"; did you mean {guess}?" if (guess := closest(name, known)) else ""


def show(error: BaseException) -> None:
    """Print a traceback that starts in the program."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("jitwarm."):
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)


def mention_other_environment() -> None:
    """After a module was not found, as it may be in the environment that the user has activated."""
    from jitwarm.cli.diagnosis import other_environment

    if problem := other_environment():
        print(printable(f"jitwarm: {problem.text}; {problem.cure}"), file=sys.stderr)
