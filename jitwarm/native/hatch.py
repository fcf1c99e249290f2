"""A build hook for hatchling, which puts the package into a platform wheel. See docs/native.md."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

_LISTS = "cpu", "ignore"
_HATCHLINGS_OWN = "dependencies", "enable-by-default", "require-runtime-dependencies", "require-runtime-features"


class NativeBuildHook(BuildHookInterface[Any]):
    PLUGIN_NAME = "jitwarm"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        manifest, package = self._text("manifest"), self._text("package")
        if unknown := sorted(self.config.keys() - {"manifest", "package", *_LISTS, *_HATCHLINGS_OWN}):
            raise ValueError(
                f"the jitwarm build hook has no option {unknown[0]}; it has manifest, package, cpu and ignore"
            )
        options = [f"--{name}={value}" for name in _LISTS for value in self._list(name)]
        if self.target_name != "wheel" or version == "editable":  # an editable install runs the source
            return
        self._folder = tempfile.TemporaryDirectory()
        parts = package.split(".")
        # A package that was built in the source tree would also get into the wheel, so build in its place.
        in_tree = (os.path.join(self.root, source, *parts) for source in (*self.build_config.sources, ""))
        output = next(filter(os.path.isdir, in_tree), os.path.join(self._folder.name, parts[-1]))
        command = [sys.executable, "-m", "jitwarm", "native", manifest, "-o", output, *options]
        if subprocess.run(command, cwd=self.root).returncode:
            raise RuntimeError(f"`jitwarm native {manifest}` failed, for the reasons above")
        if output.startswith(self._folder.name):
            build_data["force_include"][output] = "/".join(parts)
        else:
            build_data["artifacts"].append(f"/{os.path.relpath(output, self.root)}")
        build_data |= {"pure_python": False, "infer_tag": True}

    def _text(self, name: str) -> str:
        if not isinstance(value := self.config.get(name), str):
            raise ValueError(f"the jitwarm build hook needs `{name}` as a string, in pyproject.toml")
        return value

    def _list(self, name: str) -> list[str]:
        value = self.config.get(name, [])
        return value if isinstance(value, list) else [value]


@hookimpl
def hatch_register_build_hook() -> type[NativeBuildHook]:
    return NativeBuildHook
