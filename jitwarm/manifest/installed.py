"""The manifests that installed packages ship. Finding them imports none of those packages."""

from __future__ import annotations

import importlib.util
import os
from dataclasses import replace
from importlib import metadata

from jitwarm.core.errors import Fault, ManifestError
from jitwarm.manifest.loader import load
from jitwarm.manifest.model import Manifest

GROUP = "jitwarm.manifests"
_FILE = "jitwarm.yaml"


def load_all() -> tuple[list[Manifest], list[Fault]]:
    """The manifests, and what is wrong with those that cannot be used. One bad package does not hold up the others."""
    manifests, faults = [], []
    for point in sorted(metadata.entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        if (path := _find(point.value)) is None:
            owner = point.dist.name if point.dist else point.name
            message = f"its {GROUP} entry point names {point.value}, which is no package with a {_FILE}"
            faults.append(Fault(owner, 0, message))
            continue
        try:
            # These settings hold for a whole process, so they are the application's to choose.
            manifests.append(replace(load(path), store=None, sources=(), cpu=(), cuda_arch=(), assume_stable=()))
        except ManifestError as error:
            faults += error.faults
    return manifests, faults


def _find(package: str) -> str | None:
    top, *rest = package.split(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None  # for a dotted name it would import `top`
    paths = (os.path.join(folder, *rest, _FILE) for folder in (spec and spec.submodule_search_locations) or ())
    return next(filter(os.path.isfile, paths), None)
