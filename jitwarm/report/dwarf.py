"""The debug information in an object file or a cubin, in terms of the Python source."""

from __future__ import annotations

import io
import linecache
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from jitwarm.core.errors import JitwarmError
from jitwarm.core.paths import shortened

_ROLES = {"DW_TAG_formal_parameter": "parameter", "DW_TAG_variable": "variable"}


@dataclass(frozen=True)
class Variable:
    name: str
    role: str
    type: str
    line: int


@dataclass(frozen=True)
class Function:
    name: str
    symbol: str
    file: str
    line: int
    variables: tuple[Variable, ...]


@dataclass(frozen=True)
class Line:
    """A line of Python, and the addresses at which its machine code starts."""

    file: str
    line: int
    source: str
    addresses: tuple[int, ...]


@dataclass(frozen=True)
class DebugInfo:
    functions: tuple[Function, ...]
    lines: tuple[Line, ...]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = []
        for function in self.functions:
            text += [
                f"function {function.name} at {shortened(function.file)}:{function.line}",
                f"  symbol {function.symbol}",
            ]
            width = max((len(each.name) for each in function.variables), default=0)
            text += [f"  {v.role:<9}  {v.name:<{width}}  line {v.line:<4}  {v.type}" for v in function.variables]
            text.append("")
        for file in dict.fromkeys(line.file for line in self.lines):
            text.append(f"lines of {shortened(file)}")
            for line in (line for line in self.lines if line.file == file):
                places = " ".join(f"{address:#x}" for address in line.addresses)
                text.append(f"  {line.line:>4}  {line.source:<60}  {places}")
            text.append("")
        return "\n".join(text)


class _File(ELFFile):  # type: ignore[misc]
    def get_section_by_name(self, name: str) -> Any:
        # The unwinding tables of JIT code have relocations that pyelftools does not know, and say nothing of Python.
        return None if name == ".eh_frame" else super().get_section_by_name(name)


def read(data: bytes) -> DebugInfo:
    try:
        elf = _File(io.BytesIO(data))
    except ELFError:
        raise JitwarmError("DWARF is read from ELF files only; save --show object --debug, and use dwarfdump") from None
    # A cubin is linked already, and what relocations it keeps are for the driver.
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=elf["e_type"] == "ET_REL")
    functions: list[Function] = []
    addresses: dict[tuple[str, int], set[int]] = {}
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        files = _files(unit, program)
        functions += [_function(die, files) for die in unit.iter_DIEs() if _is_function(die)]
        previous = None
        for state in (entry.state for entry in program.get_entries() if entry.state) if program else ():
            place = files.get(state.file, ""), state.line
            if state.line and not state.end_sequence and place != previous:
                addresses.setdefault(place, set()).add(state.address)
            previous = None if state.end_sequence else place
    lines = [
        Line(file, line, linecache.getline(file, line).rstrip(), tuple(sorted(found)))
        for (file, line), found in sorted(addresses.items())
    ]
    return DebugInfo(tuple(dict.fromkeys(functions)), tuple(lines))


def _is_function(die: Any) -> bool:
    return bool(die.tag == "DW_TAG_subprogram" and "DW_AT_name" in die.attributes)


def _files(unit: Any, program: Any) -> dict[int, str]:
    if program is None:
        return {}
    first = 0 if program.header.version >= 5 else 1  # before DWARF 5, number 0 is the unit's own folder
    home = _text(unit.get_top_DIE(), "DW_AT_comp_dir")
    folders = [home] * first + [os.fsdecode(folder) for folder in program["include_directory"]]
    return {
        number: os.path.join(home, folders[file.dir_index], os.fsdecode(file.name))
        for number, file in enumerate(program["file_entry"], first)
    }


def _function(die: Any, files: dict[int, str]) -> Function:
    name, symbol = _text(die, "DW_AT_name"), _text(die, "DW_AT_linkage_name") or _text(die, "DW_AT_MIPS_linkage_name")
    file, line = files.get(_number(die, "DW_AT_decl_file"), ""), _number(die, "DW_AT_decl_line")
    return Function(name, symbol, file, line, tuple(dict.fromkeys(_variables(die))))


def _variables(scope: Any) -> Iterator[Variable]:
    for die in scope.iter_children():
        if die.tag == "DW_TAG_lexical_block":
            yield from _variables(die)
        elif die.tag in _ROLES:
            name = _text(die, "DW_AT_name")
            # Numba names the later assignments of x as x$1, x$2. Other names with a dollar are its temporaries.
            stem, _, version = name.partition("$")
            if stem.isidentifier() and (not version or version.isdigit()):
                yield Variable(stem, _ROLES[die.tag], _type(die), _number(die, "DW_AT_decl_line"))


def _type(die: Any) -> str:
    while "DW_AT_type" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_type")
        if name := _text(die, "DW_AT_name"):
            return name.partition(" ({")[0]  # Numba appends the LLVM type
    return "unknown"


def _text(die: Any, attribute: str) -> str:
    return os.fsdecode(die.attributes[attribute].value) if attribute in die.attributes else ""


def _number(die: Any, attribute: str) -> int:
    return int(die.attributes[attribute].value) if attribute in die.attributes else 0
