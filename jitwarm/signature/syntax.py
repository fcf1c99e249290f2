"""What can be learnt from the text of a signature alone, without Numba."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from jitwarm.signature.grammar import Parser, Tree
from jitwarm.signature.scanner import STRING

# Strings, dotted names and names before `=` are matched whole so that no variable is found inside them.
_TOKEN = re.compile(rf"{STRING.pattern}|\w[\w.]*(?::[^\W\d][\w.<>#]*|\s*=)?")


@functools.lru_cache(maxsize=8192)
def tree(text: str) -> Tree:
    return Parser(text).signature()


def check(text: str) -> None:
    """Raise `SignatureError`, with a suggestion where there is one, unless `text` is a signature."""
    tree(text)


def refs(text: str) -> list[str]:
    """The `module:name` of each `ref(...)`."""
    return list(tree(text).refs)


def tokens(text: str) -> list[str]:
    """The parts of `text` that `substitute` could replace."""
    return _TOKEN.findall(text)


def substitute(text: str, variables: Mapping[str, str]) -> str:
    """Replace each whole word that is a variable."""
    return _TOKEN.sub(lambda token: variables.get(token[0], token[0]), text)
