"""The store's locks, between real processes."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, sys, threading, time
from jitwarm.core.entry import StoreEntry
from jitwarm.store.disk import Store
store = Store(sys.argv[1])
A, B = "a" * 32, "b" * 32
def say(*words): print(*words, flush=True)
def once_waiting(action):
    def watch():
        while not any(thread.name == "jitwarm-lock" and thread.is_alive() for thread in threading.enumerate()):
            time.sleep(0.005)
        action()
    threading.Thread(target=watch, daemon=True).start()
"""
HOLD = "with store.lock(A): say('held'); input()"


class Program(subprocess.Popen):
    def hear(self):
        return self.stdout.readline().strip()

    def go(self):
        print(file=self.stdin, flush=True)


@pytest.fixture
def start(tmp_path):
    started = []

    def start(source, timeout="60"):
        command = [sys.executable, "-c", PRELUDE + source, tmp_path / "store"]
        environment = os.environ | {"JITWARM_LOCK_TIMEOUT": timeout}
        started.append(Program(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment))
        return started[-1]

    yield start
    for program in started:
        program.kill()
        program.communicate()


@pytest.fixture
def is_held(start):
    return lambda key: start(f"with store.lock({key}) as waited: say(waited)", timeout="0").hear() == "True"


def test_sixteen_processes_make_each_entry_once_between_them(start):
    program = start("""
gate, opener = os.pipe()
for n in range(16):
    if os.fork() == 0:
        os.close(opener)
        os.read(gate, 1)
        for key in (A, B) if n % 2 else (B, A):
            with store.lock(key):
                if store.read(key, key) is None:
                    os.write(1, key[0].encode())
                    time.sleep(0.1)
                    store.write(StoreEntry(key, key, {}, {}))
        os._exit(0)
os.close(opener)
assert not any(os.wait()[1] for _ in range(16))
""")
    assert sorted(program.stdout.read()) == ["a", "b"]
    assert program.wait() == 0


@pytest.mark.parametrize("end", [Program.go, Program.kill])
def test_a_waiter_goes_on_when_the_holder_finishes_or_dies(start, is_held, end):
    holder = start(HOLD)
    holder.hear()
    source = "once_waiting(lambda: say('waiting'))\nwith store.lock(A) as waited: say(waited); input()"
    waiter = start(source, timeout="9999")
    assert waiter.hear() == "waiting"
    end(holder)
    assert waiter.hear() == "True"
    assert is_held("A")
    assert not is_held("B")


def test_a_stopped_holder_is_given_up_on_and_the_late_lock_is_let_go(start, is_held):
    holder = start(HOLD)
    holder.hear()
    holder.send_signal(signal.SIGSTOP)
    source = """
with store.lock(B):
    with store.lock(A) as waited: pass
    say(waited)
    for thread in threading.enumerate()[1:]: thread.join()
    say("idle"); input()
"""
    waiter = start(source, timeout="0.05")
    assert waiter.hear() == "True"
    holder.kill()
    assert waiter.hear() == "idle"
    assert not is_held("A")


def test_ctrl_c_interrupts_the_wait(start):
    start(HOLD).hear()
    waiter = start("""
signal.signal(signal.SIGINT, signal.default_int_handler)
once_waiting(lambda: os.kill(os.getpid(), signal.SIGINT))
try:
    with store.lock(A): say("entered")
except KeyboardInterrupt:
    say("interrupted")
""")
    assert waiter.hear() == "interrupted"
    assert waiter.wait() == 0


def test_two_processes_that_each_need_the_others_key_both_finish(start):
    source = "with store.lock({}):\n say('held'); input()\n with store.lock({}): say('both')"
    programs = [start(source.format(*keys), timeout="9999") for keys in ("AB", "BA")]
    assert [program.hear() for program in programs] == ["held", "held"]
    for program in programs:
        program.go()
    assert [program.wait(60) for program in programs] == [0, 0]


def test_leaving_an_inner_lock_keeps_the_outer_one(start, is_held):
    start("""
os.symlink(store.path, store.path + "-alias")
with store.lock(A):
    with Store(store.path + "-alias").lock(A), store.lock(B): pass
    say("held"); input()
""").hear()
    assert is_held("A")
    assert not is_held("B")


def test_a_forked_child_neither_holds_nor_releases_its_parents_lock(start, is_held):
    program = start("""
with store.lock(A):
    if child := os.fork():
        say(os.waitpid(child, 0)[1]); input()
        if not os.fork():
            input(); os._exit(0)
if not child:
    with store.lock(B): os._exit(0)
say("left"); os.wait()
""")
    assert program.hear() == "0"
    assert is_held("A")
    program.go()
    assert program.hear() == "left"
    assert not is_held("A")
    program.go()


# The rules of `msvcrt.locking`, on Linux: a lock belongs to one open file, starts at its position, and cannot be
# taken twice or released unless held.
WINDOWS = """
import errno, fcntl, importlib, struct, types
from jitwarm.store import locks
held = set()
def locking(descriptor, mode, length):
    place = descriptor, os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        if (place in held) != (mode == 0): raise BlockingIOError
        request = struct.pack("hhqqi", fcntl.F_WRLCK if mode else fcntl.F_UNLCK, 0, place[1], length, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    except BlockingIOError:
        raise PermissionError(errno.EACCES, "Permission denied") from None
    held.symmetric_difference_update([place])
sys.modules["msvcrt"] = types.SimpleNamespace(locking=locking, LK_UNLCK=0, LK_NBLCK=2)
sys.platform = "win32"
importlib.reload(locks)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Windows' locks are imitated with Linux's")
def test_the_locks_of_windows(start):
    def is_held(key):
        return start(WINDOWS + f"with store.lock({key}) as waited: say(waited)", timeout="0").hear() == "True"

    holder = start(
        WINDOWS + "with store.lock(A):\n with store.lock(A) as waited, store.lock(B): pass\n say(waited); input()"
    )
    assert (holder.hear(), is_held("A"), is_held("B")) == ("False", True, False)
    nested = start(WINDOWS + "locks._NESTED_SECONDS = 0.1\nwith store.lock(B), store.lock(A): say('gave up')", "9999")
    assert nested.hear() == "gave up"
    waiter = start(WINDOWS + "time.sleep = lambda _: (say('waiting'), input())\n" + HOLD)
    assert waiter.hear() == "waiting"
    holder.kill(), holder.wait(), waiter.go()
    assert (waiter.hear(), is_held("A")) == ("held", True)


def test_locks_exclude_again_after_the_store_is_deleted(start, is_held, tmp_path):
    program = start("with store.lock(B):\n say('held'); input()\n with store.lock(A): say('held'); input()")
    program.hear()
    shutil.rmtree(tmp_path / "store")
    program.go()
    program.hear()
    assert is_held("A")
