"""Turn jitwarm on from its environment variables, or after `jitwarm on`. That imports none of the program's modules.

The first of these to run does it: `_jitwarm_start`, `import jitwarm.auto`, PyInstaller's hook, or Numba's first
compile. The last runs in every Numba program, so this module imports little until jitwarm is wanted.
"""

from __future__ import annotations

import sys

import _jitwarm_start as start
from jitwarm.core import lazy_imports, settings
from jitwarm.core.state import Part, process


class _Activation(Part):
    done = False  # it outlasts `disable`, which Numba's first compile must not undo


state = process.add(_Activation())


def from_environment() -> None:
    """Called by `_jitwarm_start`. A later site folder may hold PyYAML or Numba, so wait for `site` to end."""
    lazy_imports.exempt_jitwarm()  # Python reads PYTHON_LAZY_IMPORTS only after `site` has run
    start.after_site(_activate_or_report)


def from_program() -> None:
    """Called by `jitwarm.auto` and PyInstaller's hook. The program has asked, so JITWARM_STRICT alone is enough."""
    _accept_strict_alone()
    _activate_or_report()


def _accept_strict_alone() -> None:
    if settings.flag("STRICT") and not _is_wanted():
        settings.put("ENABLE", "1")


def from_numba() -> None:
    """Numba calls this through the `numba_extensions` entry point, before or during its first compile."""
    if state.done or not (_is_wanted() or settings.flag("STRICT")):
        return
    if lazy_imports.is_waiting("jitwarm.auto"):  # the program has asked, and Python has put the import off
        _accept_strict_alone()
    from numba.core import event
    from numba.core.compiler_lock import global_compiler_lock

    from jitwarm.runtime import session

    if not _is_wanted():
        if session.state.guard is None or not session.state.guard.raises:
            _say("JITWARM_STRICT has no effect unless JITWARM_MANIFEST or JITWARM_ENABLE is set too [strict-unused]")
        return
    if not global_compiler_lock.is_locked():
        _activate_or_report()
        return
    if not session.is_on():
        statement = '__import__("jitwarm.auto")' if lazy_imports.are_all_lazy() else "import jitwarm.auto"
        _say(
            "no .pth file has run, so jitwarm starts only after this first compile, which neither the store nor strict "
            f"mode sees; put `{statement}` first in the program [started-late]"
        )

    class AfterThisCompile(event.Listener):  # type: ignore[misc]
        """Hooks that went in now would take the compile's helpers for calls of the program's."""

        def on_start(self, _: object) -> None:
            pass

        def on_end(self, _: object) -> None:
            if not state.done and not global_compiler_lock.is_locked():
                _activate_or_report()

    event.register("numba:compiler_lock", AfterThisCompile())


def stay_off() -> None:
    """For jitwarm's own commands. The variables are meant for programs, and may have turned jitwarm on here too."""
    state.done = True
    if session := sys.modules.get("jitwarm.runtime.session"):
        session.disable()


def activate() -> None:
    """Do what the variables say. Raises a `JitwarmError` for a bad one."""
    state.done = True
    from jitwarm.core.on_miss import chosen
    from jitwarm.core.paths import shortened
    from jitwarm.runtime import session

    if folder := settings.text("WORKLOAD"):
        from jitwarm.build.workers import running

        running.join(folder)
        return
    settings.pin_paths()
    on_miss = chosen(None, strict=settings.flag("STRICT"))
    for folder in settings.spools():
        from jitwarm.recording.listener import Listener
        from jitwarm.recording.spool import Spool

        session.listen(Listener(Spool(folder)))
    if manifests := settings.manifests():
        from jitwarm.runtime import on_import, outlines

        outline = outlines.recall(manifests) or outlines.read(list(map(shortened, manifests)))
        on_import.Follower(outline, strict=on_miss == "raise", compiles=not settings.flag("NO_COMPILE")).start()
        session.obey(on_miss)
    elif is_enabled() or settings.text("ON_MISS"):
        session.turn_on(None, None)
        session.obey("raise" if settings.flag("NO_COMPILE") else on_miss)


def is_enabled() -> bool:
    """JITWARM_ENABLE wins over `jitwarm on`, either way."""
    return settings.flag("ENABLE") if settings.text("ENABLE") else not settings.is_worker() and bool(start.switch())


def _is_wanted() -> bool:
    if settings.text("WORKLOAD"):  # a worker has set it, for the processes that its workload starts
        return "jitwarm.build.workers.main" not in sys.modules
    return bool(is_enabled() or settings.text("ON_MISS") or settings.manifests() or settings.spools())


def _activate_or_report() -> None:
    """Python and Numba would reduce an exception to a warning, and the program would run on without strict mode."""
    if state.done or not _is_wanted():
        return
    from jitwarm.core import faults
    from jitwarm.core.errors import JitwarmError
    from jitwarm.runtime import session

    try:
        activate()
    except Exception as error:
        faults.expected(error)
        _say(str(error) if isinstance(error, JitwarmError) else f"cannot start ({type(error).__name__}: {error})")
        # With no manifest to go by, every compile is refused.
        if settings.flag("STRICT") or settings.text("ON_MISS").strip().lower() == "raise":
            session.watch_for_misses(None, strict=True, compiles=False)


def _say(text: str) -> None:
    """The program has not set up its logging yet."""
    from jitwarm.core.reasons import printable

    print(printable(f"jitwarm: {text}"), file=sys.stderr)
