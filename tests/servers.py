"""Remotes on the loopback interface."""

import contextlib
import functools
import http.client
import http.server
import os
import shutil
import ssl
import subprocess
import threading
import time
import urllib.parse
from unittest import mock

import pytest


class _Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        time.sleep(self.server.delay)
        self.server.answering.wait(60)
        with contextlib.suppress(ConnectionError):
            if not self.server.intercept(self):
                self.send_error(self.server.status) if self.server.status else super().do_GET()

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def translate_path(self, path):
        return super().translate_path(urllib.parse.urlsplit(path).path)  # a proxy is sent the whole URL

    def log_message(self, *arguments):
        pass


def certificate(folder):
    """The file of a new key and certificate for 127.0.0.1."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out certificate"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"openssl req -x509 -days 1 {key} {names}".split(), cwd=folder, check=True, capture_output=True)
    (folder / "tls.pem").write_text((folder / "key").read_text() + (folder / "certificate").read_text())
    return folder / "tls.pem"


@contextlib.contextmanager
def web_server(folder, certificate=None):
    """It notes its `requests`. Set its `delay` or `status`, or clear `answering`, to make it misbehave.

    `intercept` gets each request's handler, and returns True if it has dealt with the request.
    """
    pytest.importorskip("aiohttp")
    handler = functools.partial(_Files, directory=folder)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        mock.patch.dict(os.environ, no_proxy="*"),
    ):
        server.requests, server.delay, server.status, server.answering = [], 0, None, threading.Event()
        server.intercept = lambda request: False
        server.answering.set()
        server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()


@contextlib.contextmanager
def s3_server():
    """Yields the variables with which a client reaches s3://bucket here, and looks for no other host or credential."""
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        host, port = server.get_host_and_port()
        connection = http.client.HTTPConnection(host, port)
        connection.request("PUT", "/bucket")
        assert connection.getresponse().status == 200
        connection.close()
        yield dict.fromkeys(name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))) | {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ENDPOINT_URL": f"http://{host}:{port}",
            "FSSPEC_S3_ENDPOINT_URL": f"http://{host}:{port}",
            "NO_PROXY": host,
            "no_proxy": host,
        }
    finally:
        server.stop()
