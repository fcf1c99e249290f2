"""What a launch would do, worked out with no driver and without touching the arguments' data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.cuda import types
from numba.cuda.cext import _dispatcher
from numba.cuda.deviceufunc import UFuncMechanism
from numba.cuda.dispatcher import CUDADispatcher, ForAll, _Kernel
from numba.cuda.np import numpy_support
from numba.cuda.vectorizers import CUDAGeneralizedUFunc, CUDAUFuncDispatcher, _CUDAGUFuncCallSteps

from jitwarm.core import faults
from jitwarm.core.backend import Verdict
from jitwarm.core.reasons import Reason
from jitwarm.core.request import Types
from jitwarm.targets.base import AMBIGUOUS, NO_MATCH, rejected
from jitwarm.targets.gpu import diagnostics
from jitwarm.targets.gpu.base import EXPLICIT
from jitwarm.targets.gpu.cuda import other_gpus
from jitwarm.targets.gpu.cuda.requests import DeviceRequest, ForAllRequest, KernelRequest, copy_of

_EMPTY = Reason("there is nothing to compute, so no kernel is launched", "empty-launch")


def predict(thing: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
    try:
        if isinstance(thing, CUDAUFuncDispatcher):
            return _ufunc(thing, args, kwargs)
        if isinstance(thing, CUDAGeneralizedUFunc):
            return _on_current_gpu(_gufunc(thing, args, kwargs))
        dispatcher = getattr(thing, "dispatcher", thing)
        if dispatcher.targetoptions.get("device"):
            if dispatcher is not thing:
                raise TypeError("a device function cannot be launched")
            return _call(dispatcher, args, kwargs)
        if kwargs:
            raise TypeError("a kernel takes no keyword arguments")
        if isinstance(thing, ForAll):
            return _forall(dispatcher, _types(dispatcher, args)) if thing.ntasks else Verdict("ready", reason=_EMPTY)
        if dispatcher is not thing:
            dispatcher = _for_configuration(dispatcher, thing)
        return _on_current_gpu(_launch(dispatcher, args))
    except Exception as error:
        faults.expected(error)
        return rejected(error)


def _on_current_gpu(verdict: Verdict) -> Verdict:
    if verdict.outcome == "ready" and verdict.request is not None:
        dispatcher, args = verdict.request.owner, verdict.chosen or verdict.request.args
        if other_gpus.lacks_current_gpu(dispatcher.overloads[args]):
            return Verdict("compile", other_gpus.OtherGpuRequest(dispatcher, args))
    return verdict


def _types(dispatcher: CUDADispatcher, args: tuple[Any, ...]) -> Types:
    return tuple(map(dispatcher.typeof_pyval, args))


class _Predictor(_dispatcher.Dispatcher):  # type: ignore[misc]
    """A second C dispatcher with the same signatures. It answers with one of them, or with None for a compile."""

    def __init__(self, real: CUDADispatcher) -> None:
        count = len(real._compiler.pysig.parameters)
        super().__init__(real._tm.get_pointer(), count, False, (), (), True, False, False)
        self._can_compile = real._can_compile
        self.typeof_pyval, self._search_new_conversions = real.typeof_pyval, real._search_new_conversions
        self.signatures = [args for args, result in list(real.overloads.items()) if isinstance(result, _Kernel)]
        for args in self.signatures:
            self._insert([arg._code for arg in args], args, cuda=True)

    def _compile_for_args(self, *args: object) -> None:
        return None

    def _explain_matching_error(self, *args: object) -> None:
        raise _Unmatched(NO_MATCH)

    def _explain_ambiguous(self, *args: object) -> None:
        raise _Unmatched(AMBIGUOUS)


class _Unmatched(Exception):
    pass


def _for_configuration(dispatcher: CUDADispatcher, configuration: Any) -> Any:
    """A kernel whose code depends on the launch configuration has a dispatcher for each."""
    key = dispatcher._launch_config_key(configuration)
    if not dispatcher._launch_config_sensitive or dispatcher._launch_config_default_key in (None, key):
        return dispatcher
    return dispatcher._launch_config_specializations.get(key) or copy_of(dispatcher)


def _launch(dispatcher: CUDADispatcher, args: tuple[Any, ...]) -> Verdict:
    if dispatcher.specialized:
        return _unchecked(dispatcher)
    if len(args) < len(parameters := dispatcher._compiler.pysig.parameters):  # the C dispatcher would read past them
        if not dispatcher._can_compile:
            raise TypeError(f"it takes {len(parameters)} arguments")
        return _verdict(KernelRequest(dispatcher, _types(dispatcher, args)))
    predictor = _Predictor(dispatcher)
    try:
        chosen = predictor._cuda_call(*args)
    except _Unmatched as error:
        return Verdict("error", KernelRequest(dispatcher, _types(dispatcher, args)), error.args[0])
    if chosen is not None and dispatcher._can_compile:
        return Verdict("ready", KernelRequest(dispatcher, chosen))
    request = KernelRequest(dispatcher, _types(dispatcher, args))
    return Verdict("ready", request, chosen=chosen) if chosen is not None else _verdict(request)


def _unchecked(dispatcher: CUDADispatcher) -> Verdict:
    text = "it was given one explicit signature, and Numba launches that without checking the arguments"
    return Verdict("ready", KernelRequest(dispatcher, next(iter(dispatcher.overloads))), Reason(text, "eager"))


def _forall(dispatcher: CUDADispatcher, args: Types) -> Verdict:
    return _unchecked(dispatcher) if dispatcher.specialized else _verdict(ForAllRequest(dispatcher, args))


def _verdict(request: KernelRequest) -> Verdict:
    if request.existing() is not None:
        return Verdict("ready", request)
    return diagnostics.would_compile(request)


def _call(dispatcher: CUDADispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
    """A device function, as called from a kernel with values of these types."""
    named = {name: dispatcher.typeof_pyval(value) for name, value in kwargs.items()}
    request = DeviceRequest(dispatcher, dispatcher.fold_argument_types(_types(dispatcher, args), named)[1])
    if request.existing() is not None:
        return Verdict("ready", request)
    if dispatcher._can_compile:
        return Verdict("compile", request)
    chosen = dispatcher.typingctx.resolve_overload(dispatcher.py_func, dispatcher.nopython_signatures, request.args, {})
    if chosen is None:
        return Verdict("error", request, NO_MATCH)
    return Verdict("ready", request, chosen=chosen.args)


def _placeholder(value: Any) -> Any:
    """A host array with the type, shape and strides of a device array, and no data that may be read."""
    interface = value.__cuda_array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    contiguous = tuple(dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    strides = interface.get("strides") or contiguous
    return np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, strides, writeable=False)


def _on_device(value: Any) -> bool:
    return hasattr(value, "__cuda_array_interface__")


def _ufunc(ufunc: CUDAUFuncDispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
    """numba-cuda picks a loop by element types, flattens the operands, and launches its kernel through `forall`."""
    mechanism = UFuncMechanism(ufunc.functions, [_placeholder(arg) if _on_device(arg) else arg for arg in args])
    operands = mechanism.get_arguments()
    result, dispatcher = mechanism.get_function()
    if not operands[0].ndim:
        raise TypeError("a CUDA ufunc needs an operand with at least one dimension")
    if not operands[0].size:
        return Verdict("ready", reason=_EMPTY)
    for given, operand in zip(args, operands, strict=True):
        if operand.ndim == 1 and not _on_device(given) and operand.strides[0] and not operand.flags.c_contiguous:
            raise ValueError("a strided host array cannot be copied to the device")
    out = _placeholder(kwargs["out"]) if _on_device(kwargs.get("out")) else np.empty(1, result)
    return _forall(dispatcher, tuple(map(_flattened, (*operands, out))))


def _flattened(array: Any) -> Any:
    contiguous = array.ndim > 1 or (array.flags.c_contiguous and 0 not in array.strides)
    return types.Array(numpy_support.from_dtype(array.dtype), 1, "C" if contiguous else "A")


class _Steps(_CUDAGUFuncCallSteps):  # type: ignore[misc]
    def as_device_array(self, value: Any) -> Any:
        return _placeholder(value)


def _gufunc(gufunc: CUDAGeneralizedUFunc, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Verdict:
    steps = _Steps(gufunc.engine.nin, gufunc.engine.nout, args, kwargs)
    dispatcher = gufunc._schedule(steps.inputs, steps.outputs)[-1]
    return Verdict("ready", KernelRequest(dispatcher, next(iter(dispatcher.overloads))), EXPLICIT)
