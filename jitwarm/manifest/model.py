"""What a manifest says, once it has been read and checked."""

from __future__ import annotations

from dataclasses import dataclass, field

VERSION = 1


def _where(file: str, line: int) -> str:
    return f"{file}:{line}" if line else file


@dataclass(frozen=True)
class Signature:
    """One signature, after `for` has been expanded."""

    text: str
    line: int = 0


@dataclass(frozen=True)
class Entry:
    """One item of `functions`. `args`, `closure`, `options` and `defaults` hold data for `values.decode`."""

    function: str
    signatures: tuple[Signature, ...] = ()
    factory: bool = False
    args: tuple[object, ...] = field(default=(), hash=False)
    closure: dict[str, object] | None = field(default=None, hash=False)
    options: dict[str, object] | None = field(default=None, hash=False)
    script: str | None = None
    capture: str | None = None
    after: tuple[str, ...] = ()
    file: str = ""
    line: int = 0
    defaults: tuple[object, ...] | None = field(default=None, hash=False)
    made_at_run_time: bool = False  # there is no recipe, so the name and signatures are only compared as text
    fails: bool = False  # Numba rejects these signatures, and the program catches the error
    vary: tuple[str, ...] = ()  # the entry's own kinds of neighbours, or else its file's

    @property
    def where(self) -> str:
        return _where(self.file, self.line)

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal for entries that differ only in their signatures and in `after`."""
        return *self.recipe, "made at run time" * self.made_at_run_time, "fails" * self.fails

    @property
    def is_derived(self) -> bool:
        """Whether a factory, other options or other values make it another callable than the one that it names."""
        return any(self.recipe[2:])

    @property
    def recipe(self) -> tuple[str, ...]:
        """Equal for entries that name the same callable. Values are reprs, as 1 == 1.0 yet they compile differently."""
        return (
            self.function.replace(":", "."),
            self.script or "",
            repr(self.args) if self.factory else "",
            repr(sorted(self.closure.items())) if self.closure else "",
            "" if self.options is None else repr(sorted(self.options.items())),
            repr(self.defaults) if self.defaults else "",
            self.capture or "",
        )


@dataclass(frozen=True)
class Named:
    """An item of `imports`."""

    name: str
    file: str = ""
    line: int = 0

    @property
    def where(self) -> str:
        return _where(self.file, self.line)


@dataclass(frozen=True)
class Workload(Named):
    """An item of `workloads`. `name` is a `module:callable`, a script's absolute path, or the text of `command`."""

    command: tuple[str, ...] = ()  # what would follow `python`
    folder: str = ""  # where the command runs
    relative_folder: str = field(default="", compare=False)  # `folder`, relative to the manifest's folder
    variables: tuple[str, ...] = ()  # the environment variables that the command uses as ${NAME}


@dataclass(frozen=True)
class Manifest:
    """Every path here is absolute, except the `file` of an item, which is as the user wrote it."""

    files: tuple[str, ...] = ()
    opened: tuple[str, ...] = field(default=(), compare=False)  # `files`, with symbolic links left unresolved
    paths: tuple[str, ...] = ()
    imports: tuple[Named, ...] = ()
    store: str | None = None
    cpu: tuple[str, ...] = ()
    cuda_arch: tuple[str, ...] = ()
    entries: tuple[Entry, ...] = ()
    workloads: tuple[Workload, ...] = ()
    libraries: dict[str, str] = field(default_factory=dict, hash=False)
    sources: tuple[str, ...] = ()  # read-only stores, in order: absolute paths of folders and bundles, or URLs
    assume_stable: tuple[str, ...] = ()  # name patterns
    vary: tuple[str, ...] = ()  # the setting at the top of the first file; each entry has its own
    # For a module of `imports`: "function signature" for each compile that importing it made when it was recorded.
    at_import: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    # The files of modules that are never imported, since an import would run the program or would not find the module.
    scripts: dict[str, str] = field(default_factory=dict, hash=False)

    def positions_by_name(self) -> dict[str, list[int]]:
        """The indices in `entries` for each function, whose name is written with a dot in place of the colon."""
        found: dict[str, list[int]] = {}
        for number, entry in enumerate(self.entries):
            found.setdefault(entry.function.replace(":", "."), []).append(number)
        return found
