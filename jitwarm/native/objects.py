"""Turn the IR of one entry point into an object file, and a list of what the package must bind before it runs."""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import sys
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
import numpy as np
from numba import config, types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target

from jitwarm.core import addresses
from jitwarm.core.digests import digest
from jitwarm.linking import bindings, environments
from jitwarm.linking.comparable import bytes_of
from jitwarm.linking.library import LINEAR_ALGEBRA
from jitwarm.linking.references import unique_number
from jitwarm.native import foreign, helpers, noting, stand_ins
from jitwarm.native.errors import Refused
from jitwarm.numba_api import compat

if TYPE_CHECKING:
    from jitwarm.core.protocols import CodeLibrary
    from jitwarm.core.request import Reference
    from jitwarm.native.packing import Packer
    from jitwarm.native.shipped.index import Binding, Code

_IMPORT = re.compile(r'@PyImport_ImportModule\w*\([^@\n]*@"?\.const\.(\w+(?:\.[A-Za-z_]\w*)*)')
# With this flag and `nonlazybind`, a call reads the callee's address itself, and not through the linker's stub.
_NO_JUMP_TABLE = '!llvm.module.flags = !{!0}\n!0 = !{i32 7, !"RtLibUseGOT", i32 1}'


class Emitter:
    """Writes into `folder`: object files into its `objects`, and large arrays into its `tables`."""

    def __init__(self, folder: str, packer: Packer) -> None:
        self._folder, self._packer = folder, packer
        self.objects: list[str] = []
        self.needs: set[str] = set()  # what has to be installed at run time, besides NumPy
        self.limits_threads = False  # set it if the code may count on having no more threads than the build

    def emit(self, library: CodeLibrary, symbol: str, references: dict[str, Reference]) -> Code:
        """`references` are those that the compile noted. They lead to the targets of recursive calls."""
        module = library._get_module_for_linking().clone()
        prefix = f"jitwarm_{unique_number():x}"
        exported = {symbol: prefix}  # the functions that keep a symbol, with their new names
        self._link_callees(module, exported, references)
        _keep_only(module, exported)
        _refuse_what_needs_this_process(str(module))
        code: Code = {
            "symbol": prefix,
            "bindings": {},
            "environments": {},
            "constants": {},
            "classes": [],
            "uses_blas": False,
        }
        for value in (*module.functions, *module.global_variables):
            name = value.name
            if name.startswith("llvm."):
                continue
            if value.is_declaration:
                code["uses_blas"] |= name.startswith(LINEAR_ALGEBRA)
                self._declare(value, code, exported)
            elif name.startswith(environments.PREFIX):
                value.name, value.linkage = f"{prefix}_environment{len(code['environments'])}", "external"
                code["environments"][value.name] = self._packer.dumps(getattr(lookup_environment(name), "consts", []))
            elif name.startswith(".const.pickledata") and ".sha1" not in name:
                constant = _without_folders(pickle.loads(data := bytes_of(str(value))), self._packer.script)
                code["constants"][sha1 := hashlib.sha1(data).digest()] = self._packer.dumps(constant)
                code["classes"] += [sha1] * isinstance(constant, type)
        for old, new in exported.items():
            module.get_function(old).name = new
        module.link_in(llvm.parse_assembly(_NO_JUMP_TABLE))
        self.needs |= {"scipy"} if code["uses_blas"] else set()
        self.objects.append(self._write("objects", f"{prefix}.o", _target_machine().emit_object(module)))
        return code

    def _link_callees(self, module: llvm.ModuleRef, exported: dict[str, str], references: dict[str, Reference]) -> None:
        """Add the compiled functions that the code calls by their addresses: cfuncs, and the targets of recursion."""
        prefix, done = next(iter(exported.values())), set[str]()
        while (
            names := {each.name for each in (*module.functions, *module.global_variables) if each.is_declaration} - done
        ):
            for name in sorted(names):
                if name.startswith(bindings.RECURSION):
                    symbol, library = name.removeprefix(bindings.RECURSION), _recursion_target(name, references)
                elif callback := _callback_at(_address_of(name)):
                    symbol, library = callback.native_name, callback._library
                    references |= getattr(library, "jitwarm_provenance").notes.references  # noqa: B009
                else:
                    continue
                if symbol not in {each.name for each in module.functions if not each.is_declaration}:
                    callee = library._get_module_for_linking().clone()
                    callee.get_function(symbol).linkage = "external"  # or the linker would drop it as unused
                    module.link_in(callee)
                exported.setdefault(symbol, f"{prefix}_{len(exported)}")
            done |= names

    def _declare(self, value: llvm.ValueRef, code: Code, exported: dict[str, str]) -> None:
        if binding := self._binding(value.name, exported):
            value.name = f"jitwarm_bound_{digest(binding)}"
            code["bindings"][value.name] = binding
        if binding or (value.name in helpers.symbols() and not foreign.address_in_process(value.name)):
            value.linkage = "external_weak"
        if value.is_function:
            value.add_function_attribute("nonlazybind")

    def _binding(self, name: str, exported: dict[str, str]) -> Binding | None:
        """None for what the system's loader finds, and for the helpers that the package binds as it is imported."""
        if name in helpers.THREADS:
            return self._thread_function(name)
        if name in helpers.RANDOM_STATES:
            return "random state", name.removeprefix("numba_")
        if name in helpers.HASH_SECRET:
            return "hash secret", helpers.HASH_SECRET[name]
        if name in helpers.symbols():
            return None
        if name.startswith("PyExc_"):  # to Numba the symbol is the class, and to C a variable that points to the class
            return "builtin", name.removeprefix("PyExc_")
        if name.startswith(bindings.RECURSION):
            return "pointer to code", exported[name.removeprefix(bindings.RECURSION)]
        if (reference := bindings.bound.by_name.get(name)) and (binding := self._referred_to(reference)):
            return binding
        if not (address := _address_of(name)):
            raise Refused(f"it calls {name}, which no loaded library has")
        if callback := _callback_at(address):
            return "code", exported[callback.native_name]
        if address == foreign.address_in_process(name) and foreign.is_in_every_python(address):
            return None
        binding, need = foreign.locate(address)
        self.needs |= {need} - {""}
        return binding

    def _thread_function(self, name: str) -> Binding:
        return "threads", "thread_count_within_build" if name == "get_num_threads" and self.limits_threads else name

    def _referred_to(self, reference: Reference) -> Binding | None:
        """None for the address of a function."""
        kind, subject = reference.kind, reference.subject
        if kind == "threads":
            return self._thread_function(subject)
        if isinstance(subject, np.ndarray):
            return "table" if kind == "identity" else "data of a table", *self._table(subject)
        if kind == "block":
            raise Refused("it has an `objmode` block, which runs Python code through Numba")
        if kind == "box":
            raise Refused(f"it hands Python an instance of the jitclass {subject.class_name}, which needs Numba")
        if kind not in ("identity", "unread", "passed on"):
            return None
        if subject is None or isinstance(subject, Dispatcher | CFunc | types.WrapperAddressProtocol):
            return ("unread",)  # only the boxing of a function reads this, and no function is boxed
        raise Refused(f"extension code holds a {type(subject).__name__} by its address")

    def _table(self, array: np.ndarray[Any, Any]) -> tuple[str, bytes]:
        order: Any = "F" if array.flags.f_contiguous else "C"
        data = array.tobytes(order) or b"\0"  # an empty file cannot be mapped
        self._write("tables", name := hashlib.sha256(data).hexdigest()[:32], data)
        return name, self._packer.dumps((array.dtype, array.shape, array.strides, order, array.flags.writeable))

    def _write(self, kind: str, name: str, data: bytes) -> str:
        """Two workers may write the same table at once, with the same bytes."""
        path = os.path.join(self._folder, kind, name)
        with open(path, "wb", opener=lambda path, flags: os.open(path, flags & ~os.O_TRUNC, 0o666)) as file:
            file.write(data)
        return path


def _address_of(symbol: str) -> int:
    return llvm.address_of_symbol(symbol) or foreign.address_in_process(symbol)


def _callback_at(address: int) -> CFunc | None:
    return next((each for each in noting.callbacks if address and each.address == address), None)


def _recursion_target(name: str, references: dict[str, Reference]) -> CodeLibrary:
    target = references.get(name)
    if target is None or (result := target.subject.overloads.get(target.args)) is None:
        raise Refused("it calls itself through a signature that jitwarm cannot find; give it explicit signatures")
    references |= result.library.jitwarm_provenance.notes.references
    library: CodeLibrary = result.library
    return library


def _keep_only(module: llvm.ModuleRef, exported: dict[str, str]) -> None:
    """As in Numba, each entry point has its own copy of its callees, and all share any extension's variables."""
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in exported else "internal"
    for variable in module.global_variables:
        if variable.name.startswith(environments.PREFIX):
            variable.linkage = "internal"
        elif not variable.is_declaration and variable.linkage == llvm.Linkage.external:
            variable.linkage = "weak_any"
    compat.remove_unused(module, _target_machine())


def _refuse_what_needs_this_process(ir: str) -> None:
    if addresses.any_in(ir) or re.search(r"@numba\.dynamic\.globals\.[0-9a-f]+ ", ir):
        raise Refused("its code holds an address of this process; pass the address or the array as an argument")
    for module in sorted(set(_IMPORT.findall(ir))):
        if module.startswith("numba.typed"):
            raise Refused("it prints or raises a typed container, which takes Numba to turn into a Python object")
        if module != "numba" and not stand_ins.is_always_there(module):  # for "numba", see `import_module` in core.c
            raise Refused(f"its code imports {module} as it runs")


def _without_folders(constant: object, script: str | None) -> object:
    """An exception comes with the place of its `raise`, and some of Numba's messages name a file as well."""

    roots = map(os.path.abspath, [*sys.path, *([os.path.dirname(script)] if script else [])])
    longest_first = sorted(roots, key=len, reverse=True)

    def shortened(text: object) -> object:
        for root in longest_first if type(text) is str else ():
            text = re.sub(rf"(?<![\w./]){re.escape(root)}/(?=\S+\.py\b)", "", str(text))
        return text

    match constant:
        case error, (tuple() | None) as arguments, (tuple() | None) as place if isinstance(error, type | None):
            return error, arguments and tuple(map(shortened, arguments)), place and tuple(map(shortened, place))
    return constant


def _target_machine() -> llvm.TargetMachine:
    """Numba's own, but for code that may be loaded at any address."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    options = {"opt": int(config.OPT), "reloc": "pic", "codemodel": "default"}
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, **options)
