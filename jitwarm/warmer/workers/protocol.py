"""What a worker process is told."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from jitwarm.manifest.model import Manifest
from jitwarm.manifest.resolve import listing

Item = tuple[int, str]
"""An entry, by its position, and the text of one of its signatures."""

Step = tuple[str, Any]
"""The name of a method of `steps.Steps`, and its argument."""

Reply = dict[str, Any]

Mode = Literal["compile", "stored", "resolve"]
"""What to do with each signature: compile it into the store, only check that it loads, or only find its function."""


class Crashed(NamedTuple):
    """Stands in for the reply to a step that ended its worker."""

    cause: str


Choices = dict[str, list[str]]
"""For each callee or routine that takes its flags from its first caller: the flags asked of it, and those it got."""


def items_of(manifest: Manifest) -> list[Item]:
    return [
        (number, text) for number, entry in enumerate(manifest.entries) for text in dict.fromkeys(listing.texts(entry))
    ]


class Order(NamedTuple):
    manifest: Manifest
    sys_path: list[str]
    store: str | None
    scratch: str | None = None
    mode: str = "compile"  # or "stored": load and compile nothing; or "resolve": only find
    setup: tuple[Step, ...] = ()  # done once in each worker, before it forks for each job
    cpu: tuple[str, str] | None = None  # a name and its features
    cuda_arch: str | None = None
    target: str | None = None
    broken: tuple[tuple[Step, str], ...] = ()  # parts of the setup that killed a worker, and how
    numba_settings: dict[str, str] | None = None  # variables that replace all of the worker's NUMBA_*


class Job(NamedTuple):
    """Steps that run in order in one fresh process."""

    steps: tuple[Step, ...]
    alone: bool = False  # in a worker of its own with no setup, since it runs the user's program
