"""Recognise a callee that was compiled before the store was on.

Nothing says what its globals were then. But if its code is that of a stored entry, it can stand for that entry.
"""

from __future__ import annotations

import re
from typing import Any

import llvmlite.binding as llvm

from jitwarm.core.notes import Notes, Provenance
from jitwarm.core.request import Request
from jitwarm.store.chain import stores

# What differs from one compile to the next: counters and addresses in symbols, and so the length of text that has one.
_COUNTER = re.compile(r'( c"(?![^"]*_ZN)[^"]*")|B\d+v\d+|(?<=_)0x[0-9a-f]{6,}|(?<=\.const\.pickle)(?:data|buf)\.\d+')
_NOISE = re.compile(r"^(?:; ModuleID|source_filename).*|(?<=\[)\d+(?= x i8\])|(?<=Context object at )\w+", re.MULTILINE)


def adopt(request: Request, result: Any, identity: tuple[str, str]) -> Provenance | None:
    if request.target != "cpu" or getattr(result, "objectmode", False):
        return None
    key, state = identity
    entries = (store.read(key, variant) for store in stores.readable() for variant in store.variants(key))
    for entry in entries:
        if entry is None or entry.meta["state"] != state or not entry.blobs.get("bitcode"):
            continue
        if _plain(llvm.parse_bitcode(entry.blobs["bitcode"])) == _plain(_reread(result.library)):
            provenance = Provenance(request, Notes.of_entry(entry), "")
            provenance.identity, provenance.entry = identity, (entry.key, entry.variant)
            request.holder(result).jitwarm_provenance = provenance
            return provenance
    return None


def _reread(library: Any) -> Any:
    return llvm.parse_bitcode(library._get_module_for_linking().as_bitcode())


def _plain(module: Any) -> str:
    numbers: dict[str, int] = {}

    def numbered(found: re.Match[str]) -> str:
        return found[1] or f"#{numbers.setdefault(found[0], len(numbers))}"  # the program's own strings stay

    return _COUNTER.sub(numbered, _NOISE.sub("", str(module)))
