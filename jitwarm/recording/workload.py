"""`record --workload`: list the command itself, and tell the store what it has compiled."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote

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

_URL_WITH_PASSWORD = re.compile(r"://[^/:@]*:([^/@]{6,})@")


def for_command(command: Sequence[str]) -> Workload:
    """Where an argument holds the value of a variable, such as a token, the workload has that variable's name."""
    start = 2 if command[0] == "-m" else 1
    named = command[:start] if command[0] in program.NO_FILE else [os.path.relpath(command[0]).replace(os.sep, "/")]
    arguments, variables = list(command[start:]), []
    telling = Environment().telling
    for name, value in telling:
        if name.isidentifier() and any(value in each for each in arguments):
            arguments = [each.replace(value, f"${{{name}}}") for each in arguments]
            variables.append(name)
    for name, value in telling:
        url = _URL_WITH_PASSWORD.search(value)
        if url and any(unquote(url[1]) == unquote(each).rpartition("=")[2] for each in arguments):
            raise JitwarmError(
                f"an argument holds the password in ${name}, which would be written to the manifest; "
                "put the password in a variable of its own as well, and the manifest will name that variable"
            )
    words = *named, *arguments
    return Workload(shlex.join(words), command=words, folder=os.getcwd(), variables=tuple(variables))


def remember(workload: Workload, manifest: str, spool: Spool) -> None:
    """So that the store which this run has filled serves a strict program at once."""
    compiles = (each for each in spool.read() if isinstance(each, Seen))
    seen = [
        workloads.Seen(each.function, each.signature, None, each.stored[0] if each.stored else "") for each in compiles
    ]
    folder = render.relative(workload.folder, loader.folder_of(manifest))
    if path := settings.locate(None):
        workloads.remember([Store(path)], replace(workload, relative_folder=folder), [], seen)
