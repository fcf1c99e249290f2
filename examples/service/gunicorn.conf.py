import os
import shutil
import tempfile

wsgi_app = "app:app"
bind = "127.0.0.1:8000"
workers = 2
preload_app = True  # one warm-up, in the master, for all the workers that it forks
control_socket_disable = True  # it would need a home folder to write in

# Each worker keeps its counts in this folder. A reload reads this file again, and must keep the folder.
if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = os.environ["OWN_METRICS_DIR"] = tempfile.mkdtemp(prefix="metrics-")


def on_exit(server: object) -> None:
    if folder := os.environ.get("OWN_METRICS_DIR"):
        shutil.rmtree(folder)
