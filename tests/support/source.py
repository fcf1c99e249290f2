"""What jitwarm's source really uses of Numba, found by reading it."""

import ast
import importlib
import re
from pathlib import Path

import jitwarm

ROOT = Path(jitwarm.__file__).parent
# What `native` ships runs without the rest of jitwarm.
ENGINE = [path for path in sorted(ROOT.rglob("*.py")) if path.parent.name != "shipped"]
FILES = [path for path in ENGINE if not path.name.startswith("inventory")]
# `native` hooks no program. If Numba drops a name that it uses, a build fails.
CPU_FILES = [path for path in FILES if {"gpu", "sycl.py", "native"}.isdisjoint(path.relative_to(ROOT).parts)]
PRIVATE = re.compile(r"_[A-Za-z]\w*")


def is_for_type_checking(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def nodes_that_run(path):
    """A file's nodes, other than annotations and the imports for those."""
    nodes = [ast.parse(path.read_text())]
    for node in nodes:
        annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
        nodes += [
            each for each in ast.iter_child_nodes(node) if not (is_for_type_checking(each) or each in annotations)
        ]
    return nodes


def mentions(path):
    """Each node that names an attribute or an import, with that name."""
    for node in nodes_that_run(path):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            yield node, node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node, node.value
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("numba"):
            yield from ((alias, alias.name) for alias in node.names)


def defined_in(path):
    """The private names that a file gives to its own methods and attributes."""
    for node in nodes_that_run(path):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def words_of(*packages):
    folders = [Path(importlib.import_module(name).__file__).parent for name in packages]
    files = (
        path for folder in folders for path in folder.rglob("*.py") if "tests" not in path.relative_to(folder).parts
    )
    return {word for path in files for word in re.findall(r"\b_[A-Za-z]\w*", path.read_text("utf-8"))}


def private_names():
    """Those that the source takes from another module's object, and that Numba's or llvmlite's own source has."""
    theirs = words_of("numba", "llvmlite") - {"_fields", "_replace", "_asdict", "_make", "_getframe", "_exit"}
    # Numba uses these too, but they are Python's or NumPy's, or the start of a symbol.
    theirs -= {"_repr_html_", "_CFuncPtr", "_cffi_backend", "_shutdown", "_abc_impl", "_varname_from_oparg"}
    theirs -= {"_rand", "_inst", "_Pointer", "_type_", "_flags_", "_ZN08NumbaEnv"}
    found = set()
    for path in CPU_FILES:
        own = set(defined_in(path))
        found |= {name for _, name in mentions(path) if PRIVATE.fullmatch(name) and name in theirs - own}
    return found


def imported_from_numba():
    """Each internal module with the names that the source takes from it."""
    nodes = (node for path in CPU_FILES for node in nodes_that_run(path))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("numba."))
    public = "numba.experimental", "numba.extending", "numba.typed"
    return {(node.module, alias.name) for node in imports if node.module not in public for alias in node.names}
