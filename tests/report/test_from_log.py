"""`record --from-log`, on the logs of a strict program that ran in another folder, which has since gone."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

FILES = {
    "src/k.py": """
        @njit
        def f(x): return x + 1
        @njit
        def renamed(x): return x
        def make(n): return njit(lambda x: x * n)
        def lookup(table): return njit(lambda i: table[i])
        def greet(text): return njit(lambda: len(text))
        @njit
        def rows(table): return len(table)
    """,
    "src/job.py": """
        @njit
        def step(x): return x + 2
        with open("effects", "w") as file: file.write("once")
    """,
    "site-packages/lib.py": """
        @njit
        def _kernel(_0): return _0[0]
        def first(column): return _kernel(np.asarray(column))
    """,
    "src/app.py": """
        import concurrent.futures, json, os, sys, jitwarm, job, k, lib
        secret = os.environ["TOKEN"]
        @njit
        def own(x): return x + 3
        os.chdir("src")
        calls = {
            "listed": lambda: (k.f(1), lib.first([1.0])),
            "mine": lambda: k.f(np.int32(1)),
            "pooled": lambda: concurrent.futures.ThreadPoolExecutor().submit(k.f, np.int16(1)).result(),
            "library": lambda: lib.first([1]),
            "closures": lambda: k.make(1)(2),
            "equal closure": lambda: k.make(1.0)(2),
            "script": lambda: own(1),
            "job": lambda: job.step(1),
            "renamed": lambda: k.renamed(1),
            "bad request": lambda: k.f(None),
            "array": lambda: k.lookup(np.arange(3))(1),
            "secret closure": lambda: k.greet(secret)(),
            "secret field": lambda: k.rows(np.zeros(1, [(secret, "f8")])),
        }
        refusals = {}
        for name, call in calls.items():
            try: call()
            except jitwarm.UnplannedCompileError as error: refusals[name] = str(error)
        print(json.dumps(refusals))
    """,
    "m.yaml": """
        paths: [src]
        scripts: {job: src/job.py}
        functions:
          - {function: "k:f", signatures: [(int64)]}
          - {function: "lib:_kernel", signatures: ["(float64[::1],)"]}
    """,
}
TARGET = "deploy/m.yaml"


def serve(project, manifest, log):
    options = "--manifest", manifest, "--strict", "--log", log
    return json.loads(project.jitwarm("run", *options, "src/app.py", status=None).stdout)


def place(project):
    paths = [project.environment()["PYTHONPATH"], project.folder / "site-packages"]
    project.env = {"TOKEN": "hiddenQtext", "PYTHONPATH": ":".join(map(str, paths))}


@pytest.fixture(scope="module")
def merged(module_project):
    """The refusals in production, and what merging them said."""
    project = module_project.write(FILES)
    place(project)
    refusals = serve(project, "m.yaml", project.root / "log")
    project.folder = project.folder.rename(project.root / "checkout")
    place(project)
    (project.folder / "effects").unlink()
    source = project.read("src/k.py")
    (project.folder / "src/k.py").write_text(source.replace("renamed", "other"))
    project.write({TARGET: "version: 1  # kept\n", "damaged": '{"version": 1, "pid": 3, "fun\n'})
    done = project.jitwarm("record", "--from-log", "damaged", "../log", "-o", TARGET, "--require-all", status=1)
    has_repeated_work = (project.folder / "effects").exists()
    (project.folder / "src/k.py").write_text(source)
    return refusals, done.stderr, has_repeated_work


def test_a_library_is_called_from_my_line_and_its_arguments_are_not_mine(merged):
    refusals = merged[0]
    assert "lib.py:4 from app.py:11\n  _0: int64 elements" in refusals["library"]
    assert "Pass" not in refusals["library"]
    assert "called at app.py:9\n" in refusals["mine"]
    assert "Pass np.int64(x)" in refusals["mine"] and "Pass np.int64(x)" in refusals["pooled"]


def test_what_is_not_merged_is_listed_with_its_cause(merged, module_project):
    said = merged[1]
    problems = [line.split("not merged: ")[1] for line in said.splitlines() if "not merged" in line]
    expected = ["k:f (none,): TypingError", "k:greet.", "k:lookup.", "k:renamed (int64,): ", "k:rows "]
    assert [each[: len(start)] for each, start in zip(problems, expected, strict=True)] == expected
    assert "text that is not in the source" in problems[4] and "damaged:1: skipped: the line is cut off" in said
    assert said.endswith(f"7 missed signatures listed, and 5 could not be; written to {TARGET}\n")
    assert "hiddenQ" not in said + module_project.read("../log") + module_project.read(TARGET)


def test_the_next_build_serves_all_that_was_merged(merged, module_project):
    project, text = module_project, module_project.read(TARGET)
    assert not merged[2] and "# kept" in text
    assert (yaml.safe_load(text)["scripts"], yaml.safe_load(text)["paths"]) == (
        {"job": "../src/job.py"},
        [".", "../src"],
    )
    project.jitwarm("record", "-o", TARGET, "--check", "--only", "k:make*", "--from-log=../log")
    shutil.rmtree(project.store)
    project.jitwarm("warm", TARGET, "-j", 1)
    left = {"listed", "renamed", "bad request", "array", "secret closure", "secret field"}
    assert set(serve(project, TARGET, "next.jsonl")) == left
    assert not any(each["unwarmed"] for each in project.log("next.jsonl"))


def test_a_log_of_the_first_release_merges(project):
    project.write({"geo/distance.py": "@njit\ndef pairwise(points, k): return k"})
    log = Path(__file__).parents[1] / "data" / "version-1.jsonl"
    project.jitwarm("record", "--from-log", log, "-o", "m.yaml", "--store", "off")
    signatures = ["(array(float64, 2d, A), int64)", "(float32[:, ::1], int64)"]
    assert yaml.safe_load(project.read("m.yaml"))["functions"][0]["signatures"] == signatures


def test_bad_usage_and_a_file_that_is_no_log_write_nothing(project):
    entry = "  - {function: '__main__:f', script: ../gone.py, signatures: [(int64)]}"
    miss = {"version": 1, "function": "__main__:f", "outcome": "refused", "entry": entry}
    project.write({"app.py": "", "empty": "", "log": json.dumps(miss)})
    for words, status, said in [
        (["--from-log"], 2, "--from-log needs a value"),
        (["--from-log", "empty", "--replace"], 2, "cannot go with --replace"),
        (["--from-log", "empty", "-m", "app"], 2, "runs no program"),
        (["--from-log", "empty", "app.py"], 1, "app.py:1: this is not a jitwarm log"),
        (["--from-log", "empty"], 0, "no miss is logged"),
        (["--from-log", "log"], 0, "its script gone.py is not here"),
    ]:
        assert said in project.jitwarm("record", "-o", "m.yaml", *words, status=status).stderr
    assert not (project.folder / "m.yaml").exists()
