"""Turn jitwarm on from environment variables, as Python starts. It imports none of the program's modules."""

from __future__ import annotations

import os
import sys

from jitwarm.errors import JitwarmError
from jitwarm.reasons import printable

_active = False


def _flag(name: str) -> bool:
    return os.environ.get(f"JITWARM_{name}", "").lower() not in ("", "0", "false", "no", "off")


def from_environment() -> None:
    """Called by jitwarm.pth, where nothing may be raised."""
    try:
        activate()
    except JitwarmError as error:
        print(printable(f"jitwarm: {error}"), file=sys.stderr)
        if _flag("STRICT"):  # with no manifest to go by, every compile is refused
            from jitwarm.warmer import session

            session.watch_for_misses(None, strict=True, compiles=False)


def activate() -> None:
    global _active
    if _active:
        return
    from jitwarm.warmer import session

    _active = True
    session.on_disable(_deactivate)
    # Children must find the same files from any folder.
    for name in ("JITWARM_MANIFEST", "JITWARM_LOG", "JITWARM_STORE"):
        if os.environ.get(name, "") not in ("", "off"):
            paths = _split(os.environ[name]) if name == "JITWARM_MANIFEST" else [os.environ[name]]
            os.environ[name] = os.pathsep.join(os.path.abspath(os.path.expanduser(path)) for path in paths if path)
    for folder in filter(None, os.environ.get("JITWARM_RECORD", "").split(os.pathsep)):
        from jitwarm.monitor.spool import Spool

        session.listen(Spool(folder))
    manifests = os.environ.get("JITWARM_MANIFEST")
    if not manifests and not _flag("ENABLE"):
        return
    if log := os.environ.get("JITWARM_LOG"):
        from jitwarm.monitor.logfile import LogFile

        session.listen(LogFile(log))
    if manifests:
        from jitwarm.warmer.following import follow

        follow(list(map(_shortest, _split(manifests))), strict=_flag("STRICT"), compiles=not _flag("NO_COMPILE"))
        return
    session.turn_on(None, None)
    if _flag("STRICT") or _flag("NO_COMPILE"):
        session.watch_for_misses(None, strict=True, compiles=False)


def _split(paths: str) -> list[str]:
    """As a PATH is split, except within the name of a file that exists."""
    parts, found = paths.split(os.pathsep), []
    while parts:
        count = next((n for n in range(len(parts), 1, -1) if os.path.isfile(os.pathsep.join(parts[:n]))), 1)
        found.append(os.pathsep.join(parts[:count]))
        del parts[:count]
    return found


def _shortest(path: str) -> str:
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except OSError:  # the working directory has been deleted
        return path


def _deactivate() -> None:
    global _active
    _active = False
