"""`jitwarm report`: reading logs, the terminal, JSON and the trace."""

import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from jitwarm.cli.report import report
from jitwarm.core.errors import JitwarmError
from jitwarm.core.events import LONGEST_LINE
from jitwarm.monitor import logfile
from jitwarm.report import log, trace

VERSION_1 = Path(__file__).parents[1] / "data" / "version-1.jsonl"


def event(**fields):
    return {"version": 1, "function": "m:f", "outcome": "compile", "seconds": 1.0} | fields


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="log"):
        encoded = (line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in lines)
        (tmp_path / name).write_bytes(b"".join(encoded))
        return tmp_path / name

    return write


def run(*arguments, status=0):
    result = CliRunner().invoke(report, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def as_json(*logs):
    return json.loads(run(*logs, "--json").splitlines()[-1])


def slices(path):
    return [record for record in json.loads(path.read_text())["traceEvents"] if record["ph"] == "X"]


def test_the_terminal_report_of_a_version_1_log():
    assert run(VERSION_1) == (
        """\
3 processes: 5 compiles in 4.25 s, 3 loads in 0.19 s, 2 misses, 1 failed, 1 refused.
The store saved 2.00 s of compiling. 1 signature cannot be stored.

Costliest compiles
      total        own  times  function
     2.00 s     1.25 s      1  geo.distance:pairwise (float64[:, ::1], int64)
     1.50 s     1.50 s      1  geo.distance:pairwise (array(float64, 2d, A), int64)
     0.75 s     0.50 s      1  geo.distance:norm (float64[::1],)
     0.50 s     0.50 s      1  geo.io:parse (unicode_type,) failed
     0.25 s     0.25 s      1  geo.roots:cube_root (float64,)

Functions with several signatures
  geo.distance:pairwise: 3 signatures, 3.50 s of compiling
    points has 3 types: array(float64, 2d, A) | float32[:, ::1] | float64[:, ::1]

Misses
  geo.distance:pairwise (array(float64, 2d, A), int64): compiled 1 time, 1.50 s
    called at app.py:41
    points: a strided view; the nearest ready signature takes a C-contiguous array
    cure: pass np.ascontiguousarray(points)
  geo.distance:pairwise (float32[:, ::1], int64): refused 1 time, 0.00 s
    called at app.py:44
    points: float32; the nearest ready signature takes float64

Not stored
  it holds the address of a ctypes function
    1 signature, 0.25 s of compiling: geo.roots:cube_root

These manifest lines would cover the misses:
functions:
  - function: geo.distance:pairwise
    signatures:
      - (array(float64, 2d, A), int64)
      - (float32[:, ::1], int64)
"""
    )


def test_several_logs_add_up():
    data = as_json(VERSION_1, VERSION_1)
    assert (data["totals"]["compile_seconds"], data["totals"]["saved_seconds"]) == (8.5, 4.0)
    assert [(miss["count"], miss["reasons"][0]["name"]) for miss in data["misses"]] == [(2, "layout"), (2, "dtype")]
    assert data["manifest"] == as_json(VERSION_1)["manifest"]


def test_long_lists_and_nested_helpers_wait_for_verbose(write):
    nested = event(function="nb:impl", helper=True, seconds=50)
    helper = event(function="nb:sort", helper=True, seconds=60, children=[nested])
    path = write(*(event(function=f"m:f{n}", seconds=n) for n in range(12)), helper)
    names = ("m:f11", "nb:sort", "m:f0", "nb:impl")
    assert "and 3 more" in run(path)
    assert [name in run(path) for name in names] == [True, True, False, False]
    assert all(name in run(path, "-v") for name in names)


def test_causes_and_assumptions_are_grouped(write):
    cause = "m:g reads the clock; pass the time in"
    helper = event(function="numba:impl", helper=True, unstored="other", seconds=0.25)
    callee = event(function="m:g", unstored=cause, seconds=0.5, children=[helper])
    caller = event(unstored=f"its callee m:h is not stored: its callee m:g is not stored: {cause}", children=[callee])
    vouched = event(function="m:v", outcome="load", assumed=["lib.state"])
    path = write(caller, caller | {"signature": "(int8,)"}, vouched, event(function="m:late", unwarmed=True))
    output = run(path)
    assert f"Not stored\n  {cause}\n    3 signatures, 2.00 s of compiling: m:f, m:g\n\n" in output
    assert "Assumed stable\n  lib.state\n    1 signature, 0.00 s of compiling: m:v" in output
    assert "Planned, but not in the store\n  m:late: compiled 1 time" in output
    assert as_json(path)["totals"]["unstored"] == 3


def test_a_long_signature_is_folded_unless_verbose(write):
    long = [f"({'float64[::1], ' * 200}int{bits})" for bits in (8, 16)]
    path = write(*(event(signature=each, types=[each], miss=True) for each in long))
    assert max(map(len, run(path).splitlines())) < 240 and "int16)" in run(path)
    assert all(run(path, "-v").count(each) == 4 for each in long)


def test_an_endless_line_is_refused(write):
    with pytest.raises(JitwarmError, match=r"log:2: the line is longer than 32 MiB.*delete that line"):
        run(write(event(), b"x" * (LONGEST_LINE + 1)))
    with pytest.raises(JitwarmError, match=r"zero:1: the line is longer"):
        run("/dev/zero")


def test_only_a_log_is_appended_to(write):
    line = json.dumps({"version": 1, "pid": 1} | event()).encode()
    for start in (b"", line[:5], line[:40], line[:9] + line, VERSION_1.read_bytes(), json.dumps(event()).encode()):
        logfile.check(write(start))
    for other in (b"print(1)", b"version: 1", b'{"version": 1, "name": "x"}', b"\x89PNG"):
        with pytest.raises(JitwarmError, match="is not a jitwarm log"):
            logfile.check(write(other))


def test_a_miss_inside_a_miss_is_not_listed_again(write):
    inner = event(function="m:inner", miss=True)
    data = as_json(write(event(miss=True, children=[inner]), event(children=[inner | {"function": "m:other"}])))
    assert [miss["function"] for miss in data["misses"]] == ["m:f", "m:other"]


def test_manifest_entries_merge_only_where_all_but_the_signatures_agree(write):
    def miss(before, signature, after=""):
        return event(miss=True, entry=f"  - function: m:f\n{before}    signatures:\n      - {signature}\n{after}")

    one, two = "    defaults: [1]\n", "    defaults: [2]\n"
    path = write(miss(one, "(f8,)"), miss(two, "(f8,)"), miss(one, "(f4,)"), miss("", "(i8,)", after=one))
    entries = yaml.safe_load(as_json(path)["manifest"])["functions"]
    assert [(entry["defaults"], entry["signatures"]) for entry in entries] == [
        ([1], ["(f4,)", "(f8,)", "(i8,)"]),
        ([2], ["(f8,)"]),
    ]


def test_each_miss_is_covered_or_listed_with_its_cause(write):
    entry = "  - function: m:f\n    signatures:\n      - (f8,)"
    listed = {
        "jitwarm record": {},
        "it is a secret": {"no_entry": "it is a secret"},
        "run `jitwarm warm`": {"reasons": [{"name": "no-compile"}]},
        "cannot be stored: why": {"unstored": "why"},
        "did not finish": {"entry": entry, "outcome": "failed"},
        "log:6 is damaged (flaot64": {"entry": entry.replace("f8", "flaot64")},
        "not an item of functions": {"entry": f"{entry}\nworkloads: [job.py]"},
        "one function with one signature": {"entry": f"{entry}\n{entry}"},
        "no log has factory": {"entry": entry.replace("function", "factory")},
        "a digest in its signature": {"entry": entry.replace("f8", "literal('#5d41402abc4b')")},
    }
    rejected = event(miss=True, outcome="failed", raises="TypingError", entry=entry, paths=[".", "src"])
    first_half = event(miss=True, wants_literals=True, entry=entry.replace("f8", "i8"))
    path = write(*(event(miss=True, signature=words, **more) for words, more in listed.items()), rejected, first_half)
    data = as_json(path)
    assert [each["signature"] for each in data["uncovered"] if each["signature"] in each["cause"]] == list(listed)
    assert len(data["uncovered"]) == len(listed)
    assert yaml.safe_load(data["manifest"]) == {
        "functions": [{"function": "m:f", "fails": True, "signatures": ["(f8,)"]}]
    }
    assert "would cover the other misses:\nfunctions:\n  # These need under paths: [src]\n" in run(path)
    assert "Misses that no manifest line covers\n  m:f jitwarm record\n    the log has no entry" in run(path)


def test_users_text_cannot_drive_the_terminal(write):
    nasty = "\x1b[2J\r\x9b\udc80[bold]"
    reason = {"text": nasty, "cure": nasty}
    texts = dict.fromkeys(("function", "call_site", "outer_site", "unstored"), nasty)
    output = run(write(event(miss=True, reasons=[reason], **texts)))
    assert output.count(r"\x1b[2J\r\x9b\udc80[bold]") == 10


def test_a_line_cut_off_anywhere_costs_only_itself(write):
    line = json.dumps(
        event(function="m:é", children=[{"function": "m:g", "outcome": "load"}]), ensure_ascii=False
    ).encode()
    for at in range(1, len(line)):
        last = log.read([write(event(), line[:at])])
        assert (len(list(last.events())), last.notes[0].split("log:")[1]) == (1, "2: skipped: the line is cut off")
        followed = log.read([write(line[:at], event(function="m:next"))])
        assert "m:next" in [found.function for found in followed.events()]
        assert log.read([write(line[:at])]).threads == {}


def test_what_was_skipped_is_said_briefly(write):
    output = run(write(event(), *[b'{"version": 1, "fun\n'] * 50), "-q")
    assert output.count("the line is cut off") == 5
    assert output.endswith("skipped 45 more\n")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("seconds", "slow"),
        ("seconds", float("nan")),
        ("function", 7),
        ("outcome", "exploded"),
        ("passes", [["a", 1]]),
        ("children", [3]),
        ("types", "int64"),
        ("reasons", ["text"]),
        ("pid", []),
    ],
)
def test_a_malformed_event_is_skipped_with_its_place_and_field(write, field, value):
    data = as_json(write(event(), event(**{field: value})))
    assert data["totals"]["compiles"] == 1
    assert f'log:2: skipped: "{field}"' in data["notes"][0]


def test_unknown_keys_are_ignored_and_optional_ones_default(write):
    data = as_json(write({"version": 1, "function": "m:f", "outcome": "load", "colour": "red", "saved": None}, b"\n"))
    assert (data["totals"]["loads"], data["notes"]) == (1, [])


def test_an_empty_log_is_no_error(write, tmp_path):
    assert "no compiles" in run(write(), "--trace", tmp_path / "trace")
    assert slices(tmp_path / "trace") == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (event(version=2), "log:1: this is a version 2 log.*upgrade"),
        (b"version: 1\nfunctions: []\n", "log:1: this is not a jitwarm log"),
        (b"\x89PNG\xff\n", "log:1: this is not a jitwarm log"),
        ({"version": 3, "name": "package-lock"}, "log:1: this is not a jitwarm log"),
        (b"[" * 100_000, "log:1: this is not a jitwarm log"),
    ],
    ids=["newer", "manifest", "binary", "other-json", "deep"],
)
def test_a_file_that_cannot_be_read_is_named(write, line, message):
    with pytest.raises(JitwarmError, match=message):
        run(write(line))


def test_a_missing_log_and_an_unwritable_output_are_named(tmp_path):
    with pytest.raises(JitwarmError, match=r"cannot read the log .*absent"):
        run(tmp_path / "absent")
    with pytest.raises(JitwarmError, match=r"cannot write .*absent"):
        run(VERSION_1, "--html", tmp_path / "absent" / "page.html")


def test_a_log_is_never_overwritten(write):
    path = write(event())
    assert "would be overwritten" in run(path, "--trace", path, status=2)
    assert as_json(path)["totals"]["compiles"] == 1


def test_the_trace_has_each_process_with_its_compiles_and_passes(tmp_path):
    run(VERSION_1, "--trace", tmp_path / "trace")
    records = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    processes = {record["pid"]: record["args"]["name"] for record in records if record["name"] == "process_name"}
    assert list(processes.values()) == ["build pid 12", "web pid 12", "web pid 13"]
    assert [(item["name"], item["ts"], item["dur"]) for item in slices(tmp_path / "trace")[:3]] == [
        ("geo.distance:pairwise", 0, 2_000_000),
        ("nopython_type_inference", 125_000, 1_125_000),
        ("geo.distance:norm", 250_000, 750_000),
    ]
    assert [item["args"]["call_site"] for item in records if item.get("cat") == "refused"] == ["app.py:44"]


def test_a_huge_trace_keeps_every_event_and_the_longest_passes(write, tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "_MOST_PASSES", 2)
    passes = [["a", 0, 0.1], ["b", 0.1, 0.3], ["c", 0.4, 0.1], ["d", 0.5, 0.2]]
    run(write(event(passes=passes, children=[event(seconds=0.01)])), "--trace", tmp_path / "trace")
    assert [item["name"] for item in slices(tmp_path / "trace")] == ["m:f", "m:f", "b", "d"]


times = st.floats(0, 3)
leaves = st.builds(event, time=times, seconds=times, passes=st.lists(st.tuples(st.just("p"), times, times), max_size=4))
trees = st.recursive(
    leaves, lambda inner: st.builds(lambda e, c: e | {"children": c}, leaves, st.lists(inner, max_size=3))
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(trees)
def test_slices_nest_whatever_the_clocks_said(tmp_path_factory, tree):
    folder = tmp_path_factory.mktemp("nest")
    (folder / "log").write_text(json.dumps(tree))
    run(folder / "log", "--trace", folder / "trace")
    spans = [(item["ts"], item["ts"] + item["dur"]) for item in slices(folder / "trace")]
    assert len(spans) == json.dumps(tree).count('"m:f"') + json.dumps(tree).count('"p"')
    assert not any(a < c < b < d for a, b in spans for c, d in spans)
    assert all(spans[0][0] <= start <= end <= spans[0][1] for start, end in spans)
