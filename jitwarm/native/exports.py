"""What the process that builds a package and its workers tell each other. Importing this does not import Numba."""

from __future__ import annotations

import importlib
import keyword
import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.manifest.model import Entry
    from jitwarm.manifest.resolve.find import Finder
    from jitwarm.native.shipped.index import ClassRecipe, Member, Pickle, Shipped

Place = tuple[str, str]
"""A module of the package, and a name in it."""
GENERATED = "# Written by `jitwarm native`."
"""It marks each module of a package."""


def module_of_script(path: str) -> str:
    stem = re.sub(r"\W|^(?=\d)", "_", os.path.splitext(os.path.basename(path))[0])
    return "main" if stem == "__main__" else stem + "_" * keyword.iskeyword(stem)


def with_parents(module: str) -> Iterator[str]:
    """For `a.b.c`, that and `a.b` and `a`."""
    while module:
        yield module
        module = module.rpartition(".")[0]


class Job(NamedTuple):
    """One function to export."""

    entry: Entry
    texts: list[str]  # its signatures with their neighbours; "" stands for its explicit ones
    # No entry lists these signatures. They have been compiled for a listed function, or by an import, so a recorded
    # program may have called them from Python without a trace in its manifest.
    is_implied: bool = False
    name: str = ""  # the `module:name` of a closure that a module holds


@dataclass
class Mentioned:
    """What the pickles of a function name, and the package therefore has to hold."""

    members: dict[Place, Member] = field(default_factory=dict)  # the classes and functions that users need to call it
    classes: dict[Place, ClassRecipe] = field(default_factory=dict)
    globals: dict[Place, Shipped] = field(default_factory=dict)  # those that the methods of these classes read


@dataclass
class Export:
    job: Job
    place: Place | None = None
    member: Member | None = None  # None if the function is refused as a whole
    factory: tuple[Member, Pickle] | None = None  # the factory that gives the member, and its arguments
    built: list[str] = field(default_factory=list)  # signatures
    refused: dict[str, str] = field(default_factory=dict)  # the cause, by signature
    annotations: list[tuple[list[str], str]] = field(default_factory=list)  # of each signature's arguments and result
    objects: list[str] = field(default_factory=list)  # files
    mentioned: Mentioned = field(default_factory=Mentioned)
    modules: set[str] = field(default_factory=set)  # those whose source shapes the code
    search_path: list[str] = field(default_factory=list)  # `sys.path`, to which a script may have added
    needs: set[str] = field(default_factory=set)
    limits_threads: bool = False
    implied: list[Job] = field(default_factory=list)


class Project(NamedTuple):
    """Where a build is, and since when."""

    scripts: dict[str, str]  # by module of the package: the file, for the modules that must never be imported
    beside: str  # the folder that will hold the package
    working_folder: str
    started: float


@dataclass
class Survey:
    """What a worker finds once it has imported the manifest's modules."""

    explicit: list[Entry]  # the functions with explicit signatures in the modules of `imports` that no entry lists
    others: Mentioned  # the modules' remaining jitted functions, their classes, and their other names for things
    first_names: dict[str, str]  # for the other names of a listed function: the first that the manifest gives it
    closure_names: dict[tuple[str, ...], list[str]]  # by the recipe of one that modules hold: the lazy ones' names
    implied: list[Job]  # what the imports have compiled
    docs: dict[str, str | None]  # by module
    helpers: dict[str, tuple[str, str]]
    extensions: list[str]  # the files of Numba's that the package needs
    conversions: dict[tuple[str, str], int]
    thread_count: int


class InWorker:
    """A task for `Call` whose module is imported only in the worker, and only once the user's modules have been."""

    def __init__(self, module: str, function: str, *args: object) -> None:
        self._module, self._function, self._args = module, function, args

    def __call__(self, finder: Finder) -> object:
        return getattr(importlib.import_module(f"{__package__}.{self._module}"), self._function)(*self._args, finder)
