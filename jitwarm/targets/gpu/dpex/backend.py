"""numba-dpex's kernels. A kernel is compiled to SPIR-V, and `call_kernel` is compiled to launch it.

Its types name a queue of the running process, so nothing is stored: both are compiled in the process that warms them.
"""

from __future__ import annotations

import functools
import inspect
import io
import os
import subprocess
import tempfile
from typing import Any

import numba
from numba.core import sigutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba_dpex import call_kernel
from numba_dpex.core.dpjit_dispatcher import DpjitDispatcher
from numba_dpex.core.types import NdRangeType, RangeType
from numba_dpex.core.types.kernel_api.index_space_ids import ItemType, NdItemType
from numba_dpex.kernel_api_impl.spirv import spirv_generator
from numba_dpex.kernel_api_impl.spirv.dispatcher import SPIRVKernelDispatcher
from numba_dpex.kernel_api_impl.spirv.target import CompilationMode

from jitwarm.cache.attempt import Attempt
from jitwarm.core.backend import Backend, Resolve, Verdict
from jitwarm.core.errors import JitwarmError, SignatureError, Skipped
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Request, Types
from jitwarm.targets.base import NumbaRequest, rejected
from jitwarm.targets.cpu import jit
from jitwarm.targets.gpu.dpex.arrays import as_listed, on_device

_ITEMS = {RangeType: ItemType, NdRangeType: NdItemType}


class _SyclRequest(NumbaRequest):
    target, package = "sycl", "numba_dpex"
    unstorable = "numba-dpex's code belongs to a queue of one process"
    in_place = True

    def ready(self) -> list[Types]:
        return list(self.owner.overloads)

    def existing(self) -> object:
        return self.owner.overloads.get(self.args)

    @property
    def shown_args(self) -> Types:
        return tuple(map(as_listed, self.args))

    def run(self) -> None:
        if self.existing() is None:
            self.owner.compile(self.args)


class KernelRequest(_SyclRequest):
    @property
    def kind(self) -> str:  # type: ignore[override]
        return "kernel" if _is_kernel(self.owner) else "device"

    def options(self) -> dict[str, object]:
        added = ("_compilation_mode", "nopython", "experimental")
        return {name: value for name, value in self.owner.targetoptions.items() if name not in added}


class HostRequest(_SyclRequest):
    """`call_kernel` for one kernel and one signature, or any other `dpjit` function."""

    kind = "jit"


def _is_kernel(dispatcher: SPIRVKernelDispatcher) -> bool:
    return bool(dispatcher.targetoptions["_compilation_mode"] == CompilationMode.KERNEL)


def _by_name_only(resolve: Resolve, name: str) -> object:
    if name.startswith("captured:"):
        raise Skipped("it was recorded with a copy of a kernel or of a queue, which the program will not use")
    return resolve(name)


def _launcher(kernel: KernelRequest) -> HostRequest:
    item, *rest = kernel.args
    space = next(space for space, cls in _ITEMS.items() if isinstance(item, cls))(item.ndim)
    return HostRequest(call_kernel, (numba.typeof(kernel.owner), space, types.BaseTuple.from_types(rest)))


def _compile(original: Original, dispatcher: SPIRVKernelDispatcher, signature: object) -> object:
    with global_compiler_lock:
        args, return_type = sigutils.normalize_signature(signature)
        if tuple(args) in dispatcher.overloads or not dispatcher._can_compile:
            return original(dispatcher, signature)
        with Attempt(KernelRequest(dispatcher, args, return_type)) as attempt:
            attempt.fetch()
            return original(dispatcher, signature)


def _compile_host(original: Original, dispatcher: DpjitDispatcher, signature: object) -> object:
    with global_compiler_lock:
        args, return_type = sigutils.normalize_signature(signature)
        attempt = Attempt(HostRequest(dispatcher, args, return_type), dispatcher._cache)
        with attempt, swapped(dispatcher, "_cache", attempt):
            return original(dispatcher, signature)


class Dpex(Backend):
    def owns(self, thing: object) -> bool:
        return isinstance(thing, SPIRVKernelDispatcher | DpjitDispatcher)

    def hook_events(self, patches: Patches) -> None:
        patches.wrap(SPIRVKernelDispatcher, "compile", _compile)
        # A `dpjit` function inherits the CPU's hook, whose requests would hold this process's queue in their text.
        patches.set(DpjitDispatcher, "compile", inspect.unwrap(Dispatcher.compile))
        patches.wrap(DpjitDispatcher, "compile", _compile_host)

    def predict(
        self, thing: SPIRVKernelDispatcher | DpjitDispatcher, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Verdict:
        """For a kernel, `args` are as in a launch: the range, and then the kernel's arguments."""
        if isinstance(thing, DpjitDispatcher):
            call = jit.BACKEND.predict(thing, args, kwargs)
            return call._replace(request=call.request and HostRequest(thing, call.request.args))
        launch = jit.BACKEND.predict(call_kernel, (thing, *args), kwargs)
        if launch.request is None:
            return launch
        _, space, given = launch.request.args
        if type(space) not in _ITEMS or not _is_kernel(thing):
            return rejected(TypeError("only a kernel is launched, and its first argument is a Range or an NdRange"))
        takes_an_item = len(KernelRequest(thing, ()).parameters) > len(given)
        item = [_ITEMS[type(space)](space.ndim)] if takes_an_item else []
        kernel = KernelRequest(thing, (*item, *given))
        if launch.outcome == "compile" and kernel.existing() is not None:
            return launch._replace(reason=Reason("the kernel is ready, but not the code that launches it", "launcher"))
        return Verdict(launch.outcome, kernel, launch.reason)

    def requests(self, thing: SPIRVKernelDispatcher | DpjitDispatcher, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import expand

        resolve = functools.partial(_by_name_only, resolve)
        listed = expand(text, thing.py_func, also_contiguous=thing._can_compile, resolve=resolve)
        kind = HostRequest if isinstance(thing, DpjitDispatcher) else KernelRequest
        found = [kind(thing, tuple(map(on_device, args))) for args, _ in listed]
        if not thing._can_compile and found[0].existing() is None:
            raise SignatureError("it was given explicit signatures and compiles no others")
        return _with_launchers(found)

    def own_requests(self, thing: SPIRVKernelDispatcher | DpjitDispatcher) -> list[Request]:
        return [] if thing._can_compile else _with_launchers(self.present(thing))

    def present(self, thing: SPIRVKernelDispatcher | DpjitDispatcher) -> list[Request]:
        kind = HostRequest if isinstance(thing, DpjitDispatcher) else KernelRequest
        return [kind(thing, args) for args in list(thing.overloads)]

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        jit.BACKEND.fingerprint(reader, node)

    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        if not isinstance(request, KernelRequest):
            return None
        options = request.owner.targetoptions | ({"debug": True, "inline_threshold": 0} if debug else {})
        copy = SPIRVKernelDispatcher(request.function, targetoptions=options)
        copy.compile(request.args)
        result = copy.overloads[request.args]
        if show == "types":
            return str(result.type_annotation)
        if show == "llvm":
            return str(result.library.final_module)
        if result.kernel_device_ir_module is None or show not in ("spirv", "asm"):
            return None
        spirv = bytes(result.kernel_device_ir_module.kernel_bitcode)
        return spirv if show == "spirv" else _as_text(spirv)


def _with_launchers(requests: list[Any]) -> list[Request]:
    kernels = [each for each in requests if each.kind == "kernel"]
    if any(not each.args or not isinstance(each.args[0], ItemType | NdItemType) for each in kernels):
        raise SignatureError("a kernel's signature starts with its item: ref(jitwarm.sycl:Item1), or NdItem1, up to 3")
    return [*requests, *map(_launcher, kernels)]


def _as_text(spirv: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        with io.open(path := os.path.join(folder, "kernel.spv"), "wb") as file:
            file.write(spirv)
        command = [spirv_generator.Module._llvm_spirv(), "--to-text", path, "-o", "-"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise JitwarmError(f"llvm-spirv failed: {done.stderr.strip()}")
    return done.stdout


BACKEND = Dpex()
