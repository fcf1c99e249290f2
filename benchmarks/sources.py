"""How much longer 200 signatures take to warm from a remote that is 50 ms away than from the local store.

Run it as `python benchmarks/sources.py`, with the extras `test` and `test-integrations` installed.
"""

import contextlib
import os
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import s3_server, web_server

SIGNATURES, DELAY, ROUNDS = 200, 0.05, 5
PROGRAM = f"""
import time, jitwarm, kernels
started, cpu = time.perf_counter(), time.process_time()
assert len(jitwarm.warm("manifest.yaml", compile=False, strict=True).loaded) == {SIGNATURES}
print(time.perf_counter() - started, time.process_time() - cpu)
"""


class Link(socketserver.BaseRequestHandler):
    """Passes a connection on to a local server, and holds up what the client sends."""

    def handle(self):
        time.sleep(DELAY)  # the handshake
        with socket.create_connection(("127.0.0.1", self.server.far_port)) as far:
            threading.Thread(target=self.copy, args=(self.request, far, DELAY), daemon=True).start()
            self.copy(far, self.request, 0)

    def copy(self, source, target, delay):
        with contextlib.suppress(OSError):
            while data := source.recv(2**20):
                time.sleep(delay)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def distant(url):
    link = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Link)
    link.far_port, link.daemon_threads = int(url.rpartition(":")[2]), True
    threading.Thread(target=link.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{link.server_address[1]}"


def python(*arguments, **variables):
    merged = os.environ | {"JITWARM_STORE": "store", "JITWARM_SECRET": "secret"} | variables
    env = {name: value for name, value in merged.items() if value is not None}
    return subprocess.check_output([sys.executable, *arguments], env=env, text=True)


def main():
    functions = (f"@njit\ndef f{n}(a):\n    return a.sum() * {n}\n" for n in range(SIGNATURES))
    Path("kernels.py").write_text("from numba import njit\n" + "".join(functions))
    entries = (f"  - {{function: 'kernels:f{n}', signatures: '(float64[::1],)'}}\n" for n in range(SIGNATURES))
    Path("manifest.yaml").write_text("functions:\n" + "".join(entries))
    python("-m", "jitwarm", "warm", "-q", "manifest.yaml", "--push", "remote")
    with web_server(os.path.abspath("remote")) as web, s3_server() as s3:
        python("-m", "jitwarm", "store", "push", "s3://bucket/jit", **s3)
        s3 |= dict.fromkeys(("AWS_ENDPOINT_URL", "FSSPEC_S3_ENDPOINT_URL"), distant(s3["AWS_ENDPOINT_URL"]))
        remotes = {"HTTP": {"JITWARM_SOURCES": distant(web.url)}, "S3": s3 | {"JITWARM_SOURCES": "s3://bucket/jit"}}
        times = {name: [] for name in ("local", *remotes)}
        for number in range(ROUNDS):
            times["local"].append(python("-c", PROGRAM))
            for name, variables in remotes.items():
                times[name].append(python("-c", PROGRAM, JITWARM_STORE=f"{name}-{number}", **variables))
        print(f"{len(web.requests) // ROUNDS} HTTP requests for each start")
    for name, lines in times.items():
        wall, cpu = (statistics.median(float(line.split()[column]) for line in lines) for column in (0, 1))
        print(f"{name:6} {wall:.2f} s, of which CPU {cpu:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
