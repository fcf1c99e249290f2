"""The hooks that note each call which a compile makes to extension code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import pythonapi, types
from numba.core.base import OverloadSelector
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates

from jitwarm.core import faults, origins
from jitwarm.core.compiling import thread
from jitwarm.core.errors import Unstorable
from jitwarm.core.graph import Node
from jitwarm.core.patches import Original, Patches
from jitwarm.core.state import Part, process
from jitwarm.fingerprint import extensions
from jitwarm.fingerprint.dependencies import TypeClass, note
from jitwarm.fingerprint.keys import Reader
from jitwarm.numba_api import flags
from jitwarm.replay import arguments, runs
from jitwarm.replay.calls import BOXING, SWITCHES, Emission, Replayed, Site, TemplateCall, described, known
from jitwarm.replay.runs import Run
from jitwarm.replay.transcript import Transcript

if TYPE_CHECKING:
    from llvmlite import ir
    from numba.core.base import BaseContext
    from numba.core.typing.context import BaseContext as TypingContext

    from jitwarm.core.protocols import KeywordTypes
    from jitwarm.core.request import Types

_SELECTORS = "_casts", "_get_constants", "_defns", "_getattrs", "_setattrs"
_MOST_MISMATCHES = 8


class Maker(NamedTuple):
    """The typing whose answer was a code generator or a bound method."""

    call: TemplateCall
    run: Run


class _FoundSoFar(Part):
    def __init__(self) -> None:
        self.makers: dict[tuple[int, object], Maker] = {}  # by the id of a code generator, and its types
        self.selectors: dict[int, tuple[object, ...]] = {}  # by id: the selector's table, by name, and its key there


_found_so_far = process.add(_FoundSoFar())


def hook(patches: Patches) -> None:
    patches.wrap(templates._IntrinsicTemplate, "generic", _intrinsic)
    patches.wrap(templates.AbstractTemplate, "apply", _template)
    patches.wrap(templates.CallableTemplate, "apply", _template)
    patches.wrap(templates.AttributeTemplate, "resolve", _attribute)
    patches.wrap(types.Dispatcher, "get_call_type", _callee)
    patches.wrap(OverloadSelector, "find", _found)
    patches.wrap(pythonapi._Registry, "lookup", _found)
    runs.hook(patches)


def _begin(code: Sequence[object], maker: Maker | None) -> Run:
    from jitwarm.replay.reachable_state import ReachableState

    run, states = Run(), thread.open[0].states
    run.sources, run.unreliable = (maker.run.sources, maker.run.unreliable) if maker else (code, "")
    if (key := tuple(map(id, code))) not in states or "change" in vars(states[key]):
        states[key] = ReachableState(code)
    run.state = states[key]
    return run


def _end(call: Any, run: Run) -> tuple[Any, Node]:
    """Add the finished run to the compile's notes."""
    call, node = replace(call, replies=tuple(run.replies), visible_state=run.state.digest), Node(None, False)
    notes, reader, node.answer = thread.notes, Reader(), run
    assert notes is not None
    try:
        node = described(reader, call, run)
    except Exception as error:
        run.notes.unstorable = str(error) if type(error) is Unstorable else faults.contain(error, call.label)
    if any(each and each.digest != node.digest for each in (reader.answers.get(call), notes.dependencies.get(call))):
        run.unreliable = notes.dependencies.get(call, node).answer.unreliable = "it gives other code at each call"
    elif len(reader.answers.get((Replayed, call.label, call.visible_state), ())) >= _MOST_MISMATCHES:
        run.unreliable = f"it has given other code in each of {_MOST_MISMATCHES} processes"
    elif not runs.memos_of_replies.isdisjoint(run.state.memos):
        run.unreliable = "it keeps what Numba has compiled for it in a cache of its own"
    _note(call, node)
    return call, node


def _note(call: Replayed, node: Node) -> None:
    notes = thread.notes
    assert notes is not None
    for cls in arguments.classes_in(call.arguments):
        note(TypeClass(cls))
    notes.absorb(node.answer.notes)
    notes.dependencies.setdefault(call, node)


def _is_noted(context: TypingContext) -> bool:
    """Whether to note a call. Code that an extension calls directly counts as a part of that extension's run."""
    return bool(thread.notes and thread.open) and context is cpu_target.typing_context and not runs.current()


def _label(code: Sequence[object]) -> str:
    return origins.label(extensions.unwrapped(code[0]))


def _typed(
    origin: object,
    method: str,
    code: Sequence[object],
    args: Sequence[object],
    kws: KeywordTypes,
    typing: Callable[[], object],
) -> Maker:
    maker = origin if isinstance(origin, Maker) else None
    noted = arguments.noted((tuple(args), tuple(dict(kws).items())), None)
    call = TemplateCall(_label(code), ConfigStack.top_or_none(), noted, maker.call if maker else origin, method)
    run = _begin(code, maker)
    try:
        run.result = run.call(typing)
    finally:
        call, node = _end(call, run)
    call.loaded(node)
    return Maker(call, run)


def _intrinsic(
    original: Original, template: templates._IntrinsicTemplate, args: Types, kws: Mapping[str, object]
) -> templates.Signature | None:
    if not (code := extensions.foreign_code_of(type(template))) or not _is_noted(template.context):
        return original(template, args, kws)
    origin, definition = extensions.index.of_template(type(template)), template._definition_func
    slot, maker = (origin, "_definition_func", arguments.noted((tuple(args), tuple(kws.items())), None)), None
    if slot in known.intrinsics:
        call, node = known.intrinsics[slot]
        node.answer.catch_up()
        _note(call, node)
        maker = Maker(call, node.answer)
    elif (template.context, args, tuple(kws.items())) in template._impl_cache:
        maker = _typed(origin, slot[1], code, args, kws, lambda: None)
        maker.run.unreliable = "it was typed before the store was turned on"

    @functools.wraps(definition)
    def define(*given: object, **keywords: object) -> object:
        nonlocal maker
        maker = maker or _typed(origin, slot[1], code, args, kws, lambda: definition(*given, **keywords))
        return maker.run.result

    try:
        template._definition_func = define
        signature = original(template, args, kws)
    finally:
        del template._definition_func
    if signature is not None and maker is not None:
        _found_so_far.makers[id(template.get_impl_key(signature)), signature.args] = maker
    return signature


def _template(
    original: Original,
    template: templates.AbstractTemplate | templates.CallableTemplate,
    args: Sequence[object],
    kws: KeywordTypes,
) -> templates.Signature | None:
    cls = type(template)
    is_intrinsic = isinstance(template, templates._IntrinsicTemplate)
    if is_intrinsic or not _is_noted(template.context) or not (code := extensions.foreign_code_of(cls)):
        return original(template, args, kws)
    owner = getattr(cls.generic, "__self__", None)  # a ufunc types its own calls
    origin = vars(cls).get("jitwarm_maker") or extensions.index.of_template(cls) or owner or cls
    return _typed(origin, "apply", code, args, kws, lambda: original(template, args, kws)).run.result


def _attribute(original: Original, template: templates.AttributeTemplate, *args: object) -> types.Type | None:
    if not _is_noted(template.context) or not (code := extensions.foreign_code_of(type(template))):
        return original(template, *args)
    origin = extensions.index.of_template(type(template)) or type(template)
    maker = _typed(origin, "resolve", code, args, (), lambda: original(template, *args))
    if isinstance(maker.run.result, types.BoundFunction):
        maker.run.result.template.jitwarm_maker = maker
    return maker.run.result


def _callee(
    original: Original,
    function_type: types.Dispatcher,
    context: TypingContext,
    args: Sequence[object],
    kws: KeywordTypes,
) -> templates.Signature | None:
    """A subclass of Numba's dispatcher may choose its signatures when a call of it is first typed."""
    if not _is_noted(context) or not (code := extensions.own_typing_of(function_type.dispatcher)):
        return original(function_type, context, args, kws)
    typing = functools.partial(original, function_type, context, args, kws)
    return _typed(function_type.dispatcher, "get_call_template", code, args, kws, typing).run.result


def _found(original: Original, table: OverloadSelector | pythonapi._Registry, *found_by: object) -> object:
    """Numba has looked up a lowering, or a function that boxes or unboxes."""
    function = original(table, *found_by)
    if thread.notes is None:
        return function
    maker = _found_so_far.makers.get((id(function), found_by[0]))
    if not maker and not extensions.is_foreign_code(function):
        return function

    @functools.wraps(function)
    def noting(*args: Any, **keywords: object) -> object:
        emit = functools.partial(function, *args, **keywords)
        boxing = isinstance(table, pythonapi._Registry)
        context, builder = args[-1][:2] if boxing else args[:2]
        if not _is_noted(context.typing_context):
            return emit()
        try:
            run, transcript = _begin([function], maker), Transcript(builder)
            origin = maker.call if maker else (*_name_of(table), found_by[0])
            label = maker.call.label if maker else _label([function])
            call = Emission(
                label, ConfigStack.top_or_none(), arguments.noted(args, transcript), origin, _site(context, builder)
            )
        except Exception as error:
            thread.notes.unstorable = faults.contain(error, origins.label(function))  # type: ignore[union-attr]
            return emit()
        return _emitted(call, run, transcript, emit)

    return noting


def _emitted(
    call: Emission,
    run: Run,
    transcript: Transcript,
    emit: Callable[[], object],
    unboxed: pythonapi.NativeValue | None = None,
) -> object:
    try:
        run.transcript = transcript
        made = run.call(emit)
        run.result = unboxed or made
    finally:
        _end(call, run)
        run.transcript = run.result = None  # they hold the whole function's IR
    if unboxed is None and isinstance(made, pythonapi.NativeValue) and (clean_up := made.cleanup):

        def noting() -> None:
            made.cleanup = clean_up  # Numba emits the clean-up again for each way out of the call
            _emitted(replace(call, cleans_up=True), run, transcript, clean_up, made)

        made.cleanup = noting
    return made


def _name_of(table: OverloadSelector | pythonapi._Registry) -> tuple[object, ...]:
    if id(table) not in _found_so_far.selectors:
        for name in BOXING + _SELECTORS:
            found = getattr(pythonapi if name in BOXING else cpu_target.target_context, name)
            for key, each in found.items() if isinstance(found, dict) else [(None, found)]:
                if each is table:
                    _found_so_far.selectors[id(table)] = name, key, table
    return _found_so_far.selectors[id(table)][:2]


def _site(context: BaseContext, builder: ir.IRBuilder | None) -> Site:
    return Site(
        builder and builder.function.ftype,
        hasattr(builder, "_in_try_block"),
        tuple(getattr(context, name) for name in SWITCHES),
        flags.fastmath_of(context),
        type(context.error_model),
    )
