"""A remote that lasts: passing faults, proxies, caches, expiry, shared folders and pruning."""

import errno
import json
import os
import shutil
import stat

import pytest
from remotes import chain, entry, make_older, served, snapshot, store_command
from servers import s3_server, web_server

from jitwarm.core.errors import StoreError
from jitwarm.store.codec import Hint
from jitwarm.store.remote import failures, pruning, pushing
from jitwarm.store.remote.files import RemoteFiles
from jitwarm.store.remote.reading import RemoteSource

fsspec = pytest.importorskip("fsspec")
memory = pytest.importorskip("fsspec.implementations.memory")


def push_apart(remote, *entries):
    """Each entry gets a pack of its own. Returns their names."""
    packs = []
    for each in entries:
        pushing.push([each], str(remote))
        packs += {path.name for path in remote.glob("packs/*")} - set(packs)
    return packs


def prune(remote, *kept, older_than=None, functions=(), **options):
    needs = pruning.Needs({each.key for each in kept}, functions)
    return pruning.prune(RemoteSource(RemoteFiles(str(remote))), needs, older_than, **options)


FAULTS = {
    "503": lambda request: request.answer(503),
    "429": lambda request: request.answer(429, Retry_After=0),
    "502": lambda request: request.answer(502, b"<html>"),
    "dropped": lambda request: True,
    "cut short": lambda request: request.answer(200, b"jit", Content_Length=100),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_for_the_file_that_met_it(remote, warnings, fault):
    unlucky = ["jitwarm.index", push_apart(remote, entry(1), entry(2))[0]]

    def intercept(request):
        name = request.path.rpartition("/")[2]
        return name in unlucky and (unlucky.remove(name) or FAULTS[fault](request))

    with web_server(remote) as server:
        server.intercept = intercept
        assert (stores := chain(server.url)).fetch([entry(1).key, entry(2).key])
        assert served(stores, entry(1), entry(2)) == [True, True] and len(server.requests) == 3 + 2
    assert not warnings()


def test_a_server_that_asks_for_more_time_than_there_is_gets_no_retry(remote, warnings):
    with web_server(remote) as server:
        server.intercept = lambda request: request.answer(503, Retry_After=3600)
        assert served(chain(server.url), entry(1)) == [False] and len(server.requests) == 1
    assert "HTTP 503" in warnings()[0]


@pytest.mark.parametrize("status", [403, 404, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("together", [False, True])
def test_a_pack_that_fails_costs_only_itself(remote, warnings, monkeypatch, status, together):
    monkeypatch.setenv("JITWARM_SOURCE_TIMEOUT", "2" if status == 500 else "60")
    bad, *_ = push_apart(remote, entry(1), entry(2), entry(3))
    with web_server(remote) as server:
        server.intercept = lambda request: bad in request.path and request.answer(status)
        stores = chain(server.url)
        stores.fetch([entry(1).key, entry(2).key][: 1 + together])
        assert served(stores, entry(1), entry(2), entry(3)) == [False, True, True]
    assert len(warnings()) == 1 and bad in warnings()[0]


def test_a_push_retries_too_and_keeps_a_pack_that_it_cannot_read(remote, monkeypatch):
    (bad,) = push_apart(remote, entry(1))
    local = fsspec.get_filesystem_class("file")
    cat_file, mv, hiccups = local.cat_file, local.mv, [OSError(errno.ESTALE, "stale")]

    def forbidding(self, path, *arguments, **options):
        if bad in path:
            raise PermissionError(path)
        return cat_file(self, path, *arguments, **options)

    def stumbling(self, *paths):
        if hiccups:
            raise hiccups.pop()
        mv(self, *paths)

    with monkeypatch.context() as patch:
        patch.setattr(local, "cat_file", forbidding), patch.setattr(local, "mv", stumbling)
        assert pushing.push([entry(1, variant=1)], str(remote)) == (1, 0) and not hiccups
        with pytest.raises(StoreError, match="cannot read packs/"):
            prune(remote)
    assert served(chain(remote), entry(1), entry(1, variant=1)) == [True, True]


def test_a_listing_that_fails_is_not_taken_for_an_empty_one(remote, monkeypatch):
    def forbidden(self, path, **options):
        raise PermissionError(path)

    push_apart(remote, entry(1))
    make_older(remote, 1)
    before = snapshot(remote)
    monkeypatch.setattr(fsspec.get_filesystem_class("file"), "ls", forbidden)
    for action in (lambda: pushing.push([entry(2)], str(remote)), lambda: prune(remote, entry(1))):
        with pytest.raises(StoreError, match="PermissionError"):
            action()
    assert snapshot(remote) == before


def test_the_proxy_variables_are_obeyed_beside_a_netrc_file(remote, tmp_path, monkeypatch):
    push_apart(remote, entry(1))
    (tmp_path / "netrc").write_text("default login someone password else\n")
    with web_server(remote) as server, web_server(remote) as proxy, monkeypatch.context() as patch:
        url = server.url.replace("//", "//me:p€@")
        patch.setenv("NETRC", str(tmp_path / "netrc")), patch.setenv("http_proxy", proxy.url)
        for exempt, counts in (("", (0, 2)), ("127.0.0.1", (2, 2))):
            patch.setenv("no_proxy", exempt)
            assert served(chain(url), entry(1)) == [True] and (len(server.requests), len(proxy.requests)) == counts
    assert {login for _, login in server.requests + proxy.requests} == {"Basic bWU6cOKCrA=="}


@pytest.mark.parametrize("link", ["", "simplecache::", "filecache::", "blockcache::"])
def test_no_cache_serves_a_stale_index(remote, tmp_path, monkeypatch, link):
    def cdn(request):
        is_cached = request.path == "/jitwarm.index" and request.headers["Cache-Control"] != "no-cache"
        return is_cached and request.answer(200, stale)

    monkeypatch.setitem(fsspec.config.conf, link[:-2], {"cache_storage": str(tmp_path / "kept")})
    push_apart(remote, entry(1))
    stale = (remote / "jitwarm.index").read_bytes()
    with web_server(remote) as server:
        server.intercept = cdn
        assert served(chain(link + server.url), entry(1)) == [True]
        push_apart(remote, entry(2))
        assert served(chain(link + server.url), entry(2)) == [True]


@pytest.mark.parametrize(("kind", "link"), [("zip", "zip://remote"), ("gztar", "tar://remote")])
def test_an_archive_on_a_web_server_logs_no_credential(remote, caplog, kind, link):
    caplog.set_level(1)
    push_apart(remote, entry(1))
    name = os.path.basename(shutil.make_archive(remote, kind, remote.parent, "remote"))
    with web_server(remote.parent) as server:
        url = f"{link}::{server.url.replace('//', '//me:hunter2@')}/{name}?sig=hunter3"
        assert served(chain(url), entry(1)) == [True]
        assert server.requests == [(f"/{name}?sig=hunter3", "Basic bWU6aHVudGVyMg==")]
        server.status = 403
        assert served(chain(url), entry(1)) == [False]
    assert f"{link}::{server.url}/{name}: " in caplog.text and "hunter" not in caplog.text


def test_a_push_renews_what_it_relies_on_and_no_more(remote):
    records = [entry(2, needs=[entry(1)]), entry(1), Hint("topic", [1])]
    push_apart(remote, entry(3), *records)
    make_older(remote, 29)
    assert pushing.push(records, str(remote)) == (0, 2)
    make_older(remote, 2)
    for path in [path for path in snapshot(remote) if path.stat().st_mtime < remote.stat().st_ctime - 30 * 86400]:
        path.unlink()
    assert served(stores := chain(remote), entry(1), records[0], entry(3)) == [True, True, False]
    assert stores.readable()[-1].recall("topic") == [1]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as several users")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("mode", [0o2775, 0o770])
def test_every_member_of_a_group_can_push_and_prune(remote, public_folder, mode):
    def as_user(user, action):
        if not (child := os.fork()):
            try:
                os.setgroups([4000]), os.setgid(user), os.setuid(user), os.umask(0o077)
                action(), os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    push_apart(remote, entry(0))  # other users may be unable to import what a push needs
    (shared := public_folder / "remote").mkdir(), os.chown(shared, 0, 4000), shared.chmod(mode)
    as_user(4001, lambda: pushing.push([entry(1), entry(3)], str(shared)))
    make_older(shared, 2)
    as_user(4002, lambda: pushing.push([entry(1), entry(2)], shared.as_uri()))
    as_user(4003, lambda: prune(shared, entry(1), entry(2)))
    assert served(chain(shared), entry(1), entry(2), entry(3)) == [True, True, False]
    assert {stat.S_IMODE(path.stat().st_mode) for path in shared.rglob("*")} == {mode, mode & 0o666}


@pytest.mark.slow
@pytest.mark.parametrize("refusal", ["raises", "silent"])
def test_a_push_where_a_rename_cannot_replace(remote, refusal):
    """smbclient raises one class of OSError for every code. WebHDFS answers a rename with false, which fsspec drops."""

    class SMBOSError(OSError):
        pass

    class Share(memory.MemoryFileSystem):
        protocol = "share"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("share://"))

        def cat_file(self, path, *arguments):
            if not self.exists(path):
                raise SMBOSError(errno.ENOENT, "No such file or directory")
            return super().cat_file(path, *arguments)

        def mv(self, old, new):
            if not self.exists(new):
                super().mv(old, new)
            elif refusal == "raises":
                raise SMBOSError(errno.EEXIST, "File exists")

    fsspec.register_implementation("share", Share, clobber=True)
    for n in (1, 2):
        assert pushing.push([entry(n)], url := f"share://{refusal}") == (1, 0)
    assert served(chain(url), entry(1), entry(2)) == [True, True]
    assert not [path for path in Share().find(url) if path.endswith(".partial")]


def test_a_prune_keeps_what_is_needed_and_what_goes_with_that(remote, warnings):
    callee, stale = entry(1), entry(2)
    caller, other_cpu, gpu = entry(3, needs=[callee]), entry(3, variant=1, needs=[entry(4)]), entry(7)
    loop, stale_loop = entry(5, needs=[other_cpu], symbol="loop"), entry(6, needs=[stale], symbol="loop")
    wanted, unwanted = [callee, caller, other_cpu, entry(4), loop, gpu], [stale, stale_loop, entry(8)]
    pushing.push([callee, stale, stale_loop, Hint("keys", [stale.key]), Hint("stale", [stale.key])], str(remote))
    pushing.push([*wanted, Hint("keys", [caller.key])], str(remote))
    push_apart(remote, entry(8))
    running = chain(remote)
    running.fetch([entry(9).key])  # it has read the index, and none of the packs

    before = snapshot(remote)
    assert prune(remote, caller, functions={"m.f0007"}, dry_run=True) == (3, 6, 3) and snapshot(remote) == before
    assert prune(remote, caller, functions={"m.f0007"}) == (3, 6, 3)
    for stores in (chain(remote), running):
        assert all(served(stores, *wanted)) and not any(served(stores, *unwanted))
        assert [stores.readable()[-1].recall(topic) for topic in ("keys", "stale")] == [[caller.key], []]
    assert len(list(remote.glob("packs/*"))) == len(list(remote.glob("catalogs/*"))) == 3 and not warnings()
    before = snapshot(remote)
    assert prune(remote, caller, functions={"m.f0007"}) == (0, 6, 0) and snapshot(remote) == before


def test_a_prune_by_age(remote):
    push_apart(remote, entry(1), entry(2), entry(3), entry(4))
    leftovers = [remote / "packs" / f"{'0' * 64}.bundle", remote / f"{'0' * 16}.partial"]
    others = [remote / "packs" / "notes.txt", remote / "index.html"]
    [path.touch() for path in leftovers + others]
    make_older(remote, 31)
    pushing.push([entry(1), entry(5, needs=[entry(2)])], str(remote))
    (under_way := remote / "packs" / f"{'1' * 64}.bundle").touch()
    assert prune(remote, entry(3), older_than=30 * 86400) == (1, 4, 2)
    printed = store_command("prune", remote, "--older-than", "30d").output
    assert printed == f"removed 1 entry (1 pack) from {remote}; 3 entries left\n"
    assert served(chain(remote), *map(entry, (1, 2, 3, 4))) == [True, True, False, False]
    assert [path.exists() for path in (*leftovers, *others, under_way)] == [False, False, True, True, True]


def test_a_prune_leaves_the_needed_packs_of_an_earlier_secret(remote, monkeypatch):
    push_apart(remote, entry(1), entry(2))
    monkeypatch.setenv("JITWARM_SECRET", "second secret")
    push_apart(remote, entry(1))
    prune(remote, entry(1))
    for secret in ("first secret", "second secret"):
        monkeypatch.setenv("JITWARM_SECRET", secret)
        assert served(chain(remote), entry(1), entry(2)) == [True, False]


def test_bad_prunes(remote, tmp_path):
    push_apart(remote, entry(1))
    before = snapshot(tmp_path)
    for arguments, message in [
        ([remote], "--keep MANIFEST or --older-than"),
        (["--keep", "m.yaml"], "give its URL"),
        ([remote, "--older-than", "1d", "--limit", "1GB"], "for the local store"),
        ([tmp_path, "--older-than", "0s"], "nothing has been pushed there"),
        (["https://127.0.0.1:1/x", "--older-than", "0s"], "prune the bucket or folder"),
        ([remote, "--keep", tmp_path / "gone.yaml"], "gone.yaml"),
    ]:
        result = store_command("prune", *arguments)
        assert result.exit_code and message in result.output + str(result.exception)
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_upkeep_on_s3(remote, monkeypatch, caplog):
    with s3_server() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
        bucket, url = fsspec.filesystem("s3", skip_instance_cache=True), "s3://bucket/upkeep"
        bucket.pipe(f"{url}/jitwarm.index", b"")
        pushing.push([entry(1), entry(2)], url)
        assert bucket.call_s3("head_object", Bucket="bucket", Key="upkeep/jitwarm.index")["CacheControl"] == "no-cache"
        assert json.loads(store_command("prune", url, "--older-than", "1h", "--json").stdout)["kept"] == 2
        assert prune(url, entry(1)) == (1, 1, 1) and served(chain(url), entry(1), entry(2)) == [True, False]

        with web_server(remote) as endpoint:  # how s3fs reports a fault once its own retries are spent
            options = {"endpoint_url": endpoint.url, "config_kwargs": {"retries": {"max_attempts": 0}}}
            for endpoint.status, passes in ((503, True), (502, True), (403, False)):
                with pytest.raises(OSError) as raised:
                    fsspec.filesystem("s3", **options).cat_file("bucket/file", start=0, end=9)
                assert bool(failures.seconds_to_retry(raised.value)) == passes

        caplog.set_level(1)
        assert served(chain("s3://key:hun/ter2@bucket/upkeep"), entry(1)) == [False]
        assert "takes no password" in caplog.text and "ter2" not in caplog.text
