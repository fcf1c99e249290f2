"""Strict mode in the processes that tests start. Environment variables turn it on, and refusals return in a file."""

from __future__ import annotations

import io
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from jitwarm import activation
from jitwarm.core import settings
from jitwarm.core.errors import UnplannedCompileError
from jitwarm.store.chain import stores


class Children:
    def __init__(self, refusals: IO[bytes]) -> None:
        self._refusals = refusals

    def take_refusals(self, *, own_too: bool) -> list[UnplannedCompileError]:
        """The refusals since the last call: those of child processes, and with `own_too` those of this process."""
        records = [json.loads(line) for line in self._refusals.readlines() if line.endswith(b"\n")]
        texts = [f"in a child process: {each['text']}" for each in records if each["pid"] != os.getpid()]
        texts += [each["text"] for each in records if own_too and each["pid"] == os.getpid()]
        return list(map(UnplannedCompileError, texts))


@contextmanager
def strict_children(manifests: list[str], ignore: tuple[str, ...]) -> Iterator[Children]:
    activation.state.done = True  # or this process would obey the variables too, at Numba's first compile
    with (
        tempfile.TemporaryDirectory(prefix="jitwarm-") as folder,
        io.open(os.path.join(folder, "refusals"), "w+b") as file,
        variables(
            ENABLE="1",
            STRICT="1",
            MANIFEST=os.pathsep.join(map(os.path.abspath, manifests)),
            STORE=stores.main.path if stores.main else "off",
            IGNORE=",".join(ignore),
            REFUSALS=file.name,
        ),
    ):
        yield Children(file)


@contextmanager
def variables(**values: str) -> Iterator[None]:
    """Set JITWARM_* variables for the length of a block."""
    before = {name: settings.text(name) for name in values}
    try:
        for name, value in values.items():
            settings.put(name, value)
        yield
    finally:
        for name, value in before.items():
            settings.put(name, value)
