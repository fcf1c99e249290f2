"""Merging into a manifest, and the values that one can hold."""

import collections
import enum
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from jitwarm.core.errors import ManifestError
from jitwarm.manifest.loader import load_text
from jitwarm.manifest.model import Entry, Signature
from jitwarm.manifest.values import decode, encode
from jitwarm.manifest.writer import merge, snippet
from jitwarm.signature.names import import_object, importable_name

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

Span = collections.namedtuple("Span", "start stop")
Mode = enum.IntEnum("Mode", "FAST EXACT")


def entry(function, *signatures, **fields):
    return Entry(function, tuple(map(Signature, signatures)), **fields)


@pytest.fixture
def path(tmp_path):
    for name in ("src", "lib"):
        (tmp_path / name).mkdir()
    return tmp_path / "m.yaml"


def listed(text, path):
    return {(e.function, s.text) for e in load_text(text, str(path)).entries for s in e.signatures}


def test_a_new_manifest(path):
    folder = path.parent
    entries = [
        entry("b:f", "(int8,)"),
        entry("__main__:g", "()", script=str(folder / "bin/app.py"), options={"nogil": True}, after=("b:f",)),
        entry("b:f", "(float64[::1],)", "(int8,)"),
        entry("c:made", capture=str(folder / "m.captured/made.pickle")),
    ]
    assert merge(path, entries, ["z", "a"], {"b": "1.10"}, [str(folder / "src")]) == (
        'version: 1\npaths:\n  - .\n  - src\nimports:\n  - a\n  - z\nlibraries:\n  b: "1.10"\nfunctions:\n'
        "  - function: __main__:g\n    script: bin/app.py\n    options: {nogil: true}\n"
        "    after:\n      - b:f\n    signatures:\n      - ()\n"
        "  - function: b:f\n    signatures:\n      - (float64[::1],)\n      - (int8,)\n"
        "  - function: c:made\n    capture: m.captured/made.pickle\n"
    )
    assert merge(path, [], [], {}, [str(folder)]) == "version: 1\n"


def test_the_snippet():
    assert snippet(entry("geo.distance:pairwise", "(array(float64, 2d, A), int64)")) == (
        "  - function: geo.distance:pairwise\n    signatures:\n      - (array(float64, 2d, A), int64)"
    )


def test_recording_in_steps_gives_the_same_text(path):
    steps = [
        ([entry("m:f", "(int32,)")], [], {}, []),
        ([entry("z:f", "()"), entry("m:f", "(int8,)", "(int16,)")], ["q"], {"n": "2"}, []),
        (
            [entry("a:f", "()"), entry("z:f", "(int8,)", after=("a:f",))],
            ["b"],
            {"a": "1", "z": "3"},
            [str(path.parent / "lib")],
        ),
    ]
    for step in steps:
        path.write_text(merge(path, *step))
    entries, imports, paths = ([item for step in steps for item in step[index]] for index in (0, 1, 3))
    assert path.read_text() == merge(path, entries, imports, {"a": "1", "n": "2", "z": "3"}, paths, replace=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-8-sig"])
def test_comments_and_line_endings_stay(path, encoding):
    before = "# café\nfunctions:\n# about m\n- function: m:f  # why\n  signatures:\n  - (int8,)  # small\n\n# the end"
    path.write_bytes(before.replace("\n", "\r\n").encode(encoding))
    assert merge(path, [entry("a:f"), entry("m:f", "(uint8,)")], [], {}, []) == (
        "# café\nfunctions:\n- function: a:f\n# about m\n- function: m:f  # why\n  signatures:\n"
        "  - (int8,)  # small\n  - (uint8,)\n\n# the end\n"
    ).replace("\n", "\r\n")


def test_what_is_covered_is_not_added(path):
    path.with_name("common.yaml").write_text("imports: [lib]\nfunctions: [{function: a.g, signatures: 'void(i8)'}]\n")
    text = (
        "include: common.yaml\nlibraries: {a: '1'}\nfunctions:\n  - function: a:f\n    for: {T: [f4, f8]}\n"
        "    signatures:\n      - T[:, :], (intp, i8), ref(absent.f)"
    )
    path.write_text(text)
    rest = "UniTuple(int64, 2), ref(absent:f)"
    covered = [
        entry("a:f", f"(float32[:, ::1], {rest}, omitted)", f"(array(float64, 2d, A), {rest})"),
        entry("a:g", "(int64,)"),
    ]
    assert merge(path, covered, ["lib"], {"a": "2"}, [str(path.parent)]) == text
    for other in (entry("a:f", f"(float32[::1, :], {rest})"), replace(covered[1], options={})):
        assert len(load_text(merge(path, [other], [], {}, []), str(path)).entries) == 3


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment\n",
        "{}",
        "version: 1\nfunctions:\nimports:  # none yet\nlibraries:\npaths:\n",
        "functions: []\nimports: []\nlibraries: {}\npaths: []\n",
        '{"functions": [{"function": "m:f", "signatures": ["(int8,)"]}], "libraries": {"m": "0"}}',
        "functions: [{function: 'm:f'},]\nimports: other\npaths: src\n",
        "functions:\n  function: m:f\n  signatures: (int8,)\n",
        "functions:\n  - function: m:f\n    signatures: (int8, int8)  # one\n",
        "functions:\n  - function: m:f\n    signatures: >\n      (int8,\n      int8)\n",
        "functions:\n  - signatures: []\n    function: m:f\n  -\n    function: z:z\n",
        "functions:\n  - function: m:f\n    signatures: &s\n      - (int8,)\n  - function: m:g\n    signatures: *s\n",
        "x-a: &a [other]\nx-e: &e {signatures: [i1]}\nimports: *a\nfunctions:\n  - <<: *e\n    function: m:f\n",
        "x-f: &f [{function: 'm:f'}]\nfunctions: *f\n",
        "---\n  version: 1\n  libraries:\n    z: 1\n  functions:\n    - function: m:f\n...\n",
    ],
)
def test_merging_into_any_style(path, text):
    path.write_text(text)
    added = [entry("m:f", "(float64[:, ::1], int64)", after=("a:f",)), entry("a:f", "()"), entry("n:f", "()")]
    arguments = added, ["lib"], {"m": "1.0", "a": "2"}, [str(path.parent / "lib")]
    merged = merge(path, *arguments)
    before = listed(text, path) if ":" in text else set()
    assert listed(merged, path) == before | {(e.function, e.signatures[0].text) for e in added}
    assert load_text(merged, str(path)).libraries.items() >= arguments[2].items()
    assert all(line.partition("#")[2] in merged for line in text.splitlines())
    path.write_text(merged)
    assert merge(path, *arguments) == merged


def test_a_faulty_manifest_is_only_replaced_on_request(path):
    path.write_text("fnuctions: []\n")
    with pytest.raises(ManifestError, match="did you mean functions"):
        merge(path, [], [], {}, [])
    assert merge(path, [], [], {}, [], replace=True) == "version: 1\n"


texts = st.text(max_size=8) | st.sampled_from(
    ["no", "null", "1e3", "1:30", "a: b", "a #b", "- a", "<<", "tuple", "2020-01-01"]
)
hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    texts,
    st.binary(max_size=3),
    st.complex_numbers(allow_nan=False),
    st.sampled_from([np.float32(0.1), np.float64("inf"), np.uint64(2**64 - 1), np.bool_(True), np.complex64(1j)]),
    st.sampled_from([np.datetime64("2020-01-01"), np.str_("a"), np.float32, Mode.EXACT, np.linalg, Span(1, (2.0,))]),
)
values = st.recursive(
    hashable | st.sampled_from([np.dtype(">f4"), numba.float32[:, :], {1.5}, frozenset("a"), float("nan")]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(texts | st.integers(), inner, max_size=2)
    ),
    max_leaves=6,
)


def exactly(value):
    if type(value) in (list, tuple, dict):
        return type(value), [exactly(item) for item in (value.items() if type(value) is dict else value)]
    return type(value), repr(value)


@seeded
@given(values, texts.filter(lambda text: text and text == text.strip() and "\0" not in text))
def test_values_and_names_survive_the_file(value, label):
    path = Path("absent/m.yaml").absolute()
    data = encode(value, importable_name)
    written = entry(label, f"(literal({label!r}),)", closure={"v": data}, capture=str(path.parent / "m.captured/c"))
    text = merge(path, [written], [], {}, [])
    (read,) = load_text(text, str(path)).entries
    assert (read.function, read.signatures[0].text) == (label, written.signatures[0].text)
    assert exactly(decode(read.closure["v"], import_object)) == exactly(value)
    assert repr(yaml.safe_load(text)["functions"][0]["closure"]) == repr({"v": data})


def test_values_without_a_form():
    cycle = []
    cycle.append(cycle)
    for value in (np.zeros(2), lambda: 0, cycle, collections.OrderedDict(), "\ud800", np.dtype([("a", "f8")])):
        with pytest.raises(ValueError, match="no form"):
            encode(value, importable_name)
