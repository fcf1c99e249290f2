"""Reading manifests: good ones, bad ones, and the schema that describes them."""

import json
import pickle
import re
import time
from pathlib import Path

import pytest
import yaml

from jitwarm.core.errors import ManifestError
from jitwarm.manifest import entries, limits, loader
from jitwarm.manifest.loader import load
from jitwarm.signature import syntax

ROOT = Path(__file__).parents[2]

FULL = """\
version: 1
paths: [src]  # café
imports: [pynndescent]
store: .jitwarm
cpu: [x86-64-v3]
cuda: {arch: [sm_80, sm_90]}
libraries: {geo: 1.10}
functions:
  - function: geo.distance:pairwise
    signatures:
      - (T[:, ::1], I)
      - (I,)
    for: {T: [float32, float64], I: int64}
  - factory: geo.kernels.make_kernel
    args: [128, 1e-6, "7"]
  - function: __main__:make.<locals>.scale#2
    script: bin/app.py
    closure: {shape: {tuple: [1, 2]}}
    defaults: [null]
    options: {nogil: true}
    after: [geo.distance:pairwise]
    signatures: (float64[::1],)
  - function: <string>:generated
    capture: m.captured/one.pickle
workloads: [geo.warmup.exercise, warm.py]
at_import: {pynndescent: ["pynndescent:f (int64,)"], unlisted: "a:f ()"}
sources: [../shared, cpu.bundle, "s3://bucket/store", "simplecache::gs://bucket/store"]
assume_stable: [geo, "geo.settings:*"]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("src", "lib"):
        (tmp_path / name).mkdir()
    return tmp_path.resolve()


def loaded(content):
    Path("m.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load("m.yaml")


def faults(content):
    with pytest.raises(ManifestError) as caught:
        loaded(content)
    return [str(fault) for fault in caught.value.faults]


def test_every_key(folder):
    manifest = loaded(FULL)
    plain, factory, nested, captured = manifest.entries
    assert manifest.files == (str(folder / "m.yaml"),)
    assert (manifest.paths, manifest.store) == ((str(folder / "src"),), str(folder / ".jitwarm"))
    assert (manifest.cpu, manifest.cuda_arch) == (("x86-64-v3",), ("sm_80", "sm_90"))
    assert manifest.libraries == {"geo": "1.10"}
    assert manifest.sources[:2] == (str(folder.parent / "shared"), str(folder / "cpu.bundle"))
    assert manifest.sources[2:] == ("s3://bucket/store", "simplecache::gs://bucket/store")
    assert manifest.at_import == {"pynndescent": ("pynndescent:f (int64,)",)}
    assert manifest.assume_stable == ("geo", "geo.settings:*")
    assert [(named.name, named.line) for named in manifest.imports] == [("pynndescent", 3)]
    assert [named.name for named in manifest.workloads] == ["geo.warmup:exercise", str(folder / "warm.py")]
    assert [(signature.text, signature.line) for signature in plain.signatures] == [
        ("(float32[:, ::1], int64)", 11),
        ("(float64[:, ::1], int64)", 11),
        ("(int64,)", 12),
    ]
    assert (factory.factory, factory.args, factory.where) == (True, (128, 1e-6, "7"), "m.yaml:14")
    assert (nested.script, nested.defaults) == (str(folder / "bin/app.py"), (None,))
    assert (nested.closure, nested.options) == ({"shape": {"tuple": [1, 2]}}, {"nogil": True})
    assert (nested.after, len(nested.signatures)) == (("geo.distance:pairwise",), 1)
    assert captured.capture == str(folder / "m.captured/one.pickle")
    assert pickle.loads(pickle.dumps(manifest)) == manifest


@pytest.mark.parametrize(
    "saved",
    [
        *(FULL.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        FULL.replace("\n", "\r\n").encode(),
        FULL.replace("\n  ", "\n\xa0\xa0").encode(),
        (FULL + "---\n").encode(),
    ],
    ids=range(9),
)
def test_files_as_people_save_them(folder, saved):
    assert loaded(saved) == loaded(FULL)


def test_without_libyaml(folder, monkeypatch):
    expected = loaded(FULL)
    monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    assert loaded(FULL) == expected


def test_anchors_and_merge_keys(folder):
    manifest = loaded(
        "x-common: &common\n  signatures: &both [T, i8]\n  for: {T: [f4]}\n"
        "functions:\n- {<<: *common, function: a.f}\n- {function: a.g, signatures: *both, for: {T: f8}}\n"
    )
    assert [[s.text for s in entry.signatures] for entry in manifest.entries] == [["f4", "i8"], ["f8", "i8"]]


def test_includes_are_read_once_and_keep_their_own_folder(folder):
    (folder / "sub").mkdir()
    (folder / "sub/a.yaml").write_text("include: b.yaml\nstore: theirs\n")
    (folder / "sub/b.yaml").write_text("functions: [{function: b.f}]\n")
    manifest = loaded("include: [sub/a.yaml, sub/b.yaml]\nstore: ours\n")
    assert [entry.where for entry in manifest.entries] == ["sub/b.yaml:1"]
    assert (manifest.paths, manifest.store) == ((str(folder), str(folder / "sub")), str(folder / "ours"))
    assert len(manifest.files) == 3
    (folder / "sub/b.yaml").write_text("\ninclude: ../m.yaml\n")
    assert faults("include: sub/a.yaml") == [
        "sub/b.yaml:2: include cycle: m.yaml -> sub/a.yaml -> sub/b.yaml -> m.yaml"
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("functions: {function: 'geo.fast.kernels:f'}", ["."]),
        ("paths: [., .., ../..]", ["."]),
        ("functions: {function: 'kernels:f'}", ["geo/fast", "."]),
    ],
)
def test_a_package_is_not_on_the_path_of_its_own_manifest(folder, text, expected):
    (folder / "geo/fast").mkdir(parents=True)
    for name in ("__init__.py", "fast/__init__.py", "fast/kernels.py", "fast/geo.py"):
        (folder / "geo" / name).touch()
    (folder / "geo/fast/m.yaml").write_text(text)
    assert load("geo/fast/m.yaml").paths == tuple(str(folder / each) for each in expected)


def test_mappings_and_lists(folder):
    mapping = {"paths": [Path("lib")], "functions": [{"factory": "a:f", "args": [(1, 2), 1e-9, "1", None]}]}
    merged = load([mapping, loaded(FULL)])
    assert merged.entries[0].args == ({"tuple": [1, 2]}, 1e-9, "1", None)
    assert (len(merged.entries), merged.paths) == (5, (str(folder / "lib"), str(folder / "src")))
    mapping["functions"].append(mapping)
    with pytest.raises(ManifestError, match="nested deeper"):
        load(mapping)
    with pytest.raises(ManifestError, match=r"m\.yml: cannot be read: .*did you mean m\.yaml"):
        load("m.yml")


def test_all_faults_at_once(folder):
    text = (
        "version: 1\nimport: [a]\nfunctions:\n"
        "  - function: a:f\n    signatures:\n      - (flaot64,)\n    function: a:g\n"
        "  - function: a:h\n    signature: (int8,)\n"
    )
    assert faults(text) == [
        "m.yaml:2: unknown key import: did you mean imports?",
        "m.yaml:6: flaot64: did you mean float64?",
        "m.yaml:7: duplicate key function; it is also on line 4",
        "m.yaml:9: unknown key signature: did you mean signatures?",
    ]


ENTRY = "functions:\n  - function: a:f\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (ENTRY + "    signatures: [(float64, int64)]\n", 3, "quote it"),
        (ENTRY + "    signatures: [(float64[:], int64)]\n", 3, "quote it"),
        (ENTRY + "    signatures: [float64[:]]\n", 3, "quote it"),
        (ENTRY + "    signatures:\n      - (float64[: , :],)\n", 4, "quote it"),
        (ENTRY + "\tsignatures: i8\n", 3, "a tab"),
        (ENTRY + "signatures: i8\n", 3, "check the indentation"),
        (ENTRY + "    closure: {x: {complex: 1}}\n", 3, "{complex: [1.0, -2.0]}"),
        (ENTRY + "    closure: {x: {type: flaot32}}\n", 3, "did you mean float32"),
        (ENTRY + "    closure: {x: !!python/name:os.getcwd ''}\n", 3, "plain data"),
        (ENTRY + "    after: [f]\n", 2, "not the name of a function"),
        (ENTRY + "    signatures: *nowhere\n", 3, "no anchor"),
        (ENTRY + "---\nversion: 1\n", 4, "second YAML document"),
        (ENTRY + "    signatures: \x1b[31m\n", 3, "control character '\\x1b'"),
        ("functions:\n  - function: src/app.py:f\n", 2, "script: src/app.py"),
        (ENTRY + "    signatures: ([unichr x 99999999999],)\n", 3, "from 0 to 1,000,000"),
        (ENTRY + "    signatures: CharSeq(1000001)\n", 3, "from 0 to 1,000,000"),
        (ENTRY + "    signatures: nestedarray(f8, (99999, 99999))\n", 3, "limit"),
        ("\npaths: [., srcs]\n", 2, "there is no folder srcs; did you mean src?"),
        ("store: s3://me:secret@bucket/jit?token=1\n", 1, "list s3://bucket/jit under sources"),
        ("version: 2\nnovelty: 1\n", 1, "upgrade jitwarm"),
        ("include: absent.yaml\n", 1, "no file absent.yaml"),
        ("```yaml\nversion: 1\n```\n", 1, "code fence"),
        ("# nothing\n", 1, "empty"),
    ],
)
def test_a_fault_has_a_place_and_a_cause(folder, text, line, words):
    (fault,) = faults(text)
    assert fault.startswith(f"m.yaml:{line}: ")
    assert words in fault


def _aliases():
    return "x-0: &a0 [1, 1]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 50))


def _product():
    names = [f"T{n}" for n in range(20)]
    return ENTRY + f"    signatures: ({', '.join(names)})\n    for: {json.dumps(dict.fromkeys(names, ('i1', 'i2')))}\n"


@pytest.mark.parametrize(
    "make",
    [
        _aliases,
        _product,
        lambda: "functions: " + "[" * 200_000,
        lambda: "- " * 200_000,
        lambda: "x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200)),
        lambda: "#" * (limits.FILE_BYTES + 1),
    ],
)
def test_limits_refuse_quickly(folder, make):
    text = make()
    start = time.process_time()
    (fault,) = faults(text)
    assert "limit" in fault
    assert time.process_time() - start < 1


def test_a_hundred_thousand_signatures_load(folder):
    text = f"x-sizes: &sizes {list(range(100))}\nfunctions:\n"
    text += "".join(f"- {{function: a.f{n}, signatures: CharSeq(N), for: {{N: *sizes}}}}\n" for n in range(1000))
    assert sum(len(entry.signatures) for entry in loaded(text).entries) == 100_000


@pytest.fixture(scope="module")
def schema():
    jsonschema = pytest.importorskip("jsonschema")
    content = json.loads((ROOT / "signatures/manifest.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(content)
    return jsonschema.Draft7Validator(content)


def test_the_schema_has_the_loaders_keys(schema):
    assert tuple(schema.schema["properties"]) == loader.KEYS
    assert tuple(schema.schema["definitions"]["entry"]["properties"]) == entries.KEYS


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (FULL, True),
        ("{functions: null, paths: src, imports: a.b, x-note: 1}", True),
        ("functions: {function: a.f, signatures: i8}", True),
        ("version: 2", False),
        ("version: one", False),
        ("function: a.f", False),
        ("[a.f]", False),
        ("paths: [[src]]", False),
        ("imports: ['a:b']", False),
        ("store: off", False),
        ("sources: [[a]]", False),
        ("assume_stable: none", True),
        ("assume_stable: geo, umap", False),
        ("cpu: [two words]", False),
        ("cuda: [sm_90]", False),
        ("cuda: {arch: [90]}", False),
        ("cuda: {archs: [sm_90]}", False),
        ("libraries: [a]", False),
        ("workloads: [exercise]", False),
        ("functions: [a.f]", False),
        ("functions: [{signatures: i8}]", False),
        ("functions: [{function: f}]", False),
        ("functions: [{function: a.f, factory: a.g}]", False),
        ("functions: [{function: a.f, args: [1]}]", False),
        ("functions: [{factory: a.f, closure: {x: 1}}]", False),
        ("functions: [{function: a.f, options: [nogil]}]", False),
        ("functions: [{function: a.f, capture: ../elsewhere}]", False),
        ("functions: [{function: a.f, signatures: [[i8]]}]", False),
        ("functions: [{function: a.f, for: {T: []}}]", False),
        ("functions: [{function: a.f, for: {two words: [i8]}}]", False),
    ],
    ids=lambda value: str(value)[:50],
)
def test_the_schema_agrees_with_the_loader(folder, schema, text, valid):
    assert schema.is_valid(yaml.safe_load(text)) == valid
    assert loaded(text) if valid else faults(text)


def test_the_examples_in_the_docs_are_valid(folder):
    (folder / "common.yaml").write_text("version: 1\n")
    examples = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/manifest.md").read_text())
    assert all(each.entries or each.workloads for each in map(loaded, examples))
    rows = re.findall(r"(?m)^\| [^|`]+ \| (`.*?`) \|", (ROOT / "docs/signatures.md").read_text())
    spellings = [text for row in rows for text in re.findall("`(.*?)`", row)]
    assert len(examples) > 2 and len(spellings) > 40
    for text in spellings:
        syntax.check(text)


def test_names_with_decomposed_accents_are_read_as_python_reads_them():
    def read(word):
        entry = {"function": f"{word}:{word}", "closure": {word: 1}, "after": f"m:{word}"}
        manifest = load({"imports": word, "functions": entry | {"signatures": f"(ref(m:{word}),)"}})
        (found,) = manifest.entries
        return manifest.imports, found.identity, found.after, syntax.refs(found.signatures[0].text)

    assert read("cafe\u0301") == read("caf\u00e9")
