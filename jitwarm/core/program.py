"""Run a program in this process as `python` would: a script, a `.pyc`, a folder, an archive, a module or a command."""

from __future__ import annotations

import builtins
import io
import marshal
import os
import sys
import zipimport
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from importlib.util import MAGIC_NUMBER
from types import CodeType, ModuleType

from jitwarm.core.faults import tolerate

NO_FILE = ("-m", "-c", "-")  # a module, a command, standard input
_PYC_HEADER = 16  # bytes


def exists(command: Sequence[str]) -> bool:
    """False if `command` names a file that does not exist."""
    return command[0] in NO_FILE or os.path.exists(command[0]) or _archive(command[0]) is not None


def prepare(command: Sequence[str]) -> None:
    """Give the interpreter the `sys.argv`, `sys.path[0]` and empty `__main__` that the program would start with."""
    first = command[0]
    is_script = first not in NO_FILE and not os.path.isdir(first) and _archive(first) is None
    sys.argv[:] = [first, *command[2:]] if first in ("-m", "-c") else command
    if first in NO_FILE:
        folder = os.getcwd() if first == "-m" else ""
    else:
        folder = os.path.dirname(os.path.realpath(first)) if is_script else os.path.abspath(first)
    if getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[:0] = [] if first in NO_FILE or is_script else [folder]
    else:
        sys.path[0] = folder
    main, usual = ModuleType("__main__"), vars(sys.modules["__main__"]).keys()  # which depend on Python's version
    vars(main).update({"__builtins__": builtins} | {name: {} for name in usual & {"__annotations__"}})
    if is_script:
        path = os.path.abspath(first)
        loader = SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader
        vars(main).update(dict.fromkeys(usual & {"__cached__"}), __file__=path, __loader__=loader("__main__", path))
    if sys.modules.get("__mp_main__") is sys.modules["__main__"]:  # multiprocessing's other name for it
        sys.modules["__mp_main__"] = main
    sys.modules["__jitwarm_main__"], sys.modules["__main__"] = sys.modules["__main__"], main


def execute(command: Sequence[str]) -> None:
    namespace = vars(sys.modules["__main__"])
    if command[0] == "-c":
        exec(compile(command[1], "<string>", "exec", dont_inherit=True), namespace)
    elif command[0] == "-":
        namespace["__file__"] = "<stdin>"
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), namespace)
    elif "__file__" in namespace:
        exec(code_in(read(namespace["__file__"]), namespace["__file__"]), namespace)
    else:
        import runpy

        # This is what `python -m` calls. runpy's public functions would run the code in a temporary module.
        runpy._run_module_as_main(*((command[1],) if command[0] == "-m" else ("__main__", False)))  # type: ignore[attr-defined]


def join_threads() -> None:
    """Wait for the program's threads, as Python would at exit."""
    import threading

    threading._shutdown()  # type: ignore[attr-defined]


def read(path: str) -> bytes:
    """The content of a file, which may be inside an archive. Raises `OSError`."""
    if not os.path.exists(path) and (archive := _archive(path)):
        return archive.get_data(path)
    with io.open(path, "rb") as file:
        return file.read()


def code_in(content: bytes, path: str) -> CodeType:
    """A module's code, from its source or its bytecode."""
    if content.startswith(MAGIC_NUMBER):
        code: CodeType = marshal.loads(content[_PYC_HEADER:])
        return code
    if path.endswith(".pyc"):
        raise RuntimeError("Bad magic number in .pyc file")  # as Python says it
    return compile(content, path, "exec", dont_inherit=True)


def _archive(path: str) -> zipimport.zipimporter | None:
    """The zip file that `path` is, or leads into."""
    with tolerate(zipimport.ZipImportError):
        return zipimport.zipimporter(path)
    return None
