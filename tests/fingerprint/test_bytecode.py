"""jitwarm decodes bytecode by hand. On each Python, it must read what `dis` reads."""

import dis
import sysconfig
import warnings
from pathlib import Path

import pytest

from jitwarm.fingerprint.bytecode import _scan, nested_code, reads

STANDARD = Path(sysconfig.get_path("stdlib"))
# What ordinary code seldom has. The first line leaves the rest with arguments that need more than one byte.
RARE = f"""
def many(): return {", ".join(f"g{n}.a{n}" for n in range(300))}, __import__
{"; ".join(f"import m{n}" for n in range(300))}
def outer(cell):
    def inner():
        import a.b, c as d
        from . import e
        from ...f import g
        class Body:
            x: kind.name = cell.attribute.method(other.attribute)
        return [cell.each for _ in rows], (first if cell else second).attribute
"""
# Any other instruction that takes a name, a cell or a constant needs a look at `_scan`.
KNOWN = """LOAD_GLOBAL LOAD_NAME LOAD_FROM_DICT_OR_GLOBALS LOAD_DEREF LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF LOAD_ATTR
LOAD_METHOD LOAD_CONST IMPORT_NAME IMPORT_FROM LOAD_CLOSURE MAKE_CELL LOAD_SUPER_ATTR RETURN_CONST KW_NAMES"""


def by_dis(code):
    """The globals, cells and imports of one code object."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    globals_, cells, imports, chain = [], [], [], []
    for number, step in enumerate(steps):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
            continue
        chain = [step.argval]
        if step.opname == "IMPORT_NAME":
            imports.append((step.argval, steps[number - 2].argval))
        elif step.opname.startswith("LOAD_") and step.opname.endswith(("_GLOBAL", "_GLOBALS", "_NAME")):
            globals_.append(chain)
        elif step.opname.startswith("LOAD_") and step.opname.endswith("DEREF"):
            cells.append(chain)
    return set(map(tuple, globals_)), set(map(tuple, cells)), set(imports)


def compare(source):
    """Returns how many code objects it has compared."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = {id(code): (code, *by_dis(code)) for code in nested_code(compile(source, "<source>", "exec"))}
    for code, globals_, cells, imports in expected.values():
        own_globals, _, own_imports = _scan(code)
        assert (set(own_globals), set(own_imports)) == (globals_, imports), code
        cells = cells.union(*(reads(each).cells for each in code.co_consts if id(each) in expected))
        assert set(reads(code).cells) == {chain for chain in cells if chain[0] in code.co_freevars}, code
    return len(expected)


def test_rare_constructs():
    compare(RARE)
    inner = next(code for code in nested_code(compile(RARE, "<source>", "exec")) if code.co_name == "inner")
    assert reads(inner).imports == (("a.b", 0), ("c", 0), ("", 1), ("f", 3))
    assert set(reads(inner).cells) == {("cell",), ("cell", "each"), ("cell", "attribute", "method")}
    assert {("kind", "name"), ("other", "attribute"), ("rows",)} <= set(reads(inner).globals)


@pytest.mark.parametrize(
    "patterns",
    [["asyncio/*.py", "importlib/*.py", "typing.py"], pytest.param(["*.py", "[a-r]*/*.py"], marks=pytest.mark.slow)],
    ids=["some", "most"],
)
def test_the_standard_library(patterns):
    files = [file for pattern in patterns for file in STANDARD.glob(pattern)]
    assert sum(compare(file.read_bytes()) for file in files) > 1000


def test_no_new_instruction_reads_a_name():
    takers = {*dis.hasname, *dis.hasfree, *dis.hasconst}
    names = {name for name, operation in dis.opmap.items() if operation in takers and operation < 256}
    assert {name for name in names if not name.startswith(("STORE_", "DELETE_", "INSTRUMENTED_"))} <= set(KNOWN.split())
