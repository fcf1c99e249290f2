"""In a worker: turn one function, whose signatures are ready, into a member of the package and its object files."""

from __future__ import annotations

import ctypes
import inspect
import sys
from typing import TYPE_CHECKING, Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.ctypes_utils import to_ctypes
from numba.np.numpy_support import as_dtype
from numba.np.ufunc import parallel, ufuncbuilder, wrappers
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitwarm.core import faults, notes, origins, registry
from jitwarm.core.compiling import taking_notes
from jitwarm.core.errors import JitwarmError, Skipped, Unstorable
from jitwarm.fingerprint import keys
from jitwarm.fingerprint.inputs import inputs_of
from jitwarm.manifest import values
from jitwarm.manifest.resolve import find, listing
from jitwarm.manifest.resolve.script import script_module
from jitwarm.native import boundary, noting, skipped_statements, stubs, surveying
from jitwarm.native.errors import Refused
from jitwarm.native.exports import Export, Job
from jitwarm.native.objects import Emitter
from jitwarm.native.packing import Packer
from jitwarm.native.shipped.index import Signature
from jitwarm.native.unrun_imports import names_used_at_import
from jitwarm.numba_api import compat
from jitwarm.signature import syntax

if TYPE_CHECKING:
    from collections.abc import Iterator

    from jitwarm.core.graph import Graph
    from jitwarm.core.request import Request
    from jitwarm.manifest.model import Entry, Manifest
    from jitwarm.native.shipped.index import Code, Kind, Member

_KINDS: dict[str, Kind] = {"jit": "jit", "cfunc": "cfunc", "vectorize": "ufunc", "guvectorize": "ufunc"}
# Code that uses these may have sized its arrays by the number of threads in the build, or have that as a limit.
_COUNTS_ON_THREADS = {"get_thread_id", "set_num_threads", "NUMBA_NUM_THREADS"}


def export(job: Job, manifest: Manifest, folder: str, finder: find.Finder) -> Export:
    result = Export(job)
    try:
        with global_compiler_lock, taking_notes(None):
            _Exporter(job.entry, folder, finder, result).run(job)
    except (Refused, JitwarmError, Skipped) as error:
        faults.expected(error)
        result.built, result.refused = [], dict.fromkeys(job.texts, str(error))
        result.member, result.objects = None, []
    result.search_path = list(sys.path)
    if not job.is_implied:
        script = job.entry.script
        result.implied = surveying.implied(manifest, script, vars(script_module(script, [])) if script else {})
    return result


def _uses(provenance: notes.Provenance | None) -> list[notes.Use]:
    return [use for use in provenance.notes.walk() if isinstance(use, notes.Use)] if provenance else []


def _graph(request: Request, provenance: notes.Provenance | None) -> Graph:
    """All that the function reaches, with the overloads and the other extension code that its compile used."""
    used = [
        node
        for each in (provenance, *(use.provenance for use in _uses(provenance)))
        if each
        for node in each.notes.dependencies.values()
    ]
    try:
        return keys.Reader().program_of(request).extended(used)
    except Unstorable as error:
        raise Refused(f"jitwarm cannot tell what it reads: {error}") from None


class _Exporter:
    def __init__(self, entry: Entry, folder: str, finder: find.Finder, result: Export) -> None:
        self._entry, self._finder, self._result = entry, finder, result
        self._packer = Packer(entry.script)
        self._emitter = Emitter(folder, self._packer)
        self._modules: set[str] = set()

    def run(self, job: Job) -> None:
        entry, result = self._entry, self._result
        thing = self._finder.find(entry)
        module, _, name = (job.name or next(iter(find.names(entry)), "")).partition(":")
        self._check_name(module, name, thing)
        self._modules.add(module)
        result.place = self._packer.module(module), name
        for ref in (ref for text in job.texts if text and not job.is_implied for ref in syntax.refs(text)):
            if "<" not in ref and not ref.startswith("captured:"):
                self._packer.known_names[id(self._finder.resolver(entry)(ref))] = ref
        owner = noting.owner_of(thing)
        requests, is_lazy = self._requests(job, thing, owner)
        first = requests[0]
        if entry.capture and not (job.name or origins.file_of(first.function.__globals__)):
            raise Refused(
                "its capture holds the values of one recorded run, and no build can tell if they still hold; pass "
                "those as arguments, or list the function by name to build what an import of its module gives"
            )
        script = self._finder.scripts.get(module)
        if script and is_lazy and first.kind != "jit" and name in names_used_at_import(script):
            raise Refused(
                f"its answers depend on the loops that importing {module} compiles, and the manifest forbids that "
                f"import; take {module} out of `scripts`, or give the ufunc explicit signatures"
            )
        skipped_statements.check()
        member = self._packer.described(first.function)
        member["kind"], member["is_lazy"] = _KINDS[first.kind], is_lazy
        member["signatures"] = list(map(self._signature, requests))
        if first.kind == "jit":
            member["default_count"] = len(first.function.__defaults__ or ())
        elif first.kind == "cfunc":
            member["c_types"] = _c_types(first)
        else:
            member |= _form_of_ufunc(owner, first)
        if entry.factory:
            arguments = tuple(values.decode(each, self._finder.resolver(entry)) for each in entry.args)
            factory = self._finder.resolver(entry)(f"{module}:{name}")
            result.factory = self._packer.described(inspect.unwrap(factory)), self._packer.dumps(arguments)
        # Without one of its loops, NumPy would cast the calls for that loop to another.
        is_whole = not result.refused or member["kind"] == "jit"
        result.member = member if is_whole and result.built else self._packer.described(first.function)
        result.objects, result.needs = self._emitter.objects, self._emitter.needs
        result.mentioned, result.modules = self._packer.mentioned, set(map(self._packer.module, self._modules))

    def _check_name(self, module: str, name: str, thing: Any) -> None:
        if isinstance(thing, tuple | type):
            raise Refused(
                "only Numba can hand Python an instance of this class; use the class inside a jitted function"
            )
        if not name or "<" in name or not all(map(str.isidentifier, name.split("."))):
            raise Refused(
                "it has no name in the manifest's modules; list the module that holds it under `imports`, or the "
                "function that makes it as a `factory`"
            )
        if self._entry.capture and module in sys.modules and module not in ("__main__", *self._finder.scripts):
            named = self._finder.resolver(self._entry)(f"{module}:{name}")
            if registry.backend_for(named) is None:
                raise Refused(
                    f"its name belongs to a {type(named).__name__} that is not jitted, so a call would differ; give "
                    "the jitted function a name of its own"
                )

    def _requests(self, job: Job, thing: Any, owner: Any) -> tuple[list[Request], bool]:
        """A function with explicit signatures needs them all, as Numba weighs each against the others."""
        backend = registry.backend_for(owner)
        if backend is None:
            raise Refused("it is not jitted")
        explicit = backend.present(owner) if thing is not owner else backend.own_requests(thing)
        if job.is_implied:
            listed = [each for each in backend.present(thing) if each.signature in job.texts]
        else:
            listed = [each for text in job.texts for each in listing.requests(self._finder, self._entry, text, thing)]
        if not (explicit or listed):
            raise Refused("it has no signatures")
        if (first := next(iter(explicit or listed))).target != "cpu":
            raise Refused(f"it is for the {first.target} target, and the package holds only code for the CPU")
        if first.kind not in _KINDS:
            raise Refused(f"Numba compiles a {first.kind} anew for calls from Python; call it from a jitted function")
        if explicit:
            return explicit, False
        ready = {each.args: each for each in listed if each.owner is first.owner and each.existing()}
        return list(ready.values()), True

    def _signature(self, request: Request) -> Signature:
        signature = Signature(text=request.signature, types=b"", for_numba=b"", code=None, loops=[], numbers=[])
        try:
            self._fill(signature, request, request.existing())
        except Refused as error:
            self._result.refused[request.signature] = str(error)
        else:
            self._result.built.append(request.signature)
        return signature

    def _fill(self, signature: Signature, request: Request, compiled: Any) -> None:
        if getattr(compiled, "objectmode", False):
            raise Refused("it is compiled in object mode, which runs Python code through Numba")
        returned = request.return_type if request.kind == "cfunc" else compiled.signature.return_type
        names = [*request.parameters, *request.parameters[-1:] * len(request.args)]
        if request.kind == "cfunc":
            with faults.tolerate(Refused):  # pointers come only from C
                signature["types"] = self._packer.dumps(tuple(map(boundary.argument, request.args, names)))
        elif request.kind == "jit":
            described = tuple(map(boundary.argument, request.args, names))
            signature["types"] = self._packer.dumps(_with_numbas_defaults(described, request))
            self._result.annotations.append(stubs.annotations_of(described, boundary.result(returned)))
        else:
            elements = [each.dtype if isinstance(each, types.Array) else each for each in request.args]
            signature["types"] = self._packer.dumps(tuple(map(boundary.argument, elements, names)))
            signature["numbers"] = [
                as_dtype(each).num for each in elements + [returned] * (request.kind == "vectorize")
            ]
        with faults.tolerate(Refused):
            plain = [None if isinstance(each, types.Omitted) else each for each in request.args]
            if not any(isinstance(each, types.Dispatcher) for each in plain):
                signature["for_numba"] = self._packer.dumps((returned, *plain), allows_numba=True)
        provenance = notes.provenance_of(request, compiled)
        signature["loops"] = list(dict.fromkeys(self._loops_used(provenance)))
        signature["code"] = self._code(request, compiled, provenance)

    def _loops_used(self, provenance: notes.Provenance | None) -> Iterator[tuple[str, str]]:
        """Those of lazy ufuncs. Once Numba has compiled a loop for a jitted caller, NumPy casts other calls to it."""
        for use in _uses(provenance):
            request = use.kind(use.owner(), use.args) if use.owner() is not None else None
            if request and _KINDS.get(request.kind) == "ufunc":
                gufuncs = (each for each in request.function.__globals__.values() if type(each) is GUFunc)
                ufunc = next((each for each in gufuncs if each.gufunc_builder is request.owner), request.owner)
                if place := self._packer.place(ufunc):
                    yield ":".join(place), request.signature

    def _code(self, request: Request, compiled: Any, provenance: notes.Provenance | None) -> Code:
        graph = _graph(request, provenance)
        self._modules |= {each.partition(":")[0] for each in inputs_of(graph, is_copy=True) or ()}
        self._modules |= {origins.home(node.subject) or "" for node in graph.nodes if isinstance(node.subject, type)}
        own_names = (node.names for node in graph.nodes if node.function and not origins.is_toolchain(node.function))
        self._emitter.limits_threads = any(not _COUNTS_ON_THREADS.isdisjoint(names) for names in own_names)
        if request.kind == "jit":
            library, symbol = compiled.library, compiled.fndesc.llvm_cpython_wrapper_name
            if compiled.entry_point is None:
                raise Refused("it has `no_cpython_wrapper`, so only jitted code can call it")
        elif request.kind == "cfunc":
            library, symbol = compiled.library, request.owner.native_name
        else:
            library, symbol = _loop(request, compiled)
        code = self._emitter.emit(library, symbol, dict(provenance.notes.references) if provenance else {})
        uses_threads = any(binding[0] == "threads" for binding in code["bindings"].values())
        self._result.limits_threads |= self._emitter.limits_threads and uses_threads
        return code


def _with_numbas_defaults(described: tuple[Any, ...], request: Request) -> tuple[Any, ...]:
    """Numba gives `__defaults__` to the last parameters, even keyword-only ones, and ignores `__kwdefaults__`."""
    defaults = request.function.__defaults__ or ()
    first = len(described) - len(defaults) - bool(request.function.__code__.co_flags & inspect.CO_VARARGS)

    def is_reached(position: int, kind: types.Type) -> bool:
        return not isinstance(kind, types.Omitted) or (
            position >= first and kind == types.Omitted(defaults[position - first])
        )

    return tuple(each if is_reached(n, request.args[n]) else ("unknown", "omitted") for n, each in enumerate(described))


def _loop(request: Request, kernel: Any) -> tuple[Any, str]:
    """The loop around a ufunc's kernel. It is built anew, as the store keeps no IR of it."""
    owner, context, signature = request.owner, kernel.target_context, kernel.signature
    context.refresh()
    if request.kind == "vectorize":
        loop = wrappers.build_ufunc_wrapper(
            kernel.library, context, kernel.fndesc.llvm_func_name, signature, False, kernel
        )
        inner_dimensions = len(signature.args)
    else:
        loop = wrappers.build_gufunc_wrapper(owner.py_func, kernel, owner.sin, owner.sout, False, False)
        inner_dimensions = len({name for operand in (*owner.sin, *owner.sout) for name in operand})
    if isinstance(owner, parallel.ParallelUFuncBuilder | parallel.ParallelGUFuncBuilder):
        loop = parallel.build_gufunc_kernel(kernel.library, context, loop, signature, inner_dimensions)
    return loop.library, loop.name


def _form_of_ufunc(owner: Any, request: Request) -> Member:
    backend = registry.backend_for(owner)
    recipe = backend and backend.recipe(owner)
    assert recipe
    options, builder = recipe[1].options, request.owner
    return {
        "inputs": len(builder.sin) if options["layout"] else len(request.args),
        "outputs": len(builder.sout) if options["layout"] else 1,
        "identity": ufuncbuilder.parse_identity(options["identity"]),
        "is_dufunc": isinstance(builder, DUFunc),
        "at_compiles": compat.dufunc_at_compiles(),
        "layout": options["layout"],
        "writable": tuple(options.get("writable_args", ())),
    }


def _c_types(request: Request) -> list[tuple[str, int] | None] | str:
    def described(c_type: Any, levels: int = 0) -> tuple[str, int] | None:
        if c_type is not None and issubclass(c_type, ctypes._Pointer):
            return described(c_type._type_, levels + 1)
        return c_type and (c_type.__name__, levels)

    try:
        return [described(to_ctypes(each)) for each in (request.return_type, *request.args)]
    except TypeError as error:
        faults.expected(error)
        return str(error)
