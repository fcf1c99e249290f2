"""`record --workload`: list the command itself, and tell the store what it has compiled."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from jitwarm.build import workloads
from jitwarm.core import program, settings
from jitwarm.core.errors import JitwarmError
from jitwarm.manifest import loader
from jitwarm.manifest.model import Workload
from jitwarm.manifest.resolve.variables import Environment
from jitwarm.manifest.yaml import render
from jitwarm.recording.seen import Seen
from jitwarm.recording.spool import Spool
from jitwarm.store.disk import Store


def for_command(command: Sequence[str]) -> Workload:
    """The workload for a command. A variable's value in an argument, such as a token, is replaced by `${NAME}`."""
    start = 2 if command[0] == "-m" else 1
    named = command[:start] if command[0] in program.NO_FILE else [os.path.relpath(command[0]).replace(os.sep, "/")]
    environment = Environment()
    arguments, variables = environment.named_in(command[start:])
    for argument in arguments:
        if name := environment.url_with_password(argument.rpartition("=")[2]):
            raise JitwarmError(
                f"an argument holds the password in ${name}, which would be written to the manifest; "
                "put the password in a variable of its own as well, and the manifest will name that variable"
            )
    words = *named, *map(_movable, arguments)
    return Workload(shlex.join(words), command=words, folder=os.getcwd(), variables=tuple(variables))


def _movable(argument: str) -> str:
    """Write the working folder as `${PWD}`, so that the path still works after the project has moved."""
    return re.sub(rf"(?<![^=:,]){re.escape(os.getcwd())}(?![^\\/])", "${PWD}", argument)


def remember(workload: Workload, manifest: str, spool: Spool) -> None:
    """Tell the store what the workload compiled, so that a strict program can use it without a `jitwarm warm`."""
    compiles = (each for each in spool.read() if isinstance(each, Seen))
    seen = [
        workloads.Seen(each.function, each.signature, None, each.stored[0] if each.stored else "", each.callees)
        for each in compiles
    ]
    folder = render.relative(workload.folder, loader.folder_of(manifest))
    if path := settings.locate(None):
        workloads.remember([Store(path)], replace(workload, relative_folder=folder), [], seen)
