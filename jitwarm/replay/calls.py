"""The calls of extension code that an entry depends on, and how a load repeats each call."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from llvmlite import ir
from numba.core import cpu_options, errors, pythonapi
from numba.core.base import OverloadSelector
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from jitwarm.core import faults
from jitwarm.core.compiling import taking_notes
from jitwarm.core.graph import Node
from jitwarm.core.notes import Dependency
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions, memos
from jitwarm.fingerprint.extensions import Registration
from jitwarm.fingerprint.keys import Reader
from jitwarm.linking import environments
from jitwarm.replay import arguments
from jitwarm.replay.runs import Run
from jitwarm.replay.transcript import Transcript

if TYPE_CHECKING:
    from numba.core.compiler import Flags
    from numba.core.dispatcher import Dispatcher
    from numba.core.typing.templates import Signature

    from jitwarm.core.request import Types

BOXING = "_boxers", "_unboxers", "_reflectors"
SWITCHES = "enable_debuginfo", "_boundscheck", "enable_nrt"


class _Known(Part):
    def __init__(self) -> None:
        # Numba types an intrinsic once for each set of types, so the first result counts for the whole process.
        self.intrinsics: dict[tuple[object, ...], tuple[TemplateCall, Node]] = {}


known = process.add(_Known())


@dataclass(frozen=True)
class Replayed(Dependency):
    label: str
    flags: Flags | None  # of the compile
    arguments: object  # as `arguments.noted` returns them
    origin: Any  # how another process finds the code
    replies: tuple[tuple[str, object], ...] = field(default=(), kw_only=True)
    visible_state: str = field(default="", compare=False, kw_only=True)  # a digest of the values that the code names

    def read(self, reader: Reader, node: Node) -> None:
        if self not in reader.answers:
            reader.answers[self] = self.replay(reader)
        vars(node).update(vars(reader.answers[self]))

    def replay(self, reader: Reader) -> Node:
        with global_compiler_lock, ConfigStack().enter(self.flags), taking_notes(None):
            cpu_target.target_context.refresh()
            self.again(reader, run := Run(self.replies))
            typing = reader.reading(self.origin).answer if isinstance(self.origin, TemplateCall) else None
            skipped = [*(typing.skipped_callees if typing else ()), *run.skipped_callees]
            if run.error and skipped:  # the code may have looked for a callee's result, as in `overloads`
                for make_ready in skipped:
                    with faults.tolerate(errors.NumbaError):
                        make_ready()
                self.again(reader, run := Run(self.replies))
        extensions.index.update()  # the code may have registered more extensions
        return described(reader, self, run)

    def again(self, reader: Reader, run: Run) -> None:
        raise NotImplementedError

    def differs(self, reader: Reader, digest: str) -> None:
        reader.answers.setdefault((Replayed, self.label, self.visible_state), set()).add(digest)


@dataclass(frozen=True)
class TemplateCall(Replayed):
    """The typing of a call or an attribute.

    Its `origin` is a registration, a template, a jitted callable, or the call whose answer was this bound method.
    """

    method: str

    @property
    def slot(self) -> tuple[object, ...]:
        return self.origin, self.method, self.arguments

    def read(self, reader: Reader, node: Node) -> None:
        if self.slot in known.intrinsics:
            vars(node).update(vars(known.intrinsics[self.slot][1]))
        elif self.method != "_definition_func" or not self._is_typed_already():
            super().read(reader, node)

    def _is_typed_already(self) -> bool:
        """Whether Numba typed this intrinsic before the store was on. What the typing read is then unknown."""
        return (cpu_target.typing_context, *arguments.given(self.arguments, None)) in self.origin.template._impl_cache

    def again(self, reader: Reader, run: Run) -> None:
        context, origin = cpu_target.typing_context, self.origin
        if isinstance(origin, TemplateCall):
            origin = getattr(reader.reading(origin).answer.result, "template", None)
        elif isinstance(origin, Registration):
            origin = origin.template or origin.attribute_template
        elif self.method == "apply" and not isinstance(origin, type):
            origin = context.resolve_value_type(origin).templates[0]
        args, keywords = arguments.given(self.arguments, None)
        calls = {
            "_definition_func": lambda: origin._definition_func(context, *args, **dict(keywords)),
            "resolve": lambda: origin(context).resolve(*args),
            "apply": lambda: origin(context).apply(args, dict(keywords)),
            "get_call_template": lambda: _signature_of(origin, args, dict(keywords)),
        }
        with memos.emptied_afterwards(reader, extensions.foreign_code_of(origin) if isinstance(origin, type) else ()):
            run.result = run.call(calls[self.method])

    def loaded(self, node: Node) -> None:
        if self.method == "_definition_func" and node.answer.result is not None:
            node.answer.sources = [self.origin.template._definition_func]
            known.intrinsics.setdefault(self.slot, (self, node))


class Site(NamedTuple):
    """What a scratch function must have in common with the real one."""

    function_type: ir.FunctionType | None
    in_try_block: bool
    switches: tuple[bool, ...]
    fastmath: tuple[str, ...]
    error_model: type


@dataclass(frozen=True)
class Emission(Replayed):
    """A call of code that emits IR.

    `origin` is the typing call of the code's intrinsic. Or else it is the name of one of Numba's tables, the key in
    that table and the types to look up.
    """

    site: Site
    cleans_up: bool = False  # also emit the clean-up code that an unboxer returns

    def again(self, reader: Reader, run: Run) -> None:
        parts = _scratch(self.site)
        run.transcript = Transcript(parts.builder)
        given = arguments.given(self.arguments, run.transcript, parts)
        generator = reader.reading(self.origin).answer.result if isinstance(self.origin, TemplateCall) else None

        def emit() -> object:
            function = generator[1] if generator else _look_up(*self.origin)
            with memos.emptied_afterwards(reader, [function]):
                return function(*given)

        with parts.context.push_code_library(parts.context.codegen().create_library("replay")):
            run.result = run.call(emit)
            if self.cleans_up and not run.error:
                parts.builder.position_at_end(parts.builder.append_basic_block())
                run.call(lambda: run.result.cleanup())


def _look_up(table: str, key: object, *found_by: object) -> Any:
    if table in BOXING:
        return getattr(pythonapi, table).lookup(*found_by)
    selector = getattr(cpu_target.target_context, table)
    return (selector if isinstance(selector, OverloadSelector) else selector[key]).find(*found_by)


def _scratch(site: Site) -> SimpleNamespace:
    """A throwaway context and builder to emit into, set up as at the real call site."""
    plain = cpu_target.target_context
    context = plain.subtarget(
        **dict(zip(SWITCHES, site.switches, strict=True)),
        fastmath=cpu_options.FastMathOptions(set(site.fastmath)),
        error_model=site.error_model(plain.call_conv),
        environment=Environment({}),
        fndesc=SimpleNamespace(env_name=environments.PREFIX),
    )
    if site.function_type is None:
        return SimpleNamespace(context=context, builder=None)
    function = ir.Function(context.create_module("replay"), site.function_type, "replay")
    builder = ir.IRBuilder(function.append_basic_block("entry"))
    builder.branch(body := function.append_basic_block("body"))
    builder.position_at_end(body)
    if site.in_try_block:
        builder._in_try_block = {"target": function.append_basic_block("except")}
    return SimpleNamespace(context=context, builder=builder)


def described(reader: Reader, call: Replayed, run: Run) -> Node:
    node, result = Node(None, False), run.result
    node.label = call.label
    if isinstance(call, TemplateCall) and call.method == "_definition_func" and result:
        run.result = result[0]  # the code generator is tracked by the IR that it emits
    run.describe(reader, node)
    run.result = result
    return reader.sealed(node)


def _signature_of(dispatcher: Dispatcher, args: Types, kws: dict[str, object]) -> Signature | None:
    template, parameters, args, kws = dispatcher.get_call_template(args, kws)
    signature = template(cpu_target.typing_context).apply(args, kws)
    return signature and signature.replace(pysig=parameters)
