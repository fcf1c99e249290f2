"""A worker process. It imports a manifest's modules once, and forks for each job, so that every job starts alike.

Orders and jobs arrive pickled on standard input, and replies leave as lines of JSON on standard output.
"""

from __future__ import annotations

import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from typing import Any

from jitwarm.warmer.workers.protocol import Order, Step


def main(parent: int) -> None:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)  # what the user's modules print is for the program to print
    threading.Thread(target=_outlive_nobody, args=(parent,), daemon=True).start()

    def send(**message: Any) -> None:
        outgoing.write(b"\n" + json.dumps(message).encode() + b"\n")
        outgoing.flush()

    order: Order = pickle.load(incoming)
    from jitwarm.warmer.workers.steps import Steps

    steps = Steps(order, send)

    def run(job: tuple[Step, ...]) -> None:
        for name, argument in job:
            send(reply=getattr(steps, name)(argument))

    while True:
        job, fresh = pickle.load(incoming)
        if not fresh or not steps.can_fork():
            run(job)
            send(end=0, spent=fresh)
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about the thread above, which holds no lock
            child = os.fork()
        if not child:
            try:
                run(job)
            except BaseException:
                traceback.print_exc()
                sys.stderr.flush()
                os._exit(1)
            os._exit(0)
        send(end=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), spent=False)


def _outlive_nobody(parent: int) -> None:
    """On Windows a parent's id stays after it has gone, and the end of standard input stops the worker."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)
