"""The command line of `run` and `record`, and running a program as `python` would."""

from __future__ import annotations

import builtins
import os
import sys
from types import ModuleType

from jitwarm.core.errors import JitwarmError, ManifestError
from jitwarm.core.reasons import printable
from jitwarm.core.settings import SettingError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_SHORT = {"-o": "--output", "-q": "--quiet", "-v": "--verbose", "-h": "--help"}
_NO_FILE = ("-m", "-c", "-")  # a module, a command, standard input


def fail(error: JitwarmError | str) -> NoReturn:
    """The one place where an error becomes a message. Plain text means bad usage."""
    print(printable(str(error) if isinstance(error, ManifestError) else f"jitwarm: {error}"), file=sys.stderr)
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
    if rest[0] not in _NO_FILE and not os.path.exists(rest[0]):
        fail(f"cannot open {rest[0]}: no such file")
    return options, rest


def _hint(name: str, known: set[str]) -> str:
    from jitwarm.signature.words import closest

    if name in known:
        return f"; {name} takes no value"
    if name[:2] in ("-u", "-O", "-B", "-W", "-X"):
        return f"; Python's own options go first, as in: python {name} -m jitwarm ..."
    return f"; did you mean {guess}?" if (guess := closest(name, known)) else ""


def prepare(command: list[str]) -> None:
    """Give the interpreter the `sys.argv`, `sys.path[0]` and empty `__main__` that the program would start with."""
    first = command[0]
    sys.argv[:] = [first, *command[2:]] if first in ("-m", "-c") else command
    if first in _NO_FILE:
        folder = os.getcwd() if first == "-m" else ""
    else:
        folder = os.path.dirname(os.path.realpath(first)) if _is_script(first) else os.path.abspath(first)
    if getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[:0] = [] if first in _NO_FILE or _is_script(first) else [folder]
    else:
        sys.path[0] = folder
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    if first not in _NO_FILE and _is_script(first):
        from importlib.machinery import SourceFileLoader

        path = os.path.abspath(first)
        vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    sys.modules["__jitwarm_main__"], sys.modules["__main__"] = sys.modules["__main__"], main


def _is_script(path: str) -> bool:
    return not os.path.isdir(path) and not path.endswith((".zip", ".pyz"))


def execute(command: list[str]) -> None:
    namespace = vars(sys.modules["__main__"])
    if command[0] == "-c":
        exec(compile(command[1], "<string>", "exec", dont_inherit=True), namespace)
    elif command[0] == "-":
        namespace["__file__"] = "<stdin>"
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), namespace)
    elif "__file__" in namespace:
        with open(namespace["__file__"], "rb") as file:
            source = file.read()
        exec(compile(source, namespace["__file__"], "exec", dont_inherit=True), namespace)
    else:
        import runpy

        # This is what `python -m` calls. runpy's public functions would run the code in a temporary module.
        runpy._run_module_as_main(*((command[1],) if command[0] == "-m" else ("__main__", False)))  # type: ignore[attr-defined]


def show(error: BaseException) -> None:
    """Print a traceback that starts in the program."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("jitwarm.cli"):
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)
