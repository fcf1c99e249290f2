"""PyInstaller finds the hooks in this folder through the entry point `pyinstaller40`."""

from __future__ import annotations

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
