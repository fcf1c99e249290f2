"""The inventory is complete, and the loss of any name in it costs no more than the store and one warning."""

import ast
import json
import random
import sys
from pathlib import Path

import pytest
from support import source

from jitwarm.numba_api.inventory import INTERPRETING_PATCHES, NUMBA

ITEMS = [item for table in (NUMBA.patches, NUMBA.private_names) for items in table.values() for item in items]
PATCHED = {
    name for items in (*NUMBA.patches.values(), INTERPRETING_PATCHES) for item in items for name in item.names.split()
}


def test_it_lists_what_the_source_uses_and_nothing_else():
    listed = {name for item in ITEMS for name in item.names.split()}
    assert source.private_names() - listed == set()
    text = "\n".join(path.read_text() for path in source.CPU_FILES)
    assert [name for name in listed if name not in text] == []
    assert [module for module, _ in source.imported_from_numba() if not module.startswith(tuple(NUMBA.modules))] == []


def test_the_classes_that_annotations_name_exist(project):
    """Numba has no type stubs, so mypy would accept any name."""
    blocks = (node for path in source.CPU_FILES for node in ast.parse(path.read_text()).body)
    lines = {ast.unparse(line) for node in filter(source.is_for_type_checking, blocks) for line in node.body}
    imports = sorted(line for line in lines if line.startswith(("from numba.", "from numba ", "from llvmlite")))
    assert imports
    project.script("\n".join(imports))


def test_it_lists_the_patches_that_are_made_and_they_are_taken_back(project):
    project.script("""
        import pkgutil, jitwarm
        from jitwarm.numba_api import hooks
        from jitwarm.numba_api.inventory import NUMBA
        def places(items):
            for item in items:
                owner = pkgutil.resolve_name(item.owner)
                yield from ((owner, name) for name in item.names.split() if item.checked or hasattr(owner, name))
        listed = {layer: set(places(items)) for layer, items in NUMBA.patches.items()}
        state = lambda: {place: vars(place[0]).get(place[1]) for each in listed.values() for place in each}
        before = state()
        jitwarm.enable()
        assert ("notes", "numba") not in hooks.hooked.installed
        njit(lambda: 1)()
        for layer in listed:
            made = set(hooks.hooked.installed[layer, "numba"].replaced)
            assert made == listed[layer], made ^ listed[layer]
        jitwarm.disable()
        assert state() == before
    """)


def test_the_architecture_page_lists_the_patches():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    assert [name for name in PATCHED if f"`{name}`" not in page] == []


def test_a_missing_name_is_found_before_any_hook_goes_in(project):
    done = project.script("""
        import jitwarm
        del numba.core.typed_passes._reload_parfors
        jitwarm.enable()
        print(njit(lambda: 3)())
    """)
    assert done.stdout == "3\n" and not project.store.exists()
    assert done.stderr.count("[unsupported-numba]") == 1 and "_reload_parfors" in done.stderr


def used_names():
    return sorted(
        (source.private_names() | PATCHED | {name for _, name in source.imported_from_numba()}) - {"__init__"}
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it forks for each name")
@pytest.mark.parametrize("count", [6, pytest.param(None, marks=pytest.mark.slow)], ids=["a few", "all"])
def test_a_renamed_name_costs_the_store_and_one_warning(project, count):
    names = ["_failed_cache", *random.Random(1).sample(used_names(), count)] if count else used_names()
    done = project.python("-m", "renaming", *names, env={"JITWARM_DEBUG": None}, timeout=3600)
    found = json.loads(done.stdout)
    wrong = [
        f"{name}: {cold} {warm} {strict}"
        for name, (cold, warm, strict) in found.items()
        if strict != {"passed in silence": []}
        or any(run.get("answer") != [2, 2, -4, 7] or len(run["warnings"]) > 1 for run in (cold, warm))
    ]
    assert not wrong, "\n".join(wrong)
    assert "_failed_cache" in found["_failed_cache"][0]["warnings"][0]
