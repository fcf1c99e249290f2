"""Remotes on the loopback interface."""

import contextlib
import functools
import http.client
import http.server
import os
import threading
import time

import pytest


class _Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        time.sleep(self.server.delay)
        self.server.answering.wait(60)
        with contextlib.suppress(ConnectionError):
            self.send_error(self.server.status) if self.server.status else super().do_GET()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def web_server(folder):
    """It notes its `requests`. Set its `delay` or `status`, or clear `answering`, to make it misbehave."""
    pytest.importorskip("aiohttp")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Files, directory=folder)) as server:
        server.requests, server.delay, server.status, server.answering = [], 0, None, threading.Event()
        server.answering.set()
        server.url = f"http://127.0.0.1:{server.server_port}"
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
