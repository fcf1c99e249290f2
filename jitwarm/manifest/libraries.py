"""The versions of the installed libraries that a manifest names."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from importlib import metadata


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def is_installed(module: str) -> bool:
    """Whether an imported module belongs to an installed library or to Python, and not to the program."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
    return in_site or file.startswith(sysconfig.get_path("stdlib") + os.sep)


def installed(modules: Iterable[str]) -> dict[str, str]:
    """The installed version of each distribution that provides one of these modules."""
    packages = {module.partition(".")[0] for module in modules} - {"__main__"}
    return {name: metadata.version(name) for package in sorted(packages) for name in _distributions().get(package, ())}


def stale(recorded: Mapping[str, str], modules: Iterable[str]) -> str:
    """Says which of these modules' libraries have another version than the manifest was recorded with."""
    now = installed(modules) if recorded else {}
    changed = [name for name in now if recorded.get(name, now[name]) != now[name]]
    return "; ".join(f"recorded with {name} {recorded[name]}, and {now[name]} is installed" for name in changed)
