"""The hooks that note what extension code answers, and that put a watch on the rest of it while Numba runs it."""

from __future__ import annotations

import functools
from typing import Any

from numba.core import compiler_machinery, pythonapi
from numba.core.base import OverloadSelector
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates

from jitwarm.core import origins
from jitwarm.core.compiling import taking_notes, thread
from jitwarm.core.graph import Node
from jitwarm.core.notes import Finding
from jitwarm.core.patches import Original, Patches
from jitwarm.core.request import Types
from jitwarm.fingerprint import answers, extensions, findings, watching
from jitwarm.fingerprint.answers import Answer, OverloadCall
from jitwarm.fingerprint.keys import Reader


def hook(patches: Patches) -> None:
    patches.wrap(templates._OverloadFunctionTemplate, "_get_impl", _overload)
    patches.wrap(templates.AbstractTemplate, "apply", _template)
    patches.wrap(templates.CallableTemplate, "apply", _template)
    patches.wrap(templates.AttributeTemplate, "resolve", _template)
    patches.wrap(OverloadSelector, "find", _found)
    patches.wrap(pythonapi._Registry, "lookup", _found)
    patches.wrap(compiler_machinery.PassManager, "_runPass", _pass)


def _overload(original: Original, template: Any, args: Types, keywords: dict[str, Any]) -> Any:
    if (notes := thread.notes) is None or template.context is not cpu_target.typing_context:
        return original(template, args, keywords)
    if (registration := extensions.index.of_template(type(template))) is None:
        return original(template, args, keywords)
    call = OverloadCall(registration, tuple(args), tuple(keywords.items()), ConfigStack.top_or_none())
    heard: list[Answer] = []
    typing_function = template._overload_func

    @functools.wraps(typing_function)
    def listening(*args: Any, **kwargs: Any) -> Any:
        """A lookup that missed may have asked already. To ask again could give another answer."""
        earlier = thread.open[0].answers.pop(call, None)
        try:
            with taking_notes(None):  # as at a load, where only the answer counts
                heard.append(earlier if earlier and not earlier.error else Answer(typing_function(*args, **kwargs)))
        except BaseException as error:
            heard.append(Answer(error=type(error).__name__))
            raise
        return heard[0].value

    dispatcher = None
    try:
        template._overload_func = listening
        with watching.paused():
            dispatcher, _ = found = original(template, args, keywords)
        return found
    finally:
        vars(template).pop("_overload_func", None)
        kept = answers.remembered(call)
        if answer := kept or (heard and answers.jitted(call, heard[0]._replace(dispatcher=dispatcher))):
            node, reader = Node(None, False), Reader()
            findings.describe_answer(reader, node, call, answer)
            finding = Finding("answer", (call, answer.value is not None, kept is not None))
            notes.findings.setdefault(finding, reader.sealed(node))


def _template(original: Original, template: Any, *args: Any, **kwargs: Any) -> Any:
    if thread.notes is not None and extensions.runs_foreign_code(type(template)):
        return watching.watch(original, template, *args, **kwargs)
    return original(template, *args, **kwargs)


def _found(original: Original, *args: Any, **kwargs: Any) -> Any:
    """Numba has looked up a lowering, or a function that boxes or unboxes."""
    function = original(*args, **kwargs)
    if thread.notes is None or not extensions.is_foreign_code(function):
        return function

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return watching.watch(function, *args, **kwargs)

    return watched


def _pass(original: Original, manager: Any, index: int, compiler_pass: object, state: Any) -> Any:
    if origins.is_toolchain(type(compiler_pass)):
        return original(manager, index, compiler_pass, state)
    return watching.watch(original, manager, index, compiler_pass, state)
