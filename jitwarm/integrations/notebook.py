"""`%load_ext jitwarm`: turn the store on, and show a line for each compile."""

from __future__ import annotations

import sys
from contextlib import ExitStack

from jitwarm.core.events import Event, Subscriber
from jitwarm.core.reasons import cure_for, printable
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process
from jitwarm.monitor import hub
from jitwarm.runtime import session


class _Extension(Part):
    def __init__(self) -> None:
        self.undo = ExitStack()


_undo = process.add(_Extension()).undo


class _Lines(Subscriber):
    def finished(self, event: Event, request: Request) -> None:
        # A failure raises and a miss gets a fuller warning, so neither needs a line here.
        if event.outcome == "compile" and not event.miss and not event.wants_literals:
            print(printable(line(event)), file=sys.stderr, flush=True)


def line(event: Event) -> str:
    """The line names no call site, which in a kernel is a temporary file. It appears under the cell anyway."""
    notes = [*event.reasons, *filter(None, [cure_for(event.reasons)])]
    if event.unstored and not event.helper:  # its warning comes only once, but explains every later compile too
        notes.append(f"it cannot be stored: {event.unstored}")
    text = f"jitwarm: compiled {event.function.removeprefix('__main__:')}{event.signature} in {event.seconds:.2f} s"
    return (f"{text}: {'; '.join(notes)}" if notes else text).replace("\n", " ")


def load_ipython_extension(shell: object) -> None:
    _undo.close()
    if not session.is_on():
        session.enable()
        _undo.callback(session.disable)
    hub.attach(lines := _Lines())
    _undo.callback(hub.detach, lines)


def unload_ipython_extension(shell: object) -> None:
    """A store that was on before the extension stays on."""
    _undo.close()
