"""The form of the index: plain data that the build writes beside each CPU level's code, with `marshal`.

A package carries the runtime that reads its index, so no other release of jitwarm ever has to.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Kind = Literal["jit", "ufunc", "cfunc", "factory", "unbuilt", "value"]
Pickle = bytes
"""A value in the form that `constants.loads` reads."""
Binding = tuple[Any, ...]
"""A kind from `code.ADDRESS_OF`, and the arguments for that."""
Shown = Pickle | str | None
"""A default or an annotation, if there is one. Text is the `repr` of a value that could not be shipped."""
Shipped = Pickle | str
"""A value that a stand-in for a class needs. Text is the reason why the value could not be shipped."""
Parameter = tuple[str, int, Shown, Shown]
"""The name, kind, default and annotation."""


class Code(TypedDict):
    """One entry point in the shared library, and all that must be in place before it runs."""

    symbol: str
    bindings: dict[str, Binding]
    environments: dict[str, Pickle]  # by the variable that points to each: its list of constants
    constants: dict[bytes, Pickle]  # by the SHA-1 of the pickle that Numba wrote into the code
    classes: list[bytes]  # those of `constants` that a result is made with
    uses_blas: bool


class Signature(TypedDict):
    text: str
    types: Pickle  # a tuple with an `argument_types.Type` for each parameter; empty if one has no such type
    for_numba: Pickle  # Numba's own return type and argument types, with None for an omitted one; may be empty
    code: Code | None  # None if the build has left it out
    loops: list[tuple[str, str]]  # those that compiling it adds to lazy ufuncs, as `module:name` and signature
    numbers: list[int]  # of a ufunc's loop: NumPy's numbers for its inputs and outputs


class Member(TypedDict, total=False):
    """One name in a module."""

    kind: Kind
    name: str  # its `__name__`
    doc: str | None
    parameters: list[Parameter]
    return_annotation: Shown
    modules: list[str]  # those whose source has shaped its code
    signatures: list[Signature]
    is_lazy: bool  # it has no explicit signatures, so Numba would compile for any types

    default_count: int  # of "jit"; Numba does not count those of keyword-only parameters

    inputs: int  # of "ufunc"
    outputs: int
    identity: int
    is_dufunc: bool  # as Numba makes for `vectorize`, unless the target is "parallel"
    at_compiles: bool  # whether this release's `DUFunc.at` adds a loop
    layout: str | None
    writable: tuple[int, ...]
    loops_at_import: list[int]  # of a lazy one: the positions of the loops that importing its module compiles

    c_types: list[tuple[str, int] | None] | str  # of "cfunc": `ctypes` names with levels of pointers, or why not

    products: list[tuple[Pickle, Member]]  # of "factory": the arguments, and the function that they give

    value: Pickle  # of "value": a class, or a function or module that has another name too
    first_name: str  # that other `module:name` of a function


class ClassRecipe(TypedDict):
    name: str
    kind: str  # "named tuple", "enum" or "class"
    names: tuple[str, ...]  # of its fields or members
    form: Shipped  # its defaults, or its bases with its members' values or its slots
    attributes: dict[str, Shipped]
    of_members: dict[str, dict[str, Shipped]]  # the attributes of each member of an enum


def unnamed_class(cls: type) -> str:
    """The name in `classes` for one that its own does not lead to, as the base of `class A(namedtuple("A", ...))`."""
    return f"{cls.__qualname__.replace('<locals>.', '')}#{len(cls.__mro__)}#{','.join(getattr(cls, '_fields', ()))}"


class Module(TypedDict):
    script: str | None  # the name of its file, if importing it would run a program
    members: dict[str, bytes]  # each is a marshalled `Member`, read at its first use


class Source(TypedDict):
    """The file of one of the user's modules."""

    on_path: str  # relative to `sys.path`
    beside: str  # relative to the folder that holds the package
    digest: bytes
    imports: list[str]  # those of the user's modules that it may import


Sources = dict[str, dict[str, Source]]
"""By the script that they serve, or by "" for all other modules, and then by module."""


class Index(TypedDict):
    modules: dict[str, Module]
    sources: Sources
    classes: dict[tuple[str, str], ClassRecipe]  # by module and name
    globals: dict[tuple[str, str], Shipped]  # those that their methods read
    anchor: tuple[str, int]  # a symbol and its offset, which tell where the library has been loaded
    slots: dict[str, list[tuple[int, int]]]  # by symbol: the offsets at which its address belongs, each with an addend
    helpers: dict[str, tuple[str, str]]  # by symbol: the extension module that has it, and its name there
    tables: list[str]  # the names of their files
    conversions: dict[tuple[str, str], int]  # between numbers, as `choosing` ranks them
    thread_count: int  # NUMBA_NUM_THREADS in the build
