"""The IR that one call of extension code emits, as text that is the same wherever that call is made.

Values and blocks are numbered in the order of first use, and a global is known by its contents. So a call in a real
function and its replay in a scratch function give equal texts.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

_NAME = re.compile(r', !dbg !\d+|[%@]?"[^"]*"|!\d+')  # and strings, so that nothing in them is taken for a name


class Form(NamedTuple):
    """What a replay needs to stand in for a value: a constant itself, a new value's type, or a known value's number."""

    detail: Any


class _Call(NamedTuple):
    """Numba has emitted code of its own here, for the extension."""

    start: Any  # the block
    values: tuple[object, ...]  # the arguments, and then the result
    end: Any


class Transcript:
    def __init__(self, builder: Any) -> None:
        """A constant may be asked for with no `builder`."""
        self.builder, self.function = builder, builder and builder.function
        self._attributes = set(self.function.attributes) if builder else set()
        self._steps: list[
            ir.Instruction | ir.Block | _Call
        ] = []  # instructions and calls, and the block where each stretch of them begins
        self._known: list[object] = []
        self._opaque: list[ir.Value] = []  # the values that came from Numba, which are known only by their number

    def begin(self) -> None:
        self._steps += [self.builder.block] if self.builder else []

    def add(self, instruction: ir.Instruction) -> None:
        self._steps.append(instruction)

    def add_call(self, values: Sequence[object], emit: Callable[[], object]) -> object:
        start = self.builder.block
        self._known += values
        result = emit()
        self._steps.append(_Call(start, (*values, result), self.builder.block))
        return result

    def hide(self, value: ir.Value) -> None:
        self._opaque.append(value)

    def form_of(self, value: object) -> Form:
        if not isinstance(value, ir.Value) or (isinstance(value, ir.Constant) and "@" not in value.get_reference()):
            return Form((value,))
        if (number := next((n for n, each in enumerate(self._known) if each is value), None)) is not None:
            return Form(number)
        return Form(self._take(value).type)

    def stand_in(self, form: Form) -> object:
        if isinstance(form.detail, ir.Type):
            return self._take(ir.NamedValue(self.builder.block, form.detail, "given"))
        return self._known[form.detail] if isinstance(form.detail, int) else form.detail[0]

    def _take(self, value: ir.Value) -> ir.Value:
        self._known.append(value)
        self.hide(value)
        return value

    def text(self, results: Iterable[object], meaning: Callable[[str], str | None]) -> str:
        """`meaning` gives the text for a global whose name belongs to this process, and None for any other."""
        speller = _Speller(self.function, self._opaque, meaning)
        calls = [step for step in self._steps if isinstance(step, _Call)]
        for call in calls:  # in a replay each call ends in the block where it starts
            start = call.start.get_reference()
            speller.aliases[call.end.get_reference()] = speller.aliases.get(start, start)
        last = _Call(self.builder and self.builder.block, tuple(results), None)
        lines = [speller.line(_step_text(step)) for step in (*self._steps, last)]
        attributes = sorted(set(self.function.attributes) - self._attributes) if self.builder else []
        return "\n".join([*lines, *attributes, *speller.definitions()])


def _step_text(step: ir.Instruction | ir.Block | _Call) -> str:
    if isinstance(step, _Call):
        return " ".join(map(_operand, (step.start, *step.values)))
    if isinstance(step, ir.Block):
        return str(step.get_reference())
    return f"{step.parent.get_reference()}: {step.get_reference()} = {_description(step)}"


def _operand(value: object) -> str:
    return f"{value.type} {value.get_reference()}" if isinstance(value, ir.Value) else type(value).__name__


def _description(value: ir.NamedValue) -> str:
    """Avoids `str`, which would cache the text before Numba has added the flags for `fastmath`."""
    pieces: list[str] = []
    value.descr(pieces)
    return "".join(pieces)


class _Speller:
    def __init__(
        self, function: ir.Function | None, opaque: list[ir.Value], meaning: Callable[[str], str | None]
    ) -> None:
        self.aliases: dict[str, str] = {}
        self._function, self._meaning = function, meaning
        self._locals: dict[str, str] = {}
        self._fixed = {each.get_reference(): f"%outer{n}" for n, each in enumerate(_fixed_parts(function))}
        self._globals: dict[str, str] = {}
        self._structures = {str(each): each for each in ir.global_context.identified_types.values()}
        self._constants: list[tuple[str, str]] = []
        for number, value in enumerate(opaque):
            if isinstance(value, ir.Constant):
                self._constants.append((value.get_reference(), f"%given{number}"))
            else:
                self._fixed[value.get_reference()] = f"%given{number}"

    def line(self, text: str) -> str:
        for constant, name in self._constants:
            text = text.replace(constant, name)
        return _NAME.sub(self._number, text)

    def _number(self, found: re.Match[str]) -> str:
        name = self.aliases.get(found[0], found[0])
        if name[0] in ',"':
            return "" if name[0] == "," else name
        if (name[0] == "%" and name not in self._structures) or name in self._fixed:
            return self._fixed.get(name) or self._locals.setdefault(name, f"%{len(self._locals)}")
        return self._globals.setdefault(name, f"@{len(self._globals)}")

    def definitions(self) -> Iterable[str]:
        if self._function is None:
            return
        module, done = self._function.module, 0
        by_reference = {each.get_reference(): each for each in (*module.global_values, *module.metadata)}
        while done < len(self._globals):  # a definition may name further globals
            name = list(self._globals)[done]
            self.aliases, self._fixed, self._locals, done = {}, {}, {}, done + 1
            if (structure := self._structures.get(name)) is not None:
                yield self.line(structure.get_declaration())
                continue
            value = by_reference[name]
            yield "itself" if value is self._function else self._meaning(value.name) or self._definition(value)

    def _definition(self, value: ir.NamedValue) -> str:
        if isinstance(value, ir.Function):
            if value.is_declaration:
                return f"{value.name} {self.line(str(value.type))}"
            head = [*map(_operand, value.args), value.linkage, *sorted(value.attributes)]
            return self.line("\n".join([*head, *(_step_text(each) for b in value.blocks for each in b.instructions)]))
        if not isinstance(value, ir.GlobalVariable):
            return self.line(_description(value))
        name = "" if value.global_constant or value.linkage in ("internal", "private") else value.name
        if isinstance(data := getattr(value.initializer, "constant", None), bytes | bytearray):
            return f"{name} {value.global_constant} {value.align} {hashlib.sha256(data).hexdigest()}"
        return f"{name if value.initializer is not None else value.name} {self.line(_description(value))}"


def _fixed_parts(function: ir.Function | None) -> tuple[ir.Value, ...]:
    return (function.blocks[0], *function.args) if function else ()
