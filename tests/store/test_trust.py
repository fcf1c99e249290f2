"""One rule for folders, bundles and remotes: signed with the secret, or else from a closed place and over TLS."""

import gzip
import os
import shutil
import ssl
import subprocess

import pytest
from remotes import chain, entry, served, snapshot, store_command
from servers import certificate, s3_server, web_server

from jitwarm.core.errors import StoreError
from jitwarm.core.settings import SettingError
from jitwarm.store import bundle, scan
from jitwarm.store.disk import Store
from jitwarm.store.remote import pushing

fsspec = pytest.importorskip("fsspec")

KINDS = ["folder", "bundle", "remote"]


def make(kind, path):
    """A source that has one entry and one hint, signed if a secret is set."""
    store = Store(path if kind == "folder" else f"{path}.original")
    store.write(entry(1)), store.remember("topic", 1)
    if kind == "bundle":
        bundle.export(store, path)
    elif kind == "remote":
        pushing.push(scan.records(store), str(path))
    return path


def serves(source):
    stores = chain(source)
    has_entry, has_hint = served(stores, entry(1))[0], stores.readable()[-1].recall("topic") == [1]
    assert has_entry == has_hint
    return has_entry


def open_to_all(path):
    subprocess.run(["chmod", "-R", "a+rwX", path], check=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_place_that_anyone_can_write_to_serves_only_what_is_signed(tmp_path, monkeypatch, warnings, kind):
    monkeypatch.setenv("JITWARM_SECRET", "secret")
    source = make(kind, tmp_path / "source")
    open_to_all(source)
    assert serves(source) and not warnings()
    monkeypatch.delenv("JITWARM_SECRET")
    assert not serves(source)
    assert len(warnings()) == 1 and f"anyone can write to {source}." in warnings()[0]
    assert "anyone can write" in str(store_command("pull", source).exception)
    monkeypatch.setenv("JITWARM_TRUST_STORE", "1")
    assert serves(source)


@pytest.mark.parametrize("part", ["", "jitwarm.index", "catalogs"])
@pytest.mark.parametrize("form", ["{}", "file://{}", "local://{}", "simplecache::file://{}"])
def test_one_open_part_of_a_remote_is_enough_however_it_is_named(tmp_path, form, part):
    source = make("remote", tmp_path / "source")
    assert serves(form.format(source))
    (source / part).chmod(0o757)
    assert not serves(form.format(source))


def test_a_bundle_that_anyone_can_replace(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    source = make("bundle", folder / "app.bundle")
    (tmp_path / "link").symlink_to(source)
    for mode, is_safe in ((0o1777, True), (0o777, False)):
        folder.chmod(mode)
        assert serves(source) == serves(tmp_path / "link") == is_safe
        assert (store_command("import", source).exit_code == 0) == is_safe


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("kind", KINDS)
def test_a_stranger_may_have_taken_the_name_in_an_open_folder(tmp_path, warnings, kind):
    source = make(kind, tmp_path / "source")
    os.chown(source, 4001, 4001)
    assert serves(source)
    tmp_path.chmod(0o1777)
    assert not serves(source) and "source belongs to another user" in warnings()[0]


@pytest.mark.parametrize("secret", [None, "other secret"])
@pytest.mark.parametrize("kind", KINDS)
def test_with_a_secret_no_kind_of_source_may_be_unsigned(tmp_path, monkeypatch, warnings, kind, secret):
    if secret:
        monkeypatch.setenv("JITWARM_SECRET", secret)
    source = make(kind, tmp_path / "source")
    monkeypatch.setenv("JITWARM_SECRET", "secret")
    monkeypatch.setenv("JITWARM_TRUST_STORE", "1")
    assert not serves(source) and len(warnings()) == 1 and "not signed with this JITWARM_SECRET" in warnings()[0]
    for verb in ("pull", "import")[: 1 + (kind == "bundle")]:
        assert "not signed" in str(store_command(verb, source, "--store", tmp_path / "local").exception)
    assert not (tmp_path / "local").exists()


def test_a_signature_does_not_fit_another_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("JITWARM_SECRET", "secret")
    (file,) = make("folder", tmp_path / "source").glob("entries/*/*")
    signature = file.read_bytes()[40:72]
    monkeypatch.setenv("JITWARM_SECRET", "guess")
    Store(tmp_path / "source").write(other := entry(1, size=21))
    file.write_bytes(file.read_bytes()[:40] + signature + file.read_bytes()[72:])
    monkeypatch.setenv("JITWARM_SECRET", "secret")
    assert Store(tmp_path / "source").read(*other[:2]) == other and served(chain(tmp_path / "source"), other) == [False]


@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_empty_secret_is_an_error_for_all_but_the_local_store(tmp_path, monkeypatch, empty):
    sources = [make(kind, tmp_path / kind) for kind in KINDS]
    monkeypatch.setenv("JITWARM_SECRET", empty)
    assert Store(tmp_path / "local").write(entry(1))
    for source in sources:
        with pytest.raises(SettingError, match="JITWARM_SECRET is set but empty"):
            chain(source)
    for arguments in (("push", "new"), ("export", "new"), ("import", "bundle"), ("pull", "remote")):
        error = store_command(arguments[0], tmp_path / arguments[1], "--store", tmp_path / "local").exception
        assert "set but empty" in str(error) and not (tmp_path / "new").exists()


def test_a_signed_remote_is_not_changed_without_the_secret(remote, monkeypatch):
    before = snapshot(make("remote", remote))
    monkeypatch.delenv("JITWARM_SECRET")
    with pytest.raises(StoreError, match="are signed, so set JITWARM_SECRET"):
        pushing.push([entry(2)], str(remote))
    assert "set JITWARM_SECRET" in str(store_command("prune", remote, "--older-than", "0s").exception)
    monkeypatch.setenv("JITWARM_SECRET", "mistyped")
    assert "signed with this" in str(store_command("prune", remote, "--older-than", "0s").exception)
    assert snapshot(remote) == before


@pytest.mark.parametrize("start", ["http", "HTTP", "ftp", "webhdfs", "simplecache::http", "zip://a::http"])
def test_a_protocol_with_no_tls_needs_a_secret(start):
    with pytest.raises(SettingError, match="JITWARM_SECRET"):
        chain(f"{start}://127.0.0.1:1/x")


def test_a_protocol_that_cannot_be_judged_needs_a_secret(remote, monkeypatch, warnings):
    url = f"zip://remote::{shutil.make_archive(remote, 'zip', make('remote', remote).parent, 'remote')}"
    assert serves(url)
    monkeypatch.delenv("JITWARM_SECRET")
    assert not serves(url) and "JITWARM_SECRET" in warnings()[0]


@pytest.mark.slow
def test_unsigned_code_comes_over_tls_all_the_way(remote, tmp_path, monkeypatch, warnings):
    make("remote", remote)
    monkeypatch.delenv("JITWARM_SECRET")
    pem = certificate(tmp_path)
    with web_server(remote, pem) as first, web_server(remote, pem) as secure, web_server(remote) as plain:
        assert not serves(first.url) and "Certificate" in warnings()[0]
        monkeypatch.setitem(fsspec.config.conf, "http", {"ssl": ssl.create_default_context(cafile=pem)})
        first.intercept = lambda request: request.answer(302, Location=secure.url + request.path)
        assert serves(first.url)
        first.intercept = lambda request: request.answer(302, Location=plain.url + request.path)
        assert not serves(first.url) and f"redirected to {plain.url}," in warnings()[1]
        plain.intercept = lambda request: request.answer(302, Location=secure.url + request.path)
        assert not serves(first.url)
        monkeypatch.setenv("JITWARM_SECRET", "first secret")
        assert serves(first.url)


@pytest.mark.slow
def test_s3_with_no_tls_needs_a_secret_and_its_files_have_a_limit(remote, monkeypatch, warnings):
    with s3_server() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
        pushing.push([entry(1), entry(2, size=2**20), entry(3)], url := "s3://bucket/trust")
        monkeypatch.setenv("JITWARM_DOWNLOAD_LIMIT", "1MB")
        assert served(chain(url), entry(1), entry(3)) == [False, True] and "JITWARM_DOWNLOAD_LIMIT" in warnings()[0]
        monkeypatch.delenv("JITWARM_SECRET")
        assert served(chain(url), entry(3)) == [False]
        assert f"its endpoint {variables['AWS_ENDPOINT_URL']} has no TLS" in warnings()[1]


@pytest.mark.parametrize("way", ["folder", "archive", "web", "announced", "compressed", "endless"])
def test_a_download_has_a_limit(remote, monkeypatch, warnings, way):
    def endless(request):
        request.send_response(200), request.end_headers()
        while True:
            request.wfile.write(bytes(2**16))

    pushing.push([entry(1, size=10**6)], str(remote)), pushing.push([entry(2)], str(remote))
    large = max(remote.glob("packs/*"), key=os.path.getsize)
    answers = {
        "announced": lambda request: request.answer(200, Content_Length=10**12),
        "compressed": lambda request: request.answer(200, gzip.compress(large.read_bytes()), Content_Encoding="gzip"),
        "endless": endless,
    }
    archive = f"zip://remote::{shutil.make_archive(remote, 'zip', remote.parent, 'remote')}"
    monkeypatch.setenv("JITWARM_DOWNLOAD_LIMIT", "100kB")
    with web_server(remote) as server:
        server.intercept = lambda request: large.name in request.path and way in answers and answers[way](request)
        source = {"folder": remote, "archive": archive}.get(way, server.url)
        assert served(chain(source), entry(1, size=10**6), entry(2)) == [False, True]
    assert len(warnings()) == 1 and "larger than 100,000 bytes (JITWARM_DOWNLOAD_LIMIT" in warnings()[0]
    with pytest.raises(StoreError, match=r"m:f0003 has .* raise JITWARM_DOWNLOAD_LIMIT"):
        pushing.push([entry(3, size=10**6)], str(remote))
