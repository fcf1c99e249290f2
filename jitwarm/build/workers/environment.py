"""A worker's environment variables. A worker imports the program's modules, but must not be taken for the program."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from jitwarm.build.workers import mpi
from jitwarm.build.workers.protocol import WorkerConfig
from jitwarm.core import settings

_METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"  # the client reads both


@contextmanager
def for_worker(config: WorkerConfig) -> Iterator[dict[str, str]]:
    """Yields the worker's variables. Leave the context only once the worker has ended."""
    variables = mpi.outside_the_job(settings.worker_environment())
    # Numba cannot compile a function until the lazy imports that it names have run, and a worker calls no function.
    variables.pop("PYTHON_LAZY_IMPORTS", None)
    if config.numba_settings is not None:
        variables = {name: value for name, value in variables.items() if not name.startswith("NUMBA_")}
        variables |= config.numba_settings
    if config.cpu:
        variables["NUMBA_CPU_NAME"], variables["NUMBA_CPU_FEATURES"] = config.cpu
    if variables.keys().isdisjoint(_METRICS_FOLDER):
        yield variables
        return
    # Prometheus adds up the files of all processes in its metrics folder, so the worker gets a temporary folder.
    # Unsetting the variable would not do, as a module may need it in order to import.
    folder, owner = tempfile.mkdtemp(prefix="jitwarm-metrics-"), os.getpid()
    try:
        yield variables | {name: folder for name in _METRICS_FOLDER if name in variables}
    finally:
        if os.getpid() == owner:  # a fork of the program may end while the worker goes on
            shutil.rmtree(folder, ignore_errors=True)
