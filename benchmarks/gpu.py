"""All that needs a real GPU, in one command: the GPU tests, both CUDA examples, and the time of a first launch.

Run it in a clone. It needs numba-cuda, click, rich, PyYAML, psutil and pytest, and jitwarm need not be installed.
Every part runs even if an earlier one fails, and the exit status is 1 if any did.
"""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import ROOT, Bench, printed, seconds

# In a child, so that this process holds no context: in the exclusive compute mode, it would shut out all the others.
MACHINE = """
import numba, numba_cuda
from numba import cuda
from numba.cuda.cudadrv import driver, runtime
for gpu in cuda.gpus:
    print(f"{gpu.name}, compute capability {'.'.join(map(str, gpu.compute_capability))}")
print("driver for CUDA %d.%d," % driver.driver.get_version(), "toolkit %d.%d," % runtime.get_version(), end=" ")
print(f"numba-cuda {numba_cuda.__version__}, Numba {numba.__version__}")
"""

# The context is opened and the data copied before the clock starts, as they cost the same every way.
FIRST_LAUNCH = """
import math, sys, time, warnings
import numpy as np
from numba import cuda
warnings.filterwarnings("ignore", "Grid size")
if sys.argv[1] == "store":
    import jitwarm
    jitwarm.enable()

@cuda.jit(device=True)
def damped(x):
    return math.exp(-x) * math.cos(x)

@cuda.jit(cache=sys.argv[1] == "cache")
def kernel(values):
    i = cuda.grid(1)
    if i < values.size:
        values[i] = damped(values[i])

values = cuda.to_device(np.linspace(0, 1, 1024, dtype=np.float32))
started = time.perf_counter()
kernel[4, 256](values)
cuda.synchronize()
print(time.perf_counter() - started, values.copy_to_host().sum(dtype=np.float64))
"""
WAYS = {"plain": "plain numba-cuda", "cache": "its `cache=True`", "store": "jitwarm's store"}


def describe_machine(bench: Bench) -> None:
    print(bench.python("-c", MACHINE).output, end="")


def run_tests(bench: Bench) -> None:
    # The project's own options need pytest-xdist.
    options = "-o", "addopts=--import-mode=importlib", "-p", "no:cacheprovider", "-q", "-m", "gpu"
    if status := subprocess.call([sys.executable, "-m", "pytest", *options, "tests/targets/gpu"], cwd=ROOT):
        raise RuntimeError(f"pytest exited with {status}")


def run_example(name: str, bench: Bench) -> None:
    """Warm it for the GPU that is present, and run it on both targets with compiling forbidden."""
    copy = Bench(Path(shutil.copytree(ROOT / "examples" / name, bench.folder / name)), 1)
    print(copy.jitwarm("warm", "manifest.yaml").output.splitlines()[-1])
    strictly = "run", "--manifest", "manifest.yaml", "--strict", "--no-compile", "app.py"
    on_cpu, on_gpu = (copy.jitwarm(*strictly, target).output for target in ("cpu", "cuda"))
    print(on_gpu, end="")
    if on_gpu.splitlines()[1:] != on_cpu.splitlines()[1:]:
        raise RuntimeError(f"the CPU's results differ:\n{on_cpu}")


def time_first_launch(bench: Bench) -> None:
    program = bench.write("first_launch.py", FIRST_LAUNCH)
    runs = [functools.partial(bench.python, program, way) for way in WAYS]
    for run in runs:  # fills both caches
        run()
    groups = bench.in_turns(*runs)
    print(f"| median of {bench.repeat} | first launch | whole process |\n|---|---|---|")
    for name, samples in zip(WAYS.values(), groups, strict=True):
        launch, whole = statistics.median(printed(samples)), statistics.median(seconds(samples))
        print(f"| {name} | {launch * 1000:.0f} ms | {whole:.2f} s |")
    if len(sums := {each for samples in groups for each in printed(samples, 1)}) != 1:
        raise RuntimeError(f"the results differ: {sums}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=7, help="timed runs of each way to launch (default: 7)")
    repeat = max(1, parser.parse_args().repeat)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    examples = {f"examples/{name}": functools.partial(run_example, name) for name in ("distances", "photons")}
    parts = {"machine": describe_machine, "tests": run_tests, **examples, "first launch": time_first_launch}
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            print(f"\n## {name}\n", flush=True)
            try:
                part(Bench(Path(folder), repeat))
            except RuntimeError as error:
                if part is describe_machine:
                    print("numba-cuda is missing, or finds no GPU:", *str(error).strip().splitlines()[-12:], sep="\n  ")
                    return 1
                print(error)
                failed.append(name)
    print(f"\nfailed: {', '.join(failed)}" if failed else "\nall passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
