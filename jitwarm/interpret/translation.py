"""Turn one signature of a jitted function into a Python function that computes what its machine code would.

Python's own function would not do: its integers do not wrap, its variables have no types, and `math` raises.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

from numba.core import compiler, ir, types
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import fold_arguments
from numba.np.ufunc.dufunc import DUFunc

from jitwarm.cache.plan import look_up
from jitwarm.core import faults, origins
from jitwarm.core.errors import JitwarmError
from jitwarm.core.patches import swapped
from jitwarm.core.request import Flags, Request
from jitwarm.fingerprint import extensions
from jitwarm.interpret.inference import Inference
from jitwarm.interpret.operations import Operation, numbas_typing
from jitwarm.interpret.values import SCALARS, Obstacle, Run, converter
from jitwarm.numba_api import flags
from jitwarm.targets.cpu.jit_request import JitRequest
from jitwarm.targets.cpu.ufunc import LoopRequest

if TYPE_CHECKING:
    from jitwarm.core.request import Types

_OPTIONS_THAT_WAIT = "forceobj", "locals"


class Translation:
    """`call` runs a request as Python, and `callees` lists the callees that run as Python too. Raises `Obstacle`."""

    def __init__(self, request: Request) -> None:
        self.callees: list[Request] = []
        self._done: dict[tuple[object, ...], Operation] = {}
        self._callers: list[FunctionType] = []
        extensions.index.update()
        try:
            self.call = self._request(request)
        except JitwarmError:
            raise
        except Exception as error:  # the worker's compile will say what is wrong, if anything is
            faults.expected(error)
            raise Obstacle("its types cannot be inferred without the compiler") from None

    def _request(self, request: Request) -> Operation:
        if request.kind == "jit" and request.owner._compiler.pipeline_class is not compiler.Compiler:
            raise Obstacle(f"{request.label} has a compiler pipeline of its own")
        own_flags = dict(request.flags) | ({} if request.kind == "jit" else {"error_model": "numpy"})
        return self._function(request.function, request.args, request.options(), tuple(own_flags.items()))

    def _function(
        self, function: FunctionType, args: Sequence[types.Type], options: Mapping[str, object], own_flags: Flags
    ) -> Operation:
        label, key = origins.label(function), (function, *args, own_flags)
        if origins.is_toolchain(function):
            raise Obstacle(f"{label} is a part of Numba")
        if option := next(filter(options.get, _OPTIONS_THAT_WAIT), None):
            raise Obstacle(f"{label} has the option {option}")
        if function in self._callers:
            raise Obstacle(f"{label} is recursive")
        if self._callers and options.get("inline", "never") != "never":  # its types then depend on its caller's code
            raise Obstacle(f"{label} has the option inline")
        if key not in self._done:
            # With `parallel`, only the loops that Numba runs on its threads take NumPy's error model.
            raises = dict(own_flags)["error_model"] == "python" and (None if options.get("parallel") else True)
            with swapped(self, "_callers", [*self._callers, function]):
                inference = Inference(function, args, partial(self._callee, own_flags), raises=raises)
                self._done[key] = Operation(inference.result, _Writer(inference, args).function(label))
        return self._done[key]

    def _callee(
        self, caller: Flags, callee: Any, args: Sequence[types.Type], keywords: dict[str, types.Type]
    ) -> Operation | None:
        if type(callee) is CPUDispatcher:
            folded = callee.fold_argument_types(args, keywords)[1]
            return _folding(callee.py_func, self._jitted(caller, callee, tuple(folded)))
        if type(callee) is DUFunc and not callee.types and not keywords and all(isinstance(a, SCALARS) for a in args):
            return self._listed(LoopRequest(callee, tuple(map(types.unliteral, args))))
        attached = extensions.index.attached(callee) if isinstance(callee, FunctionType) else []
        if len(attached) != 1 or not attached[0].jitable or origins.is_toolchain(callee):
            return None
        template: Any = attached[0].template
        options = template._jit_options | {"inline": template._inline.value}
        with flags.inheriting(caller):
            own_flags = flags.effective(cpu_target, options)
        handlers = lambda _, __, each: types.unliteral(each), lambda _, __, each: types.Omitted(each), _star_types
        folded = fold_arguments(inspect.signature(callee), args, keywords, *handlers)
        return _folding(callee, self._function(callee, folded, options, own_flags))

    def _jitted(self, caller: Flags, dispatcher: CPUDispatcher, args: Types) -> Operation:
        """The call of a jitted callee: its machine code if that is in memory or stored, or else a translation."""
        if not dispatcher._can_compile:
            args = numbas_typing().resolve_overload(dispatcher, dispatcher.nopython_signatures, args, {}).args
        with flags.inheriting(caller):
            request = JitRequest(dispatcher, args)
        # Load the callee only if a call from Python gives it the flags, such as `fastmath`, that it would inherit.
        if request.existing() is None and request.flags == request.current_flags() and look_up(request).step:
            request.run()
        if (result := request.existing()) is None or request.options().get("inline", "never") != "never":
            return self._listed(request)
        if request.options().get("no_cpython_wrapper"):
            raise Obstacle(f"{request.label} cannot be called from Python")
        casts = [(lambda each: each) if isinstance(each, types.Omitted) else converter(each) for each in args]
        return Operation(result.signature.return_type, lambda *values: result.entry_point(*map(_apply, casts, values)))

    def _listed(self, request: Request) -> Operation:
        if all(each.slot != request.slot for each in self.callees):
            self.callees.append(request)
        return self._request(request)


def _star_types(position: int, parameter: object, items: Sequence[types.Type]) -> types.StarArgTuple:
    return types.StarArgTuple(items)


def _unpack(iterable: Iterable[object], count: int) -> tuple[object, ...]:
    if len(items := tuple(iterable)) != count:
        raise ValueError
    return items


def _apply(function: Run, value: object) -> object:
    return function(value)


def _folding(function: FunctionType, call: Operation) -> Operation:
    """`call` takes one argument for each parameter, with `*args` as a tuple. The result takes them as Python does."""
    signature = inspect.signature(function)
    count = None if function.__code__.co_flags & inspect.CO_VARARGS else len(signature.parameters)
    handlers = [lambda position, parameter, value: value] * 3

    def run(*args: object, **keywords: object) -> object:
        return call.run(*(args if len(args) == count else fold_arguments(signature, args, keywords, *handlers)))

    return Operation(call.result, run)


class _Writer:
    """Writes Python for typed IR: a loop over the blocks, in which each value is cast to the type of its variable."""

    def __init__(self, inference: Inference, args: Sequence[types.Type]) -> None:
        self._inference, self._args, self._blocks = inference, args, inference.code.blocks
        self._variables = {name: f"v{number}" for number, name in enumerate(inference.typemap)}
        self._constants: dict[str, Any] = {}

    def function(self, label: str) -> Run:
        lines = ["def run(*args):", f" block = {min(self._blocks)}", " while True:"]
        for number, block in sorted(self._blocks.items()):
            lines.append(f"  if block == {number}:")
            lines += (f"   {line}" for statement in block.body for line in self._statement(statement, number))
        exec(compile("\n".join(lines), f"<{label} as Python>", "exec"), self._constants)
        return self._constants["run"]  # type: ignore[no-any-return]

    def _type(self, variable: ir.Var) -> types.Type:
        return self._inference.typemap[variable.name]

    def _constant(self, value: object) -> str:
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def _cast(self, text: str, numba_type: types.Type) -> str:
        convert = self._constant(converter(numba_type))
        if isinstance(numba_type, SCALARS):  # most values already have the type, and a call would double the time
            kind = self._constant(type(converter(numba_type)(0)))
            return f"(last if type(last := ({text})) is {kind} else {convert}(last))"
        return f"{convert}({text})"

    def _read(self, variable: ir.Var, wanted: types.Type | None = None) -> str:
        name = self._variables[variable.name]
        return name if wanted in (None, types.unliteral(self._type(variable))) else self._cast(name, wanted)

    def _statement(self, statement: ir.Stmt, block: int) -> Iterator[str]:
        match statement:
            case ir.Assign(value=ir.Expr(op="phi")) | ir.Del():
                pass
            case ir.Assign(target=target, value=value):
                yield f"{self._read(target)} = {self._value(value, self._type(target))}"
            case ir.SetItem(target=target, index=index, value=value):
                yield self._call(operator.setitem, [target, index, value], types.none)
            case ir.Jump(target=target):
                yield self._jump(block, target)
            case ir.Branch(cond=condition, truebr=if_true, falsebr=if_false):
                yield f"if {self._read(condition, types.boolean)}: {self._jump(block, if_true)}"
                yield f"else: {self._jump(block, if_false)}"
            case ir.Return(value=value):
                yield f"return {self._read(value, self._inference.result)}"
            case ir.Raise(exception=exception) if exception is not None:
                yield f"raise {self._read(exception)}"
            case _:
                raise Obstacle(f"its code has a {type(statement).__name__}")

    def _jump(self, source: int, target: int) -> str:
        """A variable that gets no value on this path holds zero."""
        names, values = ["block"], [str(target)]
        for statement in self._blocks[target].find_insts(ir.Assign):
            if isinstance(phi := statement.value, ir.Expr) and phi.op == "phi":
                value, wanted = phi.incoming_values[phi.incoming_blocks.index(source)], self._type(statement.target)
                zero = self._cast("0", wanted) if isinstance(wanted, SCALARS) else "None"
                names.append(self._read(statement.target))
                values.append(zero if value is ir.UNDEFINED else self._read(value, wanted))
        return f"{', '.join(names)} = {', '.join(values)}"

    def _value(self, value: ir.AbstractRHS, wanted: types.Type) -> str:
        match value:
            case ir.Arg(index=position) if not isinstance(self._args[position], types.Omitted):
                return self._cast(self._cast(f"args[{position}]", self._args[position]), wanted)
            case ir.Arg(index=position):
                return self._constant(converter(wanted)(self._args[position].value))
            case ir.Const() | ir.Global() | ir.FreeVar():
                return self._constant(converter(wanted)(value.value))
            case ir.Var():
                return self._read(value, wanted)
            case ir.Expr(op="cast"):
                return self._read(value.value, wanted)
            case ir.Expr(op="call") if not value.vararg and not value.varkwarg:
                function = self._type(value.func)
                this = [f"{self._read(value.func)}.__self__"] if getattr(function, "this", ()) else []
                return self._call(function, value.args, wanted, dict(value.kws), this)
            case ir.Expr(op="binop" | "inplace_binop"):
                return self._call(value.fn, [value.lhs, value.rhs], wanted)
            case ir.Expr(op="unary"):
                return self._call(value.fn, [value.value], wanted)
            case ir.Expr(op="getitem"):
                return self._call(operator.getitem, [value.value, value.index], wanted)
            case ir.Expr(op="getattr") if isinstance(module := self._type(value.value), types.Module):
                return self._constant(converter(wanted)(getattr(module.pymod, value.attr)))
            case ir.Expr(op="build_tuple"):
                return self._cast(f"({''.join(f'{self._read(each)}, ' for each in value.items)})", wanted)
            case ir.Expr(op="iternext"):  # gives None at the end, in place of Numba's pair of an item and a flag
                return f"next({self._read(value.value)}, None)"
            case ir.Expr(op="exhaust_iter"):
                return self._cast(f"{self._constant(_unpack)}({self._read(value.value)}, {value.count})", wanted)
            case ir.Expr(op=kind) if kind in _STEPS:
                return self._cast(_STEPS[kind].format(self._read(value.value), value), wanted)
        raise Obstacle(f"its code has a {value.op if isinstance(value, ir.Expr) else type(value).__name__}")

    def _call(
        self,
        function: object,
        args: Sequence[ir.Var],
        wanted: types.Type,
        keywords: dict[str, ir.Var] | tuple[()] = (),
        this: Sequence[str] = (),
    ) -> str:
        keyword_types = {name: self._type(each) for name, each in dict(keywords).items()}
        result, run, casts = self._inference.operation(function, list(map(self._type, args)), keyword_types)
        texts = [*this, *map(self._read, args, casts or [None] * len(args))]
        texts += (f"{name}={self._read(each)}" for name, each in dict(keywords).items())
        text = self._cast(f"{self._constant(run)}({', '.join(texts)})", result)
        return text if result == wanted else self._cast(text, wanted)


_STEPS = {
    "getattr": "{0}.{1.attr}",
    "getiter": "iter({0})",
    "pair_first": "{0}",
    "pair_second": "{0} is not None",
    "static_getitem": "{0}[{1.index}]",
}
