"""Numba compiles each of its own helpers once in a process, for whichever function needs it first.

That function's settings then stay in the helper's code, and only that function gets the helper's warnings. A load
compiles no helper, so it notes the helpers that the loaded code holds.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from numba.core import config
from numba.core.targetconfig import ConfigStack

from jitwarm.core.digests import digest
from jitwarm.core.graph import Node
from jitwarm.core.notes import Notes
from jitwarm.core.patches import swapped
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process
from jitwarm.numba_api import compiler_state


class _Helpers(Part):
    def __init__(self) -> None:
        self.settings: dict[str, str] = {}  # by helper: the digest of the settings that it has in this process
        self.only_loaded: set[str] = set()  # helpers in loaded code that Numba has yet to compile in this process
        self.values: dict[str, dict[str, object]] = {}  # the values of Numba's settings, by the settings' digest


known = process.add(_Helpers())


def name_of(request: Request) -> str:
    """Numba keeps a helper for each signature, and for each set of flags that a caller has."""
    return digest(request.label, request.signature, repr(ConfigStack.top_or_none()))[:10]


def digest_of(toolchain: Sequence[Node]) -> str:
    return digest([node.digest for node in toolchain])[:10]


def made(name: str, notes: Notes, toolchain: Sequence[Node]) -> None:
    notes.helpers[name] = known.settings[name] = digest_of(toolchain)


def fit(helpers: Mapping[str, str], toolchain: Sequence[Node]) -> bool:
    """Whether an entry's helpers have the settings that they would have in a compile now."""
    present = digest_of(toolchain)
    return all(known.settings.get(name, present) == (settings or present) for name, settings in helpers.items())


def loaded(helpers: Mapping[str, str], toolchain: Sequence[Node]) -> dict[str, str]:
    """Note that loaded code holds these helpers. Returns `helpers` with every empty digest filled in."""
    if (present := digest_of(toolchain)) not in known.values:
        known.values[present] = compiler_state.setting_values()
    known.only_loaded |= helpers.keys() - known.settings.keys()
    return {name: known.settings.setdefault(name, present) for name in helpers}


@contextmanager
def as_first_needed(name: str) -> Iterator[None]:
    """If loaded code needed this helper earlier, build the helper with the settings of that time, and silently."""
    with ExitStack() as stack:
        if name in known.only_loaded:
            known.only_loaded.remove(name)
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")
            config.reload_config()
            for setting, value in known.values[known.settings[name]].items():
                if getattr(config, setting) != value:
                    stack.enter_context(swapped(config, setting, value))
        yield
