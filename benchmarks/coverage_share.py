"""The share of ordinary requests that a strict run serves, after a plain recording and after `jitwarm.cover`.

    python benchmarks/coverage_share.py [--folder DIR] [--only plain|cover] [--workload] [LIBRARY ...]

Each file in coverage_requests/ has the TRAINING calls and the REQUESTS of one library, which must be installed.
This file is not named coverage.py, as Numba would then import it in the place of the package of that name.
"""

from __future__ import annotations

import argparse
import json
import math
import resource
import shutil
import tempfile
from pathlib import Path

from bench import Bench

REQUESTS = Path(__file__).parent / "coverage_requests"
LIBRARIES = sorted(path.stem.removesuffix("_requests") for path in REQUESTS.glob("*_requests.py"))

TRAIN = """\
import jitwarm
import service

for operation, *arguments in service.TRAINING:
    {call}
"""
CALLS = {"plain": "operation(*arguments)", "cover": "print(len(jitwarm.cover(operation, *arguments)))"}

SERVE = """\
import json
import os

import jitwarm
import service

answers = {}
for name, request in service.REQUESTS.items():
    try:
        answers[name] = request()
    except jitwarm.UnplannedCompileError as error:
        answers[name] = error.function + error.signature
print(json.dumps(answers), flush=True)
os._exit(0)  # or the strict run would raise the first refusal again as it ends
"""


def cpu_seconds() -> float:
    """Of all the processes that have ended so far, with their workers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(bench: Bench, library: str, way: str, expected: dict[str, float], options: list[str]) -> None:
    """The strict run gets a store that only `warm` has filled."""
    bench.write("train.py", TRAIN.format(call=CALLS[way]))
    manifest, store = "manifest.yaml", way + "".join(options)
    calls = bench.jitwarm("record", *options, "--replace", "-o", manifest, "train.py", store="recording").output.split()
    started = cpu_seconds()
    bench.jitwarm("warm", manifest, "-j", 1, store=store)
    seconds = cpu_seconds() - started
    strict = bench.jitwarm("run", "--manifest", manifest, "--strict", "--no-compile", "serve.py", store=store)
    answers = json.loads(strict.output)
    refused = {name: answer for name, answer in answers.items() if isinstance(answer, str)}
    for name in answers.keys() - refused.keys():
        if not math.isclose(answers[name], expected[name], rel_tol=1e-12):
            raise RuntimeError(f"{library}, {name}: {answers[name]}, where plain Numba gives {expected[name]}")
    print(
        f"{library}, {way}: {len(answers) - len(refused)} of {len(answers)} served, built in {seconds:.0f} s of CPU"
        + (f"; {sum(map(int, calls))} calls" if calls else ""),
        flush=True,
    )
    for name, compile in refused.items():
        print(f"    refused {name}: {compile[:200]}", flush=True)


def plain_numbas_answers(bench: Bench) -> dict[str, float]:
    kept = bench.folder / "answers.json"
    if not kept.exists():
        kept.write_text(bench.python("serve.py").output)
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("libraries", nargs="*", metavar="LIBRARY", help=f"of {', '.join(LIBRARIES)}; by default all")
    parser.add_argument("--folder", type=Path, help="keep the stores here; the times of a later run are then of loads")
    parser.add_argument("--only", choices=CALLS)
    parser.add_argument("--workload", action="store_true", help="record the command, and not recipes")
    options = parser.parse_args()
    if unknown := set(options.libraries) - set(LIBRARIES):
        parser.error(f"there are no requests for {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as temporary:
        for library in options.libraries or LIBRARIES:
            bench = Bench((options.folder or Path(temporary)).resolve() / library, repeat=1)
            bench.folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(REQUESTS / f"{library}_requests.py", bench.folder / "service.py")
            bench.write("serve.py", SERVE)
            expected = plain_numbas_answers(bench)
            for way in [options.only] if options.only else CALLS:
                measure(bench, library, way, expected, ["--workload"] * options.workload)


if __name__ == "__main__":
    main()
