"""The system's C compiler: it builds the runtime's extension module, and links the object files of each CPU level."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from jitwarm.native.errors import NativeError

SHIPPED = Path(__file__).parent / "shipped"
BASELINES = {"x86_64": "x86-64", "aarch64": "generic"}


def baseline() -> str:
    """The CPU level that every machine of this architecture has."""
    if sys.platform != "linux" or platform.machine() not in BASELINES or sys.maxsize < 1 << 32:
        raise NativeError(
            f"`jitwarm native` works on Linux for x86-64 and 64-bit Arm, and this is {platform.system()} on "
            f"{platform.machine()}; `jitwarm warm` and a store work here"
        )
    return BASELINES[platform.machine()]


class Compiler:
    def __init__(self) -> None:
        try:
            named = shlex.split(os.environ.get("CC", ""))
        except ValueError as error:
            raise NativeError(f"CC is not a command: {error}") from None
        self._command = named or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
        if not shutil.which(self._command[0]):
            where = f"CC names {named[0]}, which was not found" if named else "no cc, gcc or clang is on the path"
            raise NativeError(f"`jitwarm native` needs a C compiler, and {where}; install gcc, or set CC")
        self._headers = sysconfig.get_config_var("INCLUDEPY")
        if not os.path.isfile(os.path.join(self._headers, "Python.h")):
            raise NativeError(f"`jitwarm native` needs Python.h, which is not in {self._headers}; install python3-dev")

    def build_runtime(self, folder: Path) -> None:
        import numpy as np

        options = "-O2", "-fPIC", "-fvisibility=hidden", "-pthread", "-I", self._headers, "-I", np.get_include()
        self._link(folder / f"core{EXTENSION_SUFFIXES[0]}", *options, *map(str, sorted(SHIPPED.glob("*.c"))))

    def link_code(self, objects: list[str], library: Path) -> None:
        """The library's table of addresses stays writable, for `shipped.code`."""
        listed = Path(objects[0]).with_suffix(".list")
        listed.write_text("\n".join(f'"./{os.path.basename(each)}"' for each in objects))
        options = "-Wl,-z,norelro", "-Wl,-z,noexecstack", "-Wl,-Bsymbolic"
        self._link(library, f"@{listed.name}", *options, "-lm", folder=listed.parent)

    def _link(self, output: Path, *arguments: str, folder: Path | None = None) -> None:
        command = [
            os.path.abspath(shutil.which(self._command[0]) or ""),
            *self._command[1:],
            "-shared",
            "-o",
            str(output),
        ]
        done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode or not output.exists():
            said = "\n".join((done.stdout + done.stderr).strip().splitlines()[-15:])
            raise NativeError(
                f"{self._command[0]} could not build {output.name} (status {done.returncode})\n{said}".strip()
            )


def read_slots(library: Path, anchor: str) -> tuple[dict[str, list[tuple[int, int]]], int]:
    """The places that the loader would fill with each undefined symbol's address, and the offset of `anchor`."""
    slots: dict[str, list[tuple[int, int]]] = {}
    with library.open("rb") as file:
        elf = ELFFile(file)
        symbols = list(elf.get_section_by_name(".dynsym").iter_symbols())
        for section in (each for each in elf.iter_sections() if isinstance(each, RelocationSection)):
            for place in section.iter_relocations():
                if (symbol := symbols[place["r_info_sym"]]).name and symbol["st_shndx"] == "SHN_UNDEF":
                    slots.setdefault(symbol.name, []).append((place["r_offset"], place["r_addend"]))
    return slots, next(each["st_value"] for each in symbols if each.name == anchor)
