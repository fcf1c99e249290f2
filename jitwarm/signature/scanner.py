"""A cursor over the text of a signature, and the plain values (numbers, strings, lists) that appear in one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from jitwarm.core.errors import SignatureError
from jitwarm.core.reasons import printable

MAX_LENGTH = 65_536
MAX_DEPTH = 32

STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
WORD = re.compile(r"[^\W\d][\w.]*")
_SPACE = re.compile(r"\s*")
_INTEGER = re.compile(r"-?[0-9]{1,40}(?![0-9.e])")
_FLOAT = re.compile(r"-?(?:[0-9]+\.[0-9]*(?:e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+|inf\b|nan\b)")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_CONSTANTS = {"True": True, "False": False, "None": None}

_T = TypeVar("_T")


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, match[0])


class Scanner:
    """It has no list of tokens: Numba prints some strings unquoted, so only the parser knows what comes next."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise SignatureError(f"the signature has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
        self.text = text
        self.position = 0
        self.depth = 0
        self.advance(0)

    def advance(self, position: int) -> None:
        if self.text[position : position + 1].isspace():
            position = _SPACE.match(self.text, position).end()  # type: ignore[union-attr]
        self.position = position

    def at(self, token: str) -> bool:
        return self.text.startswith(token, self.position)

    def at_end(self) -> bool:
        return self.position == len(self.text)

    def take(self, token: str) -> bool:
        if not self.text.startswith(token, self.position):
            return False
        self.advance(self.position + len(token))
        return True

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.advance(found.end())
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            self.fail(f"'{token}'")

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        return self.match(pattern) or self.fail(what)

    def fail(self, what: str) -> NoReturn:
        rest = printable(self.text[self.position : self.position + 20])
        found = f"found '{rest}' at column {self.position + 1}" if rest else "the signature ends"
        raise SignatureError(f"expected {what}, but {found}")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise SignatureError(f"the signature is nested more than {MAX_DEPTH} levels deep")

    def items(self, read: Callable[[], _T], close: str) -> tuple[_T, ...]:
        """Read comma-separated items up to and including `close`."""
        found = []
        while not self.take(close):
            found.append(read())
            if not self.take(",") and not self.at(close):
                self.fail(f"',' or '{close}'")
        return tuple(found)

    def string(self) -> str | None:
        found = self.match(STRING)
        return _ESCAPE.sub(_unescape, found[0][1:-1]) if found else None

    def count(self, what: str, limit: int) -> int:
        number = int(self.need(_INTEGER, what)[0])
        if not 0 <= number <= limit:
            raise SignatureError(f"{what} must be from 0 to {limit:,}, not {number}")
        return number

    def flag(self) -> bool:
        if self.take("True"):
            return True
        return False if self.take("False") else self.fail("True or False")

    def value(self) -> Any:
        self.descend()
        value = self._value()
        self.depth -= 1
        return value

    def _value(self) -> Any:
        if (text := self.string()) is not None:
            return text
        if found := self.match(_INTEGER):
            return int(found[0])
        if found := self.match(_FLOAT):
            return float(found[0])
        if self.take("("):
            return self.items(self.value, ")")
        if self.take("["):
            return list(self.items(self.value, "]"))
        if self.take("{"):
            return dict(self.items(self._pair, "}"))
        if self.take("slice("):
            parts = self.items(self.value, ")")
            return slice(*parts) if 1 <= len(parts) <= 3 else self.fail("a slice of one to three values")
        for word, constant in _CONSTANTS.items():
            if self.take(word):
                return constant
        return self.fail("a number, a quoted string, True, False or None")

    def _pair(self) -> tuple[Any, Any]:
        key = self.value()
        if not isinstance(key, str | int | float):
            self.fail("a string or a number as the key")
        self.expect(":")
        return key, self.value()

    def raw_until_close(self) -> str:
        """Read unquoted text up to and including the `)` that closes the current bracket."""
        start, level = self.position, 0
        for index in range(start, len(self.text)):
            level += {"(": 1, ")": -1}.get(self.text[index], 0)
            if level < 0:
                self.advance(index + 1)
                return self.text[start:index]
        self.position = len(self.text)
        self.fail("')'")
