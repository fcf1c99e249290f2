"""`jitwarm store` and its bundles."""

import hashlib
import json
import os
import time
import tracemalloc
from pathlib import Path

import pytest
from click.testing import CliRunner

from jitwarm.cli.store import store as command
from jitwarm.core.entry import StoreEntry
from jitwarm.core.errors import StoreError
from jitwarm.store import bundle, codec, upkeep
from jitwarm.store.disk import Store


def entry(n, needs=(), size=1000, **meta):
    meta = {"function": f"m:f{n}", "signature": "(int64,)", "machine": "znver3", "seconds": 0.5} | meta
    return StoreEntry(
        f"{n:032x}", "0" * 32, meta | {"needs": [list(other[:2]) for other in needs]}, {"code": b"x" * size}
    )


LEAF = entry(1, helper=True)
MIDDLE = entry(2, [LEAF])
TOP = entry(3, [MIDDLE])
LONER = entry(4)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """LEAF was last used four days ago, MIDDLE three, TOP two and LONER one."""
    monkeypatch.delenv("JITWARM_STORE_LIMIT", raising=False)
    monkeypatch.setenv("JITWARM_STORE", str(tmp_path / "store"))
    store = Store(tmp_path / "store")
    for days, item in enumerate((LONER, TOP, MIDDLE, LEAF), 1):
        store.write(item)
        os.utime(file_of(store, item), (0, time.time() - days * 86400))
    store.remember("m:f3", "older")
    store.remember("m:f3", {"key": TOP.key})
    store.remember("m:f4", {"key": LONER.key})
    return Store(store.path)


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "empty")


def file_of(store, item):
    return Path(store.folder.entry(*item[:2]))


def names(store):
    return sorted(listed.meta["function"] for listed in upkeep.entries(store))


def run(*arguments, status=0):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_info_counts_what_is_on_disk(store):
    size = sum(path.stat().st_size for path in Path(store.path).rglob("*") if path.suffix in (".entry", ".hint"))
    expected = {"path": store.path, "writable": True, "entries": 4, "hints": 2, "size": size, "limit": 2 * 10**9}
    assert json.loads(run("info", "--json")) == expected
    assert f"{size / 1000:.1f} kB of 2.0 GB" in run("info")


def test_list_shows_the_newest_first_and_helpers_on_request(store):
    assert [item["meta"] for item in json.loads(run("list", "--json"))] == [e.meta for e in (LONER, TOP, MIDDLE, LEAF)]
    assert "m:f4 (int64,)" in run("list")
    assert "m:f1" not in run("list")
    assert LEAF.key in run("list", "-v")


def test_names_cannot_drive_the_terminal(store):
    store.write(entry(5, function="m:\x1b]0;title\x07\nf"))
    assert r"m:\x1b]0;title\x07\nf" in run("list")


def test_looking_is_not_using(store, tmp_path):
    before = upkeep.entries(store)
    run("list"), run("verify"), run("export", tmp_path / "bundle")
    assert upkeep.entries(store) == before


def test_verify_names_damage_and_what_depends_on_it(store):
    assert "6 files: all sound" in run("verify")
    assert run("verify", "-q") == ""
    file_of(store, LEAF).write_bytes(file_of(store, LEAF).read_bytes()[:-1])
    problems = {item["path"]: item["message"] for item in json.loads(run("verify", "--json", status=1))["problems"]}
    assert list(problems) == [str(file_of(store, item)) for item in (LEAF, MIDDLE, TOP)]
    assert "checksum" in problems[str(file_of(store, LEAF))]
    assert MIDDLE.key in problems[str(file_of(store, TOP))]
    assert "3 removed" in run("verify", "--repair")
    assert "all sound" in run("verify")
    assert names(store) == ["m:f4"]


def test_verify_names_a_damaged_hint_and_an_entry_of_another_format(store):
    Path(store.folder.hint(codec.hint_name("m:f4"))).write_bytes(b"")
    file_of(store, LONER).write_bytes(file_of(store, LONER).read_bytes().replace(b"jitwarm\1", b"jitwarm\2"))
    output = run("verify", status=1)
    assert ".hint: cut short" in output
    assert ".entry: in format 2" in output


@pytest.mark.parametrize(
    ("options", "left"),
    [([], 4), (["--limit", "3kB"], 2), (["--older-than", "36h"], 1), (["--limit", "0"], 0)],
)
def test_prune_removes_the_oldest(store, options, left):
    assert json.loads(run("prune", "--json", *options))["removed"] == 4 - left
    assert names(store) == ["m:f1", "m:f2", "m:f3", "m:f4"][4 - left :]


def test_prune_keeps_what_is_protected_with_all_that_it_needs(store):
    store.protect([TOP[:2]])
    upkeep.prune(store, 0)
    assert names(store) == ["m:f1", "m:f2", "m:f3"]
    assert store.recall("m:f3") == []


def test_prune_removes_what_killed_writers_left_but_not_a_write_in_progress(store):
    dead, live = (Path(store.path, "partial", letter * 32 + ".partial") for letter in "ab")
    dead.touch(), live.touch()
    os.utime(dead, (1, 1))
    run("prune")
    assert (dead.exists(), live.exists()) == (False, True)


@pytest.mark.parametrize("verb", [["clear"], ["prune", "--limit", "0", "--older-than", "0"]])
def test_only_our_own_files_are_ever_removed(store, tmp_path, verb):
    ours = "c" * 32 + ".entry"
    strangers = ["thesis.tex", "entries/a.entry", f"entries/{TOP.key}/notes", "hints/a.hint", "partial/a.partial"]
    paths = [Path(store.path, name) for name in strangers] + [tmp_path / ours]
    for path in paths:
        path.write_text("precious")
    Path(store.path, "entries", "d" * 32).symlink_to(tmp_path)
    assert "removed 4 entries" in run(*verb)
    assert all(path.read_text() == "precious" for path in paths)
    assert upkeep.info(store).size == 0


def test_clearing_a_folder_that_is_no_store_changes_nothing(tmp_path):
    (tmp_path / "thesis.tex").touch()
    run("clear", "--store", tmp_path)
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_bad_usage_exits_2(store):
    assert "--limit: 'big' is not a size" in run("prune", "--limit", "big", status=2)
    assert "the store is off" in run("info", "--store", "off", status=2)


def test_a_mistyped_store_does_not_pass_for_a_sound_one(tmp_path):
    with pytest.raises(StoreError, match="there is no store at"):
        run("verify", "--store", tmp_path / "typo")


def test_a_read_only_store_says_so(store):
    data = bundle.pack(store, None)
    run("prune", "--older-than", "36h")
    os.chmod(store.path, 0o555)
    assert "(read-only)" in run("info")
    for change in (upkeep.clear, upkeep.prune, lambda store: bundle.unpack(store, data)):
        with pytest.raises(StoreError, match="is read-only"):
            change(store)


def test_a_bundle_carries_the_sound_part_of_a_store(store, empty, tmp_path):
    file_of(store, LONER).write_bytes(b"")
    assert "exported 3 entries" in run("export", tmp_path / "bundle")
    empty.remember("m:f3", "local")
    assert "imported 3 entries" in run("import", tmp_path / "bundle", "--store", empty.path)
    assert [empty.read(*item[:2]) for item in (LEAF, MIDDLE, TOP)] == [LEAF, MIDDLE, TOP]
    assert empty.recall("m:f3") == [{"key": TOP.key}, "older", "local"]


def test_chosen_entries_travel_with_their_needs_and_their_hints_only(store, empty):
    assert bundle.unpack(empty, bundle.pack(store, [TOP[:2], entry(9)[:2]])) == 3
    assert names(empty) == ["m:f1", "m:f2", "m:f3"]
    assert (empty.recall("m:f3"), empty.recall("m:f4")) == (store.recall("m:f3"), [])


def test_a_version_1_bundle_still_opens(empty):
    assert bundle.import_(empty, Path(__file__).parents[1] / "data" / "version-1.bundle") == 2
    callee, caller = (empty.read(letter * 32, "0" * 32) for letter in "ab")
    assert (callee.meta["function"], callee.blobs) == ("rates:rate", {"code": b"\0callee\xff"})
    assert caller.needs == [callee[:2]]
    assert empty.recall("main:price") == [{"key": caller.key}]


def test_a_damaged_bundle_changes_nothing(store, empty):
    data = bundle.pack(store, None)
    for at in [*range(50), *range(50, len(data), 7), len(data) - 1]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(StoreError, match="cannot import"):
                bundle.unpack(empty, damaged)
    assert not os.path.exists(empty.path)


def record(item, data):
    return f"entry {item.key} {item.variant} {len(data)}\n".encode() + data


@pytest.mark.parametrize(
    "last",
    [
        record(LONER._replace(key="../" * 10 + "ab"), b""),
        record(LONER, codec.encode_entry(TOP)),
        record(LONER, codec.seal(LONER.key + LONER.variant, b"\0\0\0\2[]")),
        b"hint " + b"a" * 32 + b" 999999999999999\n",
    ],
    ids=["path", "misnamed", "shapeless", "overlong"],
)
def test_one_bad_record_stops_the_import_before_it_starts(empty, tmp_path, last):
    good = b"jitwarm bundle 1\n" + record(LEAF, codec.encode_entry(LEAF))
    with pytest.raises(StoreError, match=f"the record at byte {len(good)} is"):
        bundle.unpack(empty, good + last + hashlib.sha256(good + last).digest())
    assert os.listdir(tmp_path) == []


def test_import_does_not_follow_a_link_out_of_the_store(store, empty, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    empty.write(LONER)
    file_of(empty, LEAF).parent.symlink_to(outside)
    with pytest.raises(StoreError, match="incomplete"):
        bundle.unpack(empty, bundle.pack(store, None))
    assert os.listdir(outside) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"jitwarm bundle 2\n", "version 2 bundle.*upgrade"), (b"PK\3\4", "not a jitwarm bundle"), (None, "No such file")],
)
def test_a_file_that_cannot_be_imported_is_named(empty, tmp_path, content, message):
    if content:
        (tmp_path / "input").write_bytes(content)
    with pytest.raises(StoreError, match=f"input: .*{message}"):
        bundle.import_(empty, tmp_path / "input")


def test_a_failed_export_is_named(store, tmp_path):
    with pytest.raises(StoreError, match=r"cannot write the bundle .*nowhere"):
        bundle.export(store, tmp_path / "nowhere" / "bundle")


def test_a_large_bundle_is_never_in_memory_whole(store, empty, tmp_path):
    for n in range(10, 110):
        store.write(entry(n, size=200_000))
    tracemalloc.start()
    try:
        assert bundle.export(store, tmp_path / "bundle") == bundle.import_(empty, tmp_path / "bundle") == 104
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()
