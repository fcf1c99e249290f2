"""The versions of the installed libraries that a manifest names."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from importlib import metadata


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def installed(modules: Iterable[str]) -> dict[str, str]:
    """The installed version of each distribution that provides one of these modules."""
    packages = {module.partition(".")[0] for module in modules} - {"__main__"}
    return {name: metadata.version(name) for package in sorted(packages) for name in _distributions().get(package, ())}


def stale(recorded: Mapping[str, str], modules: Iterable[str]) -> str:
    """A message naming these modules' libraries whose version has changed since the manifest was recorded."""
    now = installed(modules) if recorded else {}
    changed = [name for name in now if recorded.get(name, now[name]) != now[name]]
    return "; ".join(f"recorded with {name} {recorded[name]}, and {now[name]} is installed" for name in changed)
