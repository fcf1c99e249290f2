"""The process's state has one fork handler, and the settings one home."""

from collections import Counter

from support import source


def files_that_say(text):
    return [path.relative_to(source.ROOT).as_posix() for path in source.FILES if text in path.read_text()]


def test_one_fork_handler_and_one_reader_of_variables():
    assert files_that_say("register_at_fork(") == ["core/state.py"]
    assert set(files_that_say('environ.get("JITWARM') + files_that_say('environ["JITWARM')) <= {"core/settings.py"}
    assert files_that_say("\n    global ") == []


def test_no_folder_holds_more_than_a_fifth_of_the_code():
    lines = Counter()
    for path in source.FILES:
        lines[path.parent] += path.read_text().count("\n")
    assert max(lines.values()) <= lines.total() / 5


def test_a_child_forked_while_the_collector_is_paused_has_one(project):
    project.script("""
        import gc, os
        from jitwarm.core.state import process
        with process.collector_paused():
            assert not gc.isenabled()
            if not (child := os.fork()): os._exit(not gc.isenabled())
        assert gc.isenabled() and os.waitpid(child, 0)[1] == 0
    """)


def test_the_fork_handlers_do_not_keep_the_state_alive(project):
    """If they did, each exit would take one more collection of the whole heap."""
    project.script("""
        import gc, weakref
        from jitwarm.core import state
        alive = weakref.ref(state.process)
        del state.process
        gc.collect()
        assert alive() is None
    """)
