"""Turn jitwarm on from environment variables, as Python starts. It imports none of the program's modules."""

from __future__ import annotations

import os
import sys

from jitwarm.core import settings
from jitwarm.core.errors import JitwarmError
from jitwarm.core.paths import shortened
from jitwarm.core.reasons import printable
from jitwarm.warmer import session


def from_environment() -> None:
    """Called by jitwarm.pth, where nothing may be raised."""
    try:
        activate()
    except JitwarmError as error:
        print(printable(f"jitwarm: {error}"), file=sys.stderr)
        if settings.flag("STRICT"):  # with no manifest to go by, every compile is refused
            session.watch_for_misses(None, strict=True, compiles=False)


def activate() -> None:
    if session.state.obeys_variables:
        return
    session.state.obeys_variables = True
    # Children must find the same files from any folder.
    for name in ("MANIFEST", "LOG", "STORE"):
        if (value := settings.text(name)) not in ("", "off"):
            paths = _split(value) if name == "MANIFEST" else [value]
            settings.put(name, os.pathsep.join(os.path.abspath(os.path.expanduser(path)) for path in paths if path))
    for folder in settings.spools():
        from jitwarm.recording.listener import Listener
        from jitwarm.recording.spool import Spool

        session.listen(Listener(Spool(folder)))
    manifests = settings.text("MANIFEST")
    if not manifests and not settings.flag("ENABLE"):
        return
    if log := settings.text("LOG"):
        from jitwarm.monitor.logfile import LogFile

        session.listen(LogFile(log))
    if manifests:
        from jitwarm.warmer.on_import import follow

        follow(
            list(map(shortened, _split(manifests))),
            strict=settings.flag("STRICT"),
            compiles=not settings.flag("NO_COMPILE"),
        )
        return
    session.turn_on(None, None)
    if settings.flag("STRICT") or settings.flag("NO_COMPILE"):
        session.watch_for_misses(None, strict=True, compiles=False)


def _split(paths: str) -> list[str]:
    """As a PATH is split, except within the name of a file that exists."""
    parts, found = paths.split(os.pathsep), []
    while parts:
        count = next((n for n in range(len(parts), 1, -1) if os.path.isfile(os.pathsep.join(parts[:n]))), 1)
        found.append(os.pathsep.join(parts[:count]))
        del parts[:count]
    return found
