"""Sources and remotes, with made-up entries. tests/building/test_fleet.py has them with real code."""

import itertools
import os
import pickle
import shutil
import socket
import threading

import pytest
from remotes import chain, entry, served, snapshot, store_command
from servers import web_server

from jitwarm.core import settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.store import bundle, scan, upkeep
from jitwarm.store.disk import Store
from jitwarm.store.remote import pushing
from jitwarm.store.remote.files import RemoteFiles

pytest.importorskip("fsspec")


@pytest.mark.parametrize("kind", ["folder", "bundle", "pushed folder", "url"])
def test_a_source_serves_and_is_left_alone(tmp_path, remote, warnings, kind):
    callee, caller = entry(1), entry(2, needs=[entry(1)])
    original = Store(tmp_path / "original")
    assert all(map(original.write, (callee, caller, entry(3))))
    original.remember("topic", [1])
    bundle.export(original, tmp_path / "file")
    assert pushing.push(scan.records(original), str(remote)) == (3, 0)
    source = {"folder": original.path, "bundle": tmp_path / "file", "pushed folder": remote, "url": remote.as_uri()}[
        kind
    ]
    before = snapshot(tmp_path)
    assert served(chain(source), caller, callee, entry(4)) == [True, True, False]
    assert snapshot(tmp_path) == before

    stores = chain(source, local=tmp_path / "local")
    assert stores.fetch([caller.key]) and not stores.fetch([caller.key])
    assert stores.readable()[-1].recall("topic") == stores.main.recall("topic") == [[1]]
    assert served(chain(local=tmp_path / "local"), caller, callee, entry(3)) == [True, True, False]
    assert not warnings()


def test_sources_are_asked_in_order_and_only_as_far_as_needed(tmp_path, warnings):
    Store(tmp_path / "a").write(entry(1, variant=1))
    Store(tmp_path / "b").write(entry(1, variant=2))
    stores = chain(tmp_path / "a", tmp_path / "b", tmp_path / "gone")
    for expected in ([True, False], [True, True]):
        assert stores.fetch([entry(1).key]) and served(stores, entry(1, 1), entry(1, 2)) == expected and not warnings()
    assert not stores.fetch([entry(1).key]) and not stores.fetch([entry(2).key])
    assert warnings() == [f"cannot use the source {tmp_path}/gone: No such file or directory [source-failed]"]


def test_the_sources_add_up_until_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a,b").mkdir()
    monkeypatch.setenv("JITWARM_SOURCES", "a,b, https://me:x,y@host/p,,s3://b/c,")
    both = ["/first", f"{tmp_path}/a,b", "https://me:x,y@host/p", "s3://b/c"]
    assert settings.sources(["/first"], ["s3://b/c", "/last"]) == [*both, "/last"]
    assert settings.sources(["/first", "OFF"], ["/last"]) == ["/first"]
    monkeypatch.setenv("JITWARM_SOURCES", "https://host/p?sig=a,b2,/folder,https://host/q?x,off")
    assert settings.sources() == ["https://host/p?sig=a,b2", "/folder", "https://host/q?x"]


@pytest.mark.parametrize("content", [b"", b"text", b"jitwarm bundle 9\n", b"jitwarm bundle 1\nentry" + bytes(99)])
def test_a_file_that_is_no_bundle_costs_one_warning(tmp_path, warnings, content):
    (tmp_path / "file").write_bytes(content)
    assert served(chain(tmp_path / "file"), entry(1), entry(2)) == [False, False] and len(warnings()) == 1


def test_two_hundred_entries_take_a_few_requests_and_none_the_second_time(tmp_path, remote):
    entries = [entry(n, size=15_000) for n in range(200)]
    pushing.push(entries, str(remote))
    with web_server(remote) as server:
        assert chain(server.url, local=tmp_path / "local").fetch(each.key for each in entries)
        assert len(server.requests) == 1 + 3
        stores = chain(server.url, local=tmp_path / "local")
        assert all(served(stores, *entries)) and stores.readable()[-1].variants(entries[0].key) == []
        assert len(server.requests) == 1 + 3


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def swap(first, second):
    data = first.read_bytes()
    first.write_bytes(second.read_bytes()), second.write_bytes(data)


def rename_key(index):
    index.write_bytes(index.read_bytes().replace(entry(1).key.encode(), entry(9).key.encode()))


DAMAGE = {
    "altered": lambda index, packs: flip(packs[0], -40),
    "cut": lambda index, packs: os.truncate(packs[0], 50),
    "gone": lambda index, packs: packs[0].unlink(),
    "packs swapped": lambda index, packs: swap(*packs),
    "key renamed": lambda index, packs: rename_key(index),
    "index cut": lambda index, packs: os.truncate(index, 60),
    "index empty": lambda index, packs: os.truncate(index, 0),
    "index gone": lambda index, packs: index.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_miss_with_one_warning_until_the_next_push(remote, warnings, monkeypatch, damage):
    monkeypatch.delattr(pickle, "loads")
    packs = []
    for n in (1, 2):
        pushing.push([entry(n)], str(remote))
        packs += set(remote.glob("packs/*")) - set(packs)
    DAMAGE[damage](remote / "jitwarm.index", packs)
    assert served(chain(remote.as_uri()), entry(1), entry(9)) == [False, False]
    assert len(warnings()) == 1 and warnings()[0].endswith("[source-failed]")
    pushing.push([entry(1), entry(2)], str(remote))
    assert served(chain(remote.as_uri()), entry(1), entry(2)) == [True, True] and len(warnings()) == 1


def test_only_what_was_pushed_with_the_secret_is_served(remote, warnings, monkeypatch):
    for n, secret in enumerate([None, "other secret", "first secret\n"]):
        monkeypatch.setenv("JITWARM_SECRET", secret) if secret else monkeypatch.delenv("JITWARM_SECRET")
        pushing.push([entry(n)], str(remote))
    monkeypatch.setenv("JITWARM_SECRET", "first secret")
    assert served(chain(remote), entry(0), entry(1), entry(2)) == [False, False, True]
    assert len(warnings()) == 1 and "not signed" in warnings()[0]
    assert pushing.push([entry(1), entry(2)], str(remote)) == (1, 1)
    assert served(chain(remote), entry(1)) == [True] and len(warnings()) == 1
    assert not any(b"secret" in data for _, data in snapshot(remote).values())

    monkeypatch.delenv("JITWARM_SECRET")
    assert served(chain(remote), entry(0), entry(1), entry(2)) == [True] * 3


def test_an_index_of_a_later_release_is_neither_read_nor_replaced(remote, warnings):
    remote.mkdir()
    (remote / "jitwarm.index").write_text("jitwarm index 2\n")
    assert served(chain(remote), entry(1)) == [False] and "upgrade jitwarm" in warnings()[0]
    with pytest.raises(StoreError, match="upgrade jitwarm"):
        pushing.push([entry(1)], str(remote))


@pytest.mark.parametrize("fault", [None, "down", "stalled", "slow", 403, 500])
def test_a_bad_server_costs_one_wait_and_one_warning_with_no_credential(remote, caplog, warnings, monkeypatch, fault):
    caplog.set_level(1)
    for n in range(10):
        pushing.push([entry(n)], str(remote))
    monkeypatch.setenv("JITWARM_SOURCE_TIMEOUT", "60" if fault in (None, 403) else "0.5")
    with web_server(remote) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1] if fault == "down" else server.server_port
        server.delay, server.status = 0.2 * (fault == "slow"), fault if isinstance(fault, int) else None
        if fault == "stalled":
            server.answering.clear()
        found = served(chain(f"http://me:hunter%402@127.0.0.1:{port}/?token=hunter3"), *map(entry, range(10)))
    assert "hunter" not in caplog.text and "first secret" not in caplog.text
    if fault is None:
        assert all(found) and server.requests[0] == ("/jitwarm.index?token=hunter3", "Basic bWU6aHVudGVyQDI=")
    else:
        assert not found[-1] and len(server.requests) <= (4 if fault in ("slow", 500) else 1)
        assert len(warnings()) == 1 and f"http://127.0.0.1:{port}/: " in warnings()[0]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr@et@bucket/jit", "s3://bucket/jit"),
        ("az://box/jit?sig=secret", "az://box/jit"),
        ("https://host/jit?mail=a@secret", "https://..."),
        ("zip::sftp://me:secret@host/x", "zip::sftp://host/x"),
        ("zip://jit::https://me:se::cret@host/x.zip?sig=secret", "zip://jit::https://host/x.zip"),
        ("tar://a::sftp://me:secret@host/x::http://you:secret@proxy", "tar://a::sftp://host/x::http://proxy"),
        ("/home/a@b/what?", "/home/a@b/what?"),
    ],
)
def test_a_url_is_shown_without_credentials(url, shown):
    assert urls.shown(url) == shown


def test_pushers_at_the_same_time_lose_nothing(remote):
    entries = [entry(n % 4, variant=n) for n in range(12)]
    threads = [threading.Thread(target=pushing.push, args=([each, entry(99)], str(remote))) for each in entries]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert all(served(chain(remote), *entries, entry(99)))


def test_a_pusher_that_overwrites_a_newer_index_mends_it(remote, monkeypatch):
    pushing.push([entry(0)], str(remote))
    write = RemoteFiles.write

    def overtaken(self, files):
        if "jitwarm.index" in files:
            monkeypatch.setattr(RemoteFiles, "write", write)
            pushing.push([entry(2)], str(remote))
        write(self, files)

    monkeypatch.setattr(RemoteFiles, "write", overtaken)
    pushing.push([entry(1)], str(remote))
    assert served(chain(remote), entry(0), entry(1), entry(2)) == [True] * 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_pusher_killed_at_any_step_leaves_the_remote_whole(remote, warnings):
    new = [entry(1, size=2**20), entry(2, needs=[entry(1)])]
    for step in itertools.count():
        shutil.rmtree(remote, ignore_errors=True)
        pushing.push([entry(0)], str(remote))
        if not (child := os.fork()):
            renames, rename = itertools.count(), os.rename
            os.rename = lambda *names: os._exit(9) if next(renames) == step else rename(*names)  # noqa: B023
            try:
                pushing.push(new, str(remote))
            finally:
                os._exit(0)
        killed = bool(os.waitpid(child, 0)[1])
        assert served(chain(remote), entry(0), *new) == [True, not killed, not killed]
        pushing.push(new, str(remote))
        assert all(served(chain(remote), entry(0), *new)) and not warnings()
        if not killed:
            break
    assert step == 5  # two packs, two catalogs and the index


def test_the_push_and_pull_commands(tmp_path, remote):
    def run(*arguments, store):
        return store_command(*arguments, "--store", tmp_path / store)

    Store(tmp_path / "a").write(entry(1)), Store(tmp_path / "a").remember("topic", 1)
    assert run("push", remote, store="a").output == f"pushed 1 entry to {remote}\n"
    before = snapshot(remote)
    assert "pushed 0 entries" in run("push", remote, store="a").output and snapshot(remote) == before
    Store(tmp_path / "a").remember("topic", 2), run("push", remote, store="a")
    assert run("pull", remote.as_uri(), store="b").output == f"pulled 1 entry from {remote.as_uri()}\n"
    assert upkeep.entries(Store(tmp_path / "b"))[0].key == entry(1).key
    assert Store(tmp_path / "b").recall("topic") == [2, 1]
    Store(tmp_path / "a").remember("topic", 1), run("push", remote, store="a")  # back to a value that it once had
    assert chain(remote).readable()[-1].recall("topic") == [1, 2]
    for arguments, message in [
        (("pull", (tmp_path / "gone").as_uri()), "nothing has been pushed there"),
        (("pull", "nonsense://me:hunter2@host"), "Protocol not known"),
        (("push", "https://me:hunter2@127.0.0.1:1/x"), "push to the bucket or folder"),
        (("push", tmp_path / "a" / "jitwarm.usage" / "x"), "cannot push to"),
    ]:
        error = run(*arguments, store="a").exception
        assert isinstance(error, StoreError) and message in str(error) and "hunter2" not in str(error)
