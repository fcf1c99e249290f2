"""Take a manifest to a host that may not see this one's files."""

from __future__ import annotations

import io
import os
from dataclasses import replace

from jitwarm.core.faults import tolerate
from jitwarm.manifest.model import Manifest


def named_files(manifest: Manifest) -> dict[str, bytes]:
    """The scripts and captures that a manifest names, by path.

    Its modules have to be installed on the other host.
    """
    paths = {path for entry in manifest.entries for path in (entry.script, entry.capture) if path}
    paths |= {each.name for each in manifest.workloads if os.path.isabs(each.name)} | set(manifest.scripts.values())
    return {path: content for path in sorted(paths) if (content := _read(path)) is not None}


def with_files(manifest: Manifest, files: dict[str, bytes], folder: str) -> Manifest:
    """Put into `folder` the files that this host lacks or has another version of, and point the manifest at them."""
    moved: dict[str | None, str] = {}
    for number, (path, content) in enumerate(files.items()):
        if _read(path) != content:
            moved[path] = os.path.join(folder, str(number), os.path.basename(path))
            os.makedirs(os.path.dirname(moved[path]), exist_ok=True)
            with io.open(moved[path], "wb") as file:
                file.write(content)
    entries = [
        replace(each, script=moved.get(each.script, each.script), capture=moved.get(each.capture, each.capture))
        for each in manifest.entries
    ]
    workloads = [replace(each, name=moved.get(each.name, each.name)) for each in manifest.workloads]
    # A script in a package has to stay beside its siblings, so the other host's own copy of that is used.
    scripts = {
        name: file if _is_in_a_package(name, file) else moved.get(file, file) for name, file in manifest.scripts.items()
    }
    return replace(manifest, entries=tuple(entries), workloads=tuple(workloads), scripts=scripts)


def _is_in_a_package(module: str, file: str) -> bool:
    return "." in module or os.path.basename(file).startswith("__init__.")


def _read(path: str) -> bytes | None:
    with tolerate(OSError), io.open(path, "rb") as file:
        return file.read()
    return None
