"""Compare compiled code with an entry's: for `--verify`, and for callees from before the store was on."""

from __future__ import annotations

import logging
import re
from collections import Counter

from jitwarm.core import faults, redaction
from jitwarm.core.entry import StoreEntry
from jitwarm.core.notes import Notes, Provenance
from jitwarm.core.protocols import CompileResult
from jitwarm.core.reasons import printable
from jitwarm.core.request import Request
from jitwarm.linking import comparable
from jitwarm.linking.library import bitcode_of, lacks_blas
from jitwarm.store.chain import stores

_LINES_SHOWN = 4


def adopt(request: Request, result: CompileResult, identity: tuple[str, str]) -> Provenance | None:
    """Recognise a callee that was compiled before the store was on.

    The callee's globals at that time are unknown. But if its code equals a stored entry's, it can stand for that entry.
    """
    if request.target != "cpu" or getattr(result, "objectmode", False):
        return None
    key, state = identity
    entries = (store.read(key, variant) for store in stores.readable() for variant in store.variants(key))
    for entry in entries:
        if entry is None or entry.meta["state"] != state or not entry.blobs.get("bitcode"):
            continue
        if comparable.renumbered(bitcode_of(entry.blobs)) == comparable.renumbered(_bitcode(result)):
            provenance = Provenance(request, Notes.of_entry(entry), "")
            provenance.identity, provenance.entry = identity, (entry.key, entry.variant)
            request.holder(result).jitwarm_provenance = provenance
            return provenance
    return None


def _bitcode(result: CompileResult) -> bytes:
    return bytes(result.library._get_module_for_linking().as_bitcode())


def verify(request: Request, entry: StoreEntry, result: CompileResult) -> None:
    """Warn if an entry that would have been loaded is not what a compile has just made."""
    if request.target == "cpu" and lacks_blas(entry.blobs):  # then it would not have been loaded
        return
    old, new = bitcode_of(entry.blobs), _bitcode(result)
    stored, fresh = comparable.instructions(old), comparable.instructions(new)
    if stored != fresh and comparable.function_count(old) != comparable.function_count(new):
        # Two identical callees share one function if the second was loaded, and have one each if it was compiled.
        stored, fresh = Counter(stored.keys()), Counter(fresh.keys())
    if stored != fresh:
        sides = ("stored", stored - fresh), ("fresh ", fresh - stored)
        shown = ((side, line) for side, only in sides for line in _lines_with_numbers_first(only)[:_LINES_SHOWN])
        lines = [f"\n  {side}: {redaction.of_type(line)[:150]}" for side, line in shown]
        text = printable(f"the entry for {request.label}{request.signature} differs from a compile:{''.join(lines)}")
        faults.seen.mismatches.append(text)
        logging.getLogger("jitwarm").warning("%s [verify-mismatch]", text)


def _lines_with_numbers_first(lines: Counter[str]) -> list[str]:
    return sorted(lines, key=lambda line: (not re.search(r"[ (-]\d", line), line))
