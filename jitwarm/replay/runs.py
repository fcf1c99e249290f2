"""One call of extension code, in a compile or again for a load.

The extension may ask Numba for something that takes a compile, such as the type of a call or a routine's code. A run
notes each such question, and Numba's reply. A replay gets the noted replies, so it compiles nothing and installs
nothing. Whatever a reply depends on is in the compile's notes, like any other callee or dependency.
"""

from __future__ import annotations

import functools
import inspect
import traceback
import warnings
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import callconv, errors, funcdesc, pythonapi, types
from numba.core.base import BaseContext
from numba.core.codegen import CPUCodeLibrary
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.context import BaseContext as TypingContext
from numba.core.typing.templates import Signature

from jitwarm.core import faults
from jitwarm.core.compiling import taking_notes, thread
from jitwarm.core.digests import digest
from jitwarm.core.errors import JitwarmError
from jitwarm.core.graph import Node
from jitwarm.core.notes import Notes, Use
from jitwarm.core.patches import Original, Patches, swapped
from jitwarm.fingerprint import instances, live_reads
from jitwarm.fingerprint.keys import Reader
from jitwarm.linking import bindings, environments
from jitwarm.numba_api import hooks
from jitwarm.replay.transcript import Transcript

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef
    from numba.core.ir import Loc

    from jitwarm.core.protocols import CompileResult, KeywordTypes
    from jitwarm.fingerprint.values import CachedFunction

memos_of_replies: weakref.WeakSet[CachedFunction[object]] = weakref.WeakSet()
"""The functions with `functools.lru_cache` from within which Numba has been asked a question."""


class Diverged(JitwarmError):
    """A replay has gone another way than the compile did."""


class _NoLowering(JitwarmError, NotImplementedError):
    """Numba's reply for a function that it cannot lower."""


class Run:
    def __init__(self, replies: Sequence[tuple[str, object]] | None = None) -> None:
        """With `replies` it is a replay."""
        hooks.prepare_for_notes()
        self.notes = Notes()
        self.notes.extension_run = self
        self.is_replay, self.replies = replies is not None, list(replies or ())
        self.questions: list[tuple[object, ...]] = []
        self.pickled: list[object] = []
        self.skipped: list[Callable[[], object]] = []  # of a replay: the calls into Numba that noted replies replaced
        self.skipped_callees: list[Callable[[], object]] = []  # the skipped calls that compile or load a callee
        self.routines: dict[str, str] = {}  # by symbol, a name that is the same in every process
        self.transcript: Transcript | None = None
        self.result: Any = None
        self.error = ""
        # These are for a run in a compile.
        self.sources: Sequence[object] = ()  # the functions that a `Proof` must cover if there is no replay
        self.state: Any = None  # the `ReachableState` of the extension code before the run
        self.unreliable = ""  # why a replay could not check this run

    def call(self, function: Callable[[], object]) -> Any:
        """Call `function`. In a compile its errors propagate; in a replay they are only noted."""
        if self.transcript is not None:
            self.transcript.begin()
        try:
            with taking_notes(self.notes):
                if not self.is_replay:
                    return function()
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # the entry has them
                    return function()
        except Exception as error:
            self.error = type(error).__name__
            if not self.is_replay:
                raise
            faults.expected(error)

    def ask(
        self, question: Any, numba: Callable[[], Any], as_reply: Callable[[Any], object] = lambda found: found
    ) -> Any:
        self.questions.append(question)
        if not self.is_replay and self.state.memos:
            self._mark_running_memos()
        if self.is_replay:
            self.skipped.append(numba)
            if question[0] == "type" and isinstance(question[1], types.Dispatcher | Dispatcher):
                self.skipped_callees.append(numba)
            kind, reply = self.replies.pop(0) if self.replies else ("", None)
            if kind != question[0]:
                raise Diverged
            if isinstance(reply, type):
                raise (_NoLowering if reply is NotImplementedError else reply)("as in the compile")
            return reply
        try:
            with swapped(self.notes, "extension_run", None):
                found = numba()
        except Exception as error:
            self.replies.append((question[0], type(error)))
            raise
        self.replies.append((question[0], as_reply(found)))
        return found

    def _mark_running_memos(self) -> None:
        """Mark the `lru_cache` functions on the stack. They would cache a replay's reply, and hand it to a compile."""
        running = {frame.f_code for frame, _ in traceback.walk_stack(None)}
        for memo in self.state.memos:
            if getattr(memo.__wrapped__, "__code__", None) in running:
                memos_of_replies.add(memo)

    def emit(
        self, question: Any, builder: ir.IRBuilder, values: Sequence[object], numba: Callable[[], object]
    ) -> object:
        """Like `ask`, where Numba emits code. Code in a function that the extension defines cannot be replayed."""
        if (transcript := self.transcript) is None or builder.function is not transcript.function:
            self.unreliable = "it has Numba emit code in a function of its own"
            return self.ask(question, numba, lambda found: None)

        def result() -> object:
            found = self.ask(question, numba, transcript.form_of)
            return transcript.stand_in(found) if self.is_replay else found

        return transcript.add_call(list(values), result)

    def catch_up(self) -> None:
        """Do the work that this replay skipped, as a compile is about to use the replay's result."""
        if self.skipped:
            self.notes = Notes()
        with taking_notes(self.notes):
            while self.skipped:
                with faults.tolerate(errors.NumbaError, NotImplementedError):
                    self.skipped.pop(0)()

    def describe(self, reader: Reader, node: Node) -> None:
        """Put all that the code did into `node`. The functions and objects that it handed Numba join the graph."""
        questions = list(self.questions)
        code = ""
        if self.transcript is not None and not self.error:
            made = self.result
            values = (made.value, made.is_error, made.cleanup) if isinstance(made, pythonapi.NativeValue) else (made,)
            code = self.transcript.text(values, functools.partial(self._meaning, node, questions))
        node.answer, node.facts["replay"] = self, digest(self.error, code)
        reader.fact(node, "answer", None if self.transcript else _as_data(self.result), False)
        reader.fact(node, "questions to Numba", _as_data(questions), False)
        reader.fact(node, "pickled values", self.pickled, True)
        # A function's pickle may hold its globals.
        reader.fact(node, "pickled functions", [each for each in self.pickled if type(each) is FunctionType], False)
        for number, (owner, name) in enumerate(list(node.cached_properties) if self.pickled else ()):
            reader.fact(node, f"cached property {number}", instances.attributes(owner).get(name), True)

    def _meaning(self, node: Node, questions: list[tuple[object, ...]], symbol: str) -> str | None:
        """The stable text for a symbol. A callee's symbol is tracked by the callee, and an address by its object."""
        if reference := bindings.bound.by_name.get(symbol):
            node.opaque.append(subject := reference.subject)
            return subject if type(subject) is str else node.refer(subject, False, reference.kind)
        for use in self.notes.uses.values() if "_ZN" in symbol else ():
            result = use.kind(use.owner(), use.args).existing() if isinstance(use, Use) and use.owner() else None
            if (name := getattr(getattr(result, "fndesc", None), "mangled_name", None)) and symbol.endswith(name):
                questions.append((use.owner(), use.args))  # type: ignore[union-attr]
                return symbol.removesuffix(name) + "callee"
        return "environment" if symbol.startswith(environments.PREFIX) else self.routines.get(symbol)


def _as_data(value: Any) -> object:
    if isinstance(value, Signature):
        parameters = value.pysig.parameters.values() if value.pysig else ()
        return value.return_type, value.args, value.recvr, [(p.name, p.kind.value, p.default) for p in parameters]
    return tuple(map(_as_data, value)) if type(value) in (tuple, list) else value


def bare(signature: object) -> object:
    return signature.replace(pysig=None) if isinstance(signature, Signature) else signature


def _as_reply(signature: object) -> object:
    """A signature keeps its Python parameters only if their defaults can be compared and pickled."""
    if not isinstance(signature, Signature) or signature.pysig is None:
        return signature
    parameters = [each.replace(annotation=each.empty) for each in signature.pysig.parameters.values()]
    is_plain = all(live_reads.is_constant(each.default) for each in parameters)
    return signature.replace(pysig=inspect.Signature(parameters) if is_plain else None)


def current() -> Run | None:
    """The run whose extension code this thread is in. None while Numba answers a question from that code."""
    return thread.notes.extension_run if thread.notes else None


# The questions


def hook(patches: Patches) -> None:
    def in_a_run(owner: object, name: str, wrapper: Callable[..., object]) -> None:
        def choose(original: Original, *args: object, **kwargs: object) -> object:
            return wrapper(run, original, *args, **kwargs) if (run := current()) else original(*args, **kwargs)

        patches.wrap(owner, name, choose)

    for cls in (types.BaseFunction, types.BoundFunction, types.Dispatcher):
        in_a_run(cls, "get_call_type", _call_type)
    in_a_run(TypingContext, "resolve_function_type", _function_type)
    in_a_run(BaseContext, "get_function", _lowering)
    in_a_run(BaseContext, "compile_subroutine", _routine)
    in_a_run(pythonapi.PythonAPI, "emit_environment_sentry", _environment_check)
    in_a_run(callconv.CPUCallConv, "_get_try_state", _try_state)
    in_a_run(pythonapi.PythonAPI, "serialize_object", _pickle)
    in_a_run(pythonapi.PythonAPI, "serialize_uncached", _pickle)
    in_a_run(pythonapi.EnvironmentManager, "add_const", _constant)
    in_a_run(CPUCodeLibrary, "add_llvm_module", _module)
    in_a_run(CPUCodeLibrary, "add_linking_library", _library)
    plain_insert = patches.original(ir.IRBuilder, "_insert")

    def insert(builder: ir.IRBuilder, instruction: ir.Instruction) -> None:
        plain_insert(builder, instruction)
        if (run := current()) and run.transcript and builder.function is run.transcript.function:
            run.transcript.add(instruction)

    patches.set(ir.IRBuilder, "_insert", insert)


def _call_type(
    run: Run,
    original: Original,
    function: types.Callable,
    context: TypingContext,
    args: Sequence[object],
    kws: KeywordTypes,
) -> Signature | None:
    return run.ask(
        ("type", function, tuple(args), dict(kws)), lambda: original(function, context, args, kws), _as_reply
    )


def _function_type(
    run: Run, original: Original, context: TypingContext, func: object, args: Sequence[object], kws: KeywordTypes
) -> Signature | None:
    return run.ask(("type", func, tuple(args), dict(kws)), lambda: original(context, func, args, kws), _as_reply)


class _Lowering:
    """What `get_function` returns. In a replay it has no `code`."""

    def __init__(self, code: Any, run: Run, find: Callable[[], object]) -> None:
        self._code, self._run, self._find, self._number = code, run, find, len(run.questions)

    def __call__(self, builder: ir.IRBuilder, args: Sequence[object], loc: Loc | None = None) -> object:
        def lower() -> object:
            if self._code is None:  # a replay of an intrinsic's typing handed this object to the code generator
                self._run.catch_up()
                self._code = self._find()
            return self._code(builder, args, loc)

        return run.emit(("call", self._number), builder, args, lower) if (run := current()) else lower()

    def __getattr__(self, name: str) -> object:
        return () if name == "libs" and self._code is None else getattr(self._code, name)


def _lowering(
    run: Run, original: Original, context: BaseContext, fn: object, sig: Signature, **kwargs: object
) -> _Lowering:
    find = functools.partial(original, context, fn, sig, **kwargs)
    return _Lowering(run.ask(("lowering", fn, bare(sig)), find, lambda found: None), run, find)


def _routine(
    run: Run,
    original: Original,
    context: BaseContext,
    builder: ir.IRBuilder,
    impl: FunctionType,
    sig: Signature,
    *args: object,
    **kw: object,
) -> object:
    def name_of(result: CompileResult) -> str:
        return run.routines.setdefault(result.fndesc.mangled_name, f"routine{len(run.routines)}")

    question = "routine", impl, bare(sig), args, kw
    found = run.ask(question, lambda: original(context, builder, impl, sig, *args, **kw), name_of)
    if not run.is_replay:
        return found
    descriptor = funcdesc.ExternalFunctionDescriptor(run.routines.setdefault(found, found), sig.return_type, sig.args)
    return SimpleNamespace(fndesc=descriptor, signature=sig, library=rtsys.library)


def _environment_check(
    run: Run, original: Original, api: pythonapi.PythonAPI, pointer: ir.Value, *args: object, **kwargs: object
) -> None:
    """Count the check as Numba's own code, since its error message holds the name of the function."""
    run.emit(("check",), api.builder, [pointer], lambda: original(api, pointer, *args, **kwargs))


def _try_state(run: Run, original: Original, convention: callconv.CPUCallConv, builder: ir.IRBuilder) -> ir.Value:
    """A function has one variable for its `try` state, which Numba makes for the first code that may raise."""
    return run.emit(("try state",), builder, [], lambda: original(convention, builder))


def _pickle(run: Run, original: Original, api: pythonapi.PythonAPI, value: object) -> ir.Value:
    """Track the value and not its pickle, since equal values need not have equal pickles."""
    run.pickled.append(value)
    made = original(api, value)
    if run.transcript is not None:
        run.transcript.hide(made)
    return made


def _constant(run: Run, original: Original, manager: pythonapi.EnvironmentManager, value: object) -> int:
    number: int = run.ask(("constant", value), lambda: original(manager, value))
    manager.env.consts.extend([None] * (number + 1 - len(manager.env.consts)))  # in a replay, so that the index exists
    return number


def _module(run: Run, original: Original, library: CPUCodeLibrary, module: ModuleRef) -> object:
    if run.transcript is not None and library is cpu_target.target_context.active_code_library:
        run.questions.append(("module", digest(str(module))))
    return original(library, module)


def _library(run: Run, original: Original, library: CPUCodeLibrary, other: CPUCodeLibrary) -> None:
    """Note a library that the extension has built. Those of callees and routines are tracked by their symbols."""
    original(library, other)
    if not hasattr(other, "jitwarm_provenance") and not hasattr(other, "jitwarm_notes") and other is not rtsys.library:
        run.questions.append(("library", digest(other.get_llvm_str())))
