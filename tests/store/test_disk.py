"""The store's files: what is written is read back, and no fault costs more than a miss."""

import logging
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.core.settings import locate
from jitwarm.store import bundle, upkeep
from jitwarm.store.disk import Store

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
NOBODY = 65534


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("STORE", "STORE_LIMIT", "TRUST_STORE", "LOCK_TIMEOUT"):
        monkeypatch.delenv(f"JITWARM_{name}", raising=False)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def entry(n, size=20, variant=0, needs=()):
    meta = {"function": f"m:f{n}", "needs": [list(other[:2]) for other in needs]}
    return StoreEntry(f"{n:032x}", f"{variant:032x}", meta, {"code": bytes([n % 256]) * size, "empty": b""})


def file_of(store, item):
    return Path(store.path, "entries", item.key, item.variant + ".entry")


def files(store):
    return sorted(path for path in Path(store.path).rglob("*") if path.is_file())


def in_child(check):
    if (pid := os.fork()) == 0:
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


def test_the_argument_beats_the_environment_which_beats_the_manifest(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert locate(None, "/manifest") == locate(True, "/manifest") == "/manifest"
    monkeypatch.setenv("JITWARM_STORE", "relative")
    assert locate(None, "/manifest") == str(tmp_path / "relative")
    assert locate(Path("/argument"), "/manifest") == "/argument"
    assert locate(False) is locate("off") is None
    monkeypatch.setenv("JITWARM_STORE", "off")
    assert locate(None, "/manifest") is None
    assert locate("/argument") == "/argument"


@pytest.mark.skipif(sys.platform != "linux", reason="the XDG rules are Linux's")
def test_the_default_is_in_the_users_cache(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert locate(None) == "/home/ada/.cache/jitwarm"
    monkeypatch.setenv("XDG_CACHE_HOME", "/cache")
    assert locate(None) == "/cache/jitwarm"


def test_a_hit_imports_nothing_costly(store):
    store.write(entry(1))
    script = f"""
import sys
from jitwarm.store.disk import Store
from jitwarm.core.settings import locate
assert Store({store.path!r}).read{entry(1)[:2]}
print(*sys.modules)
"""
    root = Path(upkeep.__file__).parents[2]
    result = subprocess.run([sys.executable, "-S", "-c", script], cwd=root, capture_output=True, text=True, check=True)
    assert not {"numba", "platformdirs", "tempfile", "shutil", "tarfile", "click"} & set(result.stdout.split())


def test_looking_creates_nothing(store):
    assert store.writable
    assert store.read(*entry(1)[:2]) is None
    assert store.variants(entry(1).key) == store.recall("topic") == []
    assert not os.path.exists(store.path)


def test_entries_are_read_back_from_a_moved_store(store, tmp_path):
    old, new = entry(1), entry(1, variant=7, needs=[entry(2)])
    assert store.write(old) and store.write(new)
    os.utime(file_of(store, old), (1, 1))
    moved = Store(shutil.move(store.path, tmp_path / "moved"))
    assert moved.variants(old.key) == [new.variant, old.variant]
    assert [moved.read(*item[:2]) for item in (old, new)] == [old, new]


def test_every_cut_and_every_flipped_byte_is_a_miss_that_a_write_mends(store):
    item = entry(1)
    store.write(item)
    path = file_of(store, item)
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :], data + b"\0"):
            path.write_bytes(damaged)
            assert store.read(*item[:2]) is None
    assert store.write(item)
    assert store.read(*item[:2]) == item


@pytest.mark.parametrize("other", [entry(2), entry(1, variant=1)])
def test_an_entry_is_worthless_under_another_name(store, other):
    store.write(entry(1))
    store.write(other)
    shutil.copy(file_of(store, entry(1)), file_of(store, other))
    assert store.read(*other[:2]) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:20]),
        lambda path: path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes())),
        lambda path: path.unlink(),
        lambda path: (path.unlink(), os.mkfifo(path, 0o644)),
    ],
    ids=["cut", "flipped", "deleted", "pipe"],
)
def test_a_store_with_every_file_damaged_recovers(store, damage):
    def use():
        with store.lock(entry(1).key):
            assert store.write(entry(1))
        store.remember("topic", 1)
        assert (store.read(*entry(1)[:2]), store.recall("topic")) == (entry(1), [1])

    use()
    for path in files(store):
        damage(path)
    assert (store.read(*entry(1)[:2]), store.recall("topic")) == (None, [])
    use()


def test_a_store_deleted_during_a_compile_is_made_again(store):
    with store.lock(entry(1).key):
        shutil.rmtree(store.path)
        assert store.write(entry(1))
    assert store.read(*entry(1)[:2]) == entry(1)


@pytest.mark.parametrize("bad", [entry(1)._replace(key="../" * 10 + "ab"), entry(1)._replace(meta={"x": object()})])
def test_an_entry_that_cannot_be_encoded_is_not_written(store, bad):
    assert not store.write(bad)
    assert not os.path.exists(store.path)


def test_a_full_disk_costs_one_warning_and_leaves_no_litter(store, caplog):
    store.write(entry(0))
    before = files(store)

    def check():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        assert not store.write(entry(1, 100_000)) and not store.write(entry(2, 100_000))
        assert [(record.name, record.levelno) for record in caplog.records] == [("jitwarm", logging.WARNING)]
        assert store.path in caplog.text

    in_child(check)
    assert files(store) == before
    assert store.read(*entry(0)[:2]) == entry(0)


def test_a_writer_killed_at_any_step_leaves_a_sound_store(tmp_path):
    def write_until(store, calls):
        def count_down(frame, event, arg):
            nonlocal calls
            if event == "c_call" and (arg.__module__ == "posix" or arg.__name__ == "write") and arg is not os.fspath:
                calls -= 1
                if calls < 0:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(count_down)
        with store.lock(entry(1).key):
            store.write(entry(1, 50_000))

    outcomes = set()
    for calls in range(1000):
        store = Store(tmp_path / str(calls))
        if (pid := os.fork()) == 0:
            try:
                write_until(store, calls)
            finally:
                os._exit(0)
        killed = os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        assert upkeep.verify(store).problems == []
        outcomes.add(store.read(*entry(1)[:2]) == entry(1, 50_000))
        with store.lock(entry(1).key) as waited:
            assert not waited and store.write(entry(1))
        if not killed:
            break
    assert outcomes == {False, True}


def test_clearing_during_use_gives_misses_and_never_wrong_entries(store):
    script = f"""
from jitwarm.store import bundle, disk
from jitwarm.store import bundle, upkeep
store = disk.Store({store.path!r})
print(flush=True)
while True:
    upkeep.clear(store)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as clearer:
        try:
            clearer.stdout.readline()
            misses = 0
            while misses < 20 and clearer.poll() is None:
                store.write(entry(1))
                found = store.read(*entry(1)[:2])
                assert found in (None, entry(1))
                misses += found is None
            assert clearer.poll() is None
        finally:
            clearer.kill()


def test_another_user_gets_hits_from_a_store_that_they_cannot_write_to(public_folder, caplog):
    path = public_folder / "cache" / "store"

    def build():
        os.umask(0o022)
        store = Store(path)
        with store.lock(entry(1).key):
            store.write(entry(1))
        store.remember("topic", 1)

    def use():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        else:
            path.chmod(0o555)
        store = Store(path)
        assert not store.writable
        with store.lock(entry(2).key) as waited:
            assert not waited and not store.write(entry(2))
        store.remember("topic", 2)
        assert (store.read(*entry(1)[:2]), store.recall("topic")) == (entry(1), [1])
        assert not caplog.records

    in_child(build)
    modes = {(item.is_dir(), stat.S_IMODE(item.stat().st_mode)) for item in public_folder.rglob("*")}
    assert modes == {(True, 0o755), (False, 0o644)}
    in_child(use)


def modes_in(folder):
    return {stat.S_IMODE(item.stat().st_mode) for item in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    ("parent", "umask", "modes"),
    [
        (0o755, 0o077, {0o700, 0o600}),
        (0o755, 0o027, {0o750, 0o640}),
        (0o755, 0o000, {0o775, 0o664}),
        (0o777, 0o022, {0o755, 0o644}),
        (0o2770, 0o022, {0o2770, 0o660}),
        (0o2775, 0o077, {0o2775, 0o664}),
    ],
)
def test_a_store_obeys_the_umask_or_its_folders_group_mode(tmp_path, parent, umask, modes):
    def build():
        os.umask(umask)
        store = Store(tmp_path / "store")
        with store.lock(entry(1).key):
            assert store.write(entry(1))
        store.remember("topic", 1)
        bundle.export(store, tmp_path / "store" / "app.bundle")

    tmp_path.chmod(parent)
    in_child(build)
    assert modes_in(tmp_path / "store") == modes


@pytest.mark.parametrize("exists", [False, True])
def test_the_default_store_is_private(tmp_path, exists):
    path = Path(locate(None))
    path.parent.mkdir(), path.parent.chmod(0o775)
    if exists:
        path.mkdir(), path.chmod(0o755)
    assert Store(path).write(entry(1)) and stat.S_IMODE(path.stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o777, 0o2777, 0o1777])
def test_the_refusal_of_an_open_folder_suggests_a_subfolder_that_works(public_folder, mode):
    def use():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        os.umask(0)
        assert Store(suggested).write(entry(1)) and Store(suggested).read(*entry(1)[:2]) == entry(1)

    public_folder.chmod(mode)
    with pytest.raises(StoreError) as refusal:
        Store(public_folder)
    suggested = re.search(r"such as (\S+),", str(refusal.value))[1]
    assert Path(suggested).parent == public_folder and ("chmod" in str(refusal.value)) == (mode != 0o1777)
    in_child(use)


def test_a_store_marked_read_only_is_left_alone_even_by_root(store):
    store.write(entry(1))
    os.utime(file_of(store, entry(1)), (1, 1))
    os.chmod(store.path, 0o555)
    assert store.read(*entry(1)[:2]) and not store.write(entry(2))
    assert file_of(store, entry(1)).stat().st_mtime == 1


@pytest.mark.parametrize(("part", "mode"), [("", 0o777), ("", 0o1777), ("entries", 0o757)])
def test_a_store_that_anyone_can_write_to_is_refused_unless_trusted(store, monkeypatch, part, mode):
    store.write(entry(1))
    Path(store.path, part).chmod(mode)
    with pytest.raises(StoreError, match=f"anyone can write to {Path(store.path, part)}.*JITWARM_TRUST_STORE"):
        Store(store.path)
    assert store.read(*entry(1)[:2]) is None
    monkeypatch.setenv("JITWARM_TRUST_STORE", "1")
    assert Store(store.path).read(*entry(1)[:2]) == entry(1)


@pytest.mark.parametrize("part", [lambda path: path, lambda path: path.parent], ids=["file", "folder"])
def test_an_entry_that_anyone_can_write_to_is_a_miss(store, caplog, part):
    store.write(entry(1))
    part(file_of(store, entry(1))).chmod(0o777)
    assert Store(store.path).read(*entry(1)[:2]) is None
    assert "anyone can write to" in caplog.text


def test_a_store_shared_with_a_group_is_accepted(store):
    store.write(entry(1))
    os.chmod(store.path, 0o775)
    assert Store(store.path).read(*entry(1)[:2]) == entry(1)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as several users")
@pytest.mark.parametrize(("mode", "umask"), [(0o2775, 0o002), (0o2770, 0o077), (0o775, 0o022)])
def test_every_member_can_write_to_a_groups_store(public_folder, caplog, mode, umask):
    group, path = 4000, public_folder / "store"
    path.mkdir(), os.chown(path, 0, group), path.chmod(mode)

    def work(user):
        os.setgroups([group]), os.setgid(user), os.setuid(user), os.umask(umask)
        store = Store(path)
        with store.lock(entry(1).key):
            assert store.write(entry(1, variant=user)) and store.write(entry(user))
        store.remember("topic", user)
        assert store.recall("topic")[0] == user and not caplog.records
        assert all(os.access(item, os.W_OK) and item.stat().st_gid == group for item in path.rglob("*"))

    in_child(lambda: work(4001))
    in_child(lambda: (work(4002), upkeep.clear(Store(path))))
    assert upkeep.info(Store(path)).entries == 0


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="not a folder"):
        Store(tmp_path / "file")
    assert not Store(tmp_path / "file" / "below").writable


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5e8), ("1.5 GiB", 1.5 * 2**30), ("10k", 1e4), ("0", 0), ("", 2e9)]
)
def test_the_limit_takes_units(store, monkeypatch, text, size):
    monkeypatch.setenv("JITWARM_STORE_LIMIT", text)
    assert Store(store.path).limit == size


@pytest.mark.parametrize("name", ["JITWARM_STORE_LIMIT", "JITWARM_LOCK_TIMEOUT"])
@pytest.mark.parametrize("text", ["lots", "-1", "5 parsecs", "inf", "1e999"])
def test_a_bad_setting_is_named(store, monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(StoreError, match=f"{name}: '{text}' is not a"):
        Store(store.path)


def fill(store, items):
    for age, item in enumerate(items):
        Store(store.path).write(item)
        os.utime(file_of(store, item), (age, age))


def stored(store):
    return sorted(int(listed.key, 16) for listed in upkeep.entries(store))


def test_the_least_recently_used_entries_go_first(store, monkeypatch):
    monkeypatch.setenv("JITWARM_STORE_LIMIT", "100kB")
    fill(store, [entry(n, 20_000) for n in range(4)])
    Store(store.path).read(*entry(0)[:2])
    Store(store.path).write(entry(4, 20_000))
    assert stored(store) == [0, 2, 3, 4]


@pytest.mark.parametrize("bookkeeping", [None, b"", b"x" * 100])
def test_the_limit_holds_whatever_happens_to_the_bookkeeping(store, monkeypatch, bookkeeping):
    monkeypatch.setenv("JITWARM_STORE_LIMIT", "50kB")
    for n in range(40):
        Store(store.path).write(entry(n, 3000))
        assert sum(path.stat().st_size for path in files(store)) <= 50_000
        if bookkeeping is not None:
            Path(store.path, "jitwarm.usage").write_bytes(bookkeeping)
    assert len(stored(store)) > 10


def test_protected_entries_and_their_needs_outlast_the_limit(store, monkeypatch):
    fill(store, [entry(0), entry(1, needs=[entry(0)]), entry(2), entry(3)])
    monkeypatch.setenv("JITWARM_STORE_LIMIT", "0")
    store.protect([entry(1)[:2]])
    small = Store(store.path)
    small.read(*entry(2)[:2])
    small.write(entry(4))
    assert stored(store) == [0, 1, 2, 4]


def test_eviction_can_be_left_to_another_process(store, monkeypatch):
    fill(store, [entry(0)])
    monkeypatch.setenv("JITWARM_STORE_LIMIT", "0")
    worker = Store(store.path)
    worker.evicts = False
    worker.write(entry(1))
    assert stored(store) == [0, 1]


@pytest.mark.parametrize("limit", ["2GB", "1MB", "0"], ids=["roomy", "full", "overfull"])
def test_few_writes_and_no_hits_look_at_the_whole_store(store, monkeypatch, limit):
    fill(store, [entry(n, 10_000) for n in range(100)])
    monkeypatch.setenv("JITWARM_STORE_LIMIT", limit)
    store = Store(store.path)
    store.protect(entry(n)[:2] for n in range(100 if limit == "0" else 0))
    scanned, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: (scanned.append(os.path.basename(path)), scandir(path))[1])
    assert store.read(entry(99).key, *store.variants(entry(99).key))
    assert "entries" not in scanned
    for n in range(100, 160):
        store.write(entry(n, 10_000))
    assert scanned.count("entries") <= (0 if limit == "2GB" else 8)


def test_hints_keep_the_newest_four_distinct_values(store):
    for value in (1, 2, (3, "x"), True, 2, {"five": 5}, [3, "x"]):
        store.remember("m:f/../\udc80", value)
    store.remember("other", object())
    assert Store(store.path).recall("m:f/../\udc80") == [[3, "x"], {"five": 5}, 2, True]
    assert store.recall("other") == []
