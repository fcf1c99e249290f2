"""Replace with a digest each string in a type that may be user data, such as a literal's value or a field's name."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable

from jitwarm.core.digests import digest
from jitwarm.core.faults import tolerate

_QUOTED = r"""(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_QUOTED_IN_A_SENTENCE = r"(?<!\w)(?<!class )(?P<quoted>'(?=\w)[^'\n]*')(?!\w)"
# Numba itself prints these without quotes.
_LITERAL = r"""(?<=Literal\[str\]\()(?:(?!['"]).*?)(?=\)(?:[\s,)\]>]|$))"""
_FIELD = r"(?:(?<=Record\()|(?<=\],))(?:(?:(?!Record\().){1,200}?)(?=\[type=)|(?<=;title=)(?:[^\]'\"]+)"
_DIGEST = "#[0-9a-f]{12}"


def of_type(text: str) -> str:
    """The text of a type or a signature, as it may be shown. Within one process, equal types give equal texts."""
    return _replaced(text, _is_source)


def of_message(text: str, *, quotes_too: bool = False) -> str:
    """Like `of_type`, for the types in a message. `quotes_too` is for Numba's errors, which quote fields and keys."""
    return _replaced(text, _is_source, _QUOTED_IN_A_SENTENCE if quotes_too else "")


def comparable(text: str) -> str:
    """`text` with all its strings redacted. The same in any process, even if some strings were redacted before."""
    return _replaced(text, lambda part: False)


def name_digest(text: str) -> str:
    """A digest of a function's name or of a signature. Text that is already a digest is returned unchanged."""
    return text if text.startswith("#") else f"#{digest(comparable(text))[:16]}"


def texts_in(text: str) -> list[str]:
    """The values of a type's literals, and the names of its fields."""
    return list(map(_value, _pattern(_QUOTED).finditer(text)))


def _value(found: re.Match[str]) -> str:
    if found.lastgroup == "quoted":
        with tolerate(SyntaxError, ValueError):  # an extension's type may have any name
            return str(ast.literal_eval(found[0]))
    return found[0]


def _replaced(text: str, may_stay: Callable[[str], bool], quoted: str = _QUOTED) -> str:
    def replacement(found: re.Match[str]) -> str:
        if re.fullmatch(_DIGEST, part := _value(found)) or may_stay(part):
            return found[0]
        return ("'#{}'" if found.lastgroup == "quoted" else "#{}").format(digest(part)[:12])

    has_text = any(mark in text for mark in ("'", '"', "Literal[str]", "[type="))
    return _pattern(quoted).sub(replacement, text) if has_text else text


def _pattern(quoted: str) -> re.Pattern[str]:
    return re.compile("|".join(filter(None, (quoted, _LITERAL, _FIELD))), re.DOTALL)


@functools.cache  # so the first answer stands, although the project may import more modules later
def _is_source(part: str) -> bool:
    from jitwarm.core import source_text

    return source_text.has(part)
