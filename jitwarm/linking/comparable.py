"""LLVM bitcode in forms that can be compared: without the names and the order that differ between compiles."""

from __future__ import annotations

import pickletools
import re
from collections import Counter
from collections.abc import Iterator

import llvmlite.binding as llvm

from jitwarm.linking import environments

# Counters and addresses in symbols differ between compiles. So does the length of a string that holds such a symbol.
_COUNTER = re.compile(r'( c"(?![^"]*_ZN)[^"]*")|B\d+v\d+|(?<=_)0x[0-9a-f]{6,}|(?<=\.const\.pickle)(?:data|buf)\.\d+')
_NOISE = re.compile(r"^(?:; ModuleID|source_filename).*|(?<=\[)\d+(?= x i8\])|(?<=Context object at )\w+", re.MULTILINE)

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_LOCAL = re.compile(rf"%{_NAME}|^{_NAME}:.*|[#!]\d+|, !.*")
_GLOBAL = re.compile(rf"@{_NAME}")
_TEXT = re.compile(r'\[\d+ x i8\] c"')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_PER_PROCESS = re.compile(r"_ZN\w+|(?:0x|#|jitwarm\.)[0-9a-f]{6,}|/\S*/|__v\d{6,}|(?<=\))\d+(?=\])")
# The size of a pickle, and with LLVM 14's typed pointers that of any constant whose address is taken.
_SIZE = re.compile(
    r"(?<=ptr @, i32 )\d+(?=, ptr @)|(?<=i32 0\), i32 )\d+(?=, i8\*)|\[\d+ x i8\], \[\d+ x i8\](?=\* @,)"
)
# How many of these remain depends on the order in which Numba lets go of variables.
_HOUSEKEEPING = re.compile(r"^  br label | phi ptr |call void @(?:Py_DecRef|NRT_decref|NRT_incref)\(")
_ENVIRONMENT = re.compile(rf"^@{environments.PREFIX}.*\n", re.MULTILINE)  # a callee compiled with no store has more
_VALUE = re.compile(rf"%{_NAME}")
_DEFINITION = re.compile(rf"  (%{_NAME}) = (?:tail )?(\w+)")
_ORDERED = frozenset({"sub", "fsub", "sdiv", "udiv", "fdiv", "srem", "urem", "frem", "shl", "ashr", "lshr"})


def renumbered(bitcode: bytes) -> str:
    numbers: dict[str, int] = {}

    def numbered(found: re.Match[str]) -> str:
        return found[1] or f"#{numbers.setdefault(found[0], len(numbers))}"  # the program's own strings stay

    return _COUNTER.sub(numbered, _NOISE.sub("", _ENVIRONMENT.sub("", str(llvm.parse_bitcode(bitcode)))))


def instructions(bitcode: bytes) -> Counter[str]:
    """Each instruction and constant without its names. Numba orders both by Python's sets, so order is ignored.

    Where the order of the operands matters, each operand is replaced by the kind of instruction that made it.
    """
    module = llvm.parse_bitcode(bitcode)
    external = {f"@{each.name}" for each in module.functions if each.is_declaration}
    found: Counter[str] = Counter()
    sources: dict[str, str] = {}  # where each local of the current function comes from
    for line in _ENVIRONMENT.sub("", str(module)).splitlines():
        if line.startswith("define "):
            sources = {name: f"argument {number}" for number, name in enumerate(_VALUE.findall(line))}
        elif made := _DEFINITION.match(line):
            sources[made[1]] = made[2]
            if made[2] in _ORDERED:
                line = _VALUE.sub(lambda name: f"({sources.get(name[0], 'phi')})", line)  # noqa: B023
        if line.startswith("@") and _TEXT.search(line):
            found.update(dict.fromkeys(_contents(line), 1).keys() - found.keys())
        elif line.startswith(("  ", "@")) and not _HOUSEKEEPING.search(line):
            line = _GLOBAL.sub(lambda name: name[0] if name[0] in external else "@", _LOCAL.sub("%", line)).strip()
            if " phi " in line:
                line = " ".join([line.partition("[ ")[0], *sorted(re.findall(r"\[ .*?, % \]", line))])
            found[_SIZE.sub("", line)] += 1
    return found


def function_count(bitcode: bytes) -> int:
    return sum(not each.is_declaration for each in llvm.parse_bitcode(bitcode).functions)


def bytes_of(constant: str) -> bytes:
    """The data in the IR of a constant that is a string, an array or a pickle."""
    escaped = constant.partition(' c"')[2].partition('"')[0].encode()
    return _ESCAPE.sub(lambda code: b"\\" if code[1] == b"\\" else bytes.fromhex(code[1].decode()), escaped)


def _contents(line: str) -> Iterator[str]:
    data = bytes_of(line)
    if ".const.pickledata" not in line.partition(" = ")[0]:
        yield _PER_PROCESS.sub("", repr(data))
    elif ".sha1" not in line.partition(" = ")[0]:
        # A pickled type holds numbers that belong to its process.
        kinds = (str, float) if b"_code" in data or b"jitwarm" in data else (str, float, int)
        values = (
            value for code, value, _ in pickletools.genops(data) if "GET" not in code.name and code.name != "FRAME"
        )
        yield from (_PER_PROCESS.sub("", repr(value)) for value in values if isinstance(value, kinds))
