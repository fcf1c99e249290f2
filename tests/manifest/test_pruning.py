"""Removing entries from the text of a manifest, and adding to `at_import`."""

import pytest
import yaml

from jitwarm.core.errors import ManifestError
from jitwarm.manifest.loader import load_text
from jitwarm.manifest.pruning import Unresolved, dropped, without
from jitwarm.manifest.writer import merge

BLOCK = """\
# ours
imports:
  - gone
  - lib  # eager
at_import:
  gone:
    - gone:f ()
  lib:
    - lib:new ()
    - lib:old ()
functions:
  - function: lib:gone
    signatures:
      - (int8,)
  # hot
  - function: lib:kept
    signatures:
      - (int8, int8)
      - (int8,)
"""


def pruned(text, path):
    gone = {"lib:gone": ["(int8,)", ""], "lib:kept": ["(int8, int8)"]}
    signatures = {entry: gone[entry.function] for entry in load_text(text, path).entries}
    return without(text, path, Unresolved(signatures, ["gone"], {"gone": ["gone:f ()"], "lib": ["lib:old ()"]}))


def test_only_what_is_gone_is_removed(tmp_path):
    text = pruned(BLOCK, path := str(tmp_path / "m.yaml"))
    assert text == (
        "# ours\nimports:\n  - lib  # eager\nat_import:\n  lib:\n    - lib:new ()\n"
        "functions:\n  # hot\n  - function: lib:kept\n    signatures:\n      - (int8,)\n"
    )
    assert list(dropped(load_text(BLOCK, path), load_text(text, path))) == [
        "lib:gone",
        "lib:kept (int8, int8)",
        "the import of gone",
        "lib:old (), from the import of lib",
    ]


@pytest.mark.parametrize("flow", [True, False, None])
def test_any_style_is_pruned_alike(tmp_path, flow):
    text, path = yaml.safe_dump(yaml.safe_load(BLOCK), default_flow_style=flow), str(tmp_path / "m.yaml")
    assert yaml.safe_load(pruned(text, path)) == yaml.safe_load(pruned(BLOCK, path))


def test_the_last_entry_leaves_a_valid_manifest(tmp_path):
    assert pruned("functions:\n  function: lib:gone\nimports: gone\n", str(tmp_path / "m.yaml")) == "version: 1\n"


def test_an_anchor_that_is_still_needed_is_not_lost(tmp_path):
    text = (
        "functions:\n- {function: 'lib:gone', signatures: &s ['(int8,)']}\n- {function: 'lib:kept', signatures: *s}\n"
    )
    with pytest.raises(ManifestError, match="cannot prune"):
        pruned(text, str(tmp_path / "m.yaml"))


@pytest.mark.parametrize(
    "old", ["", "at_import:\n", "at_import: {}\n", "at_import:\n  b: b:f ()\n", "at_import: {b: []}\n"]
)
def test_at_import_grows_in_any_style(tmp_path, old):
    (path := tmp_path / "m.yaml").write_text(f"imports: [b]\n{old}")
    compiles = {"a": ("a:f (int8, int8)",), "b": ("b:f ()", "b:g ()")}
    path.write_text(text := merge(path, [], ["a", "b"], {}, [], at_import=compiles))
    assert load_text(text, str(path)).at_import == compiles
    assert merge(path, [], ["a", "b"], {}, [], at_import=compiles) == text


def test_an_import_that_was_listed_without_at_import_is_not_out_of_date(tmp_path):
    (path := tmp_path / "m.yaml").write_text("imports: [b]\n")
    assert merge(path, [], ["b"], {}, [], at_import={"b": ["b:f ()"]}) == "imports: [b]\n"
