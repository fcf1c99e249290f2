"""Every error that jitwarm raises. All survive pickling, so they can cross from a worker to its parent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class JitwarmError(Exception):
    """The base of jitwarm's errors."""


class SignatureError(JitwarmError, ValueError):
    """Text that is not a signature, or a type that has no spelling."""


class Fault(NamedTuple):
    """One thing wrong with a manifest. `line` counts from 1, and is 0 where there is no file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class ManifestError(JitwarmError, ValueError):
    """A manifest that cannot be used, with all its faults."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__(tuple(faults))
        self.faults = tuple(faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class ResolveError(JitwarmError):
    """A manifest entry whose function cannot be imported, found or rebuilt."""


class StoreError(JitwarmError):
    """A store or a bundle that cannot be used."""


class UnsupportedNumbaError(JitwarmError):
    """The installed Numba lacks something that jitwarm needs in order to see compiles."""


class UnplannedCompileError(JitwarmError):
    """Strict mode refused a compile."""

    def __init__(
        self, message: str, function: str = "", signature: str = "", call_site: str = "", reasons: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.function = function
        self.signature = signature
        self.call_site = call_site
        self.reasons = tuple(reasons)


class WarmError(JitwarmError):
    """Strict warming left some signatures unready. `report` is the whole `WarmReport`."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


# The rest never reach the program.


class Unstorable(Exception):
    """Something shapes the machine code and cannot be put in a key. The text says what."""


class Unloadable(Exception):
    """Stored code that this process cannot link."""


class Skipped(Exception):
    """A signature that cannot be warmed on this machine, through no fault of the manifest."""

    target = "cpu"
