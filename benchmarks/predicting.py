"""What `vary` costs a start, and `jitwarm predict` beside `jitwarm check --stored`."""

from __future__ import annotations

import json
from collections.abc import Iterator

from bench import Bench, Row, check_equal, seconds

_KERNEL = "@njit\ndef f{0}(a, by): return a[0, 0] * by + {0}\n"
_PROGRAM = "import numpy, kernels\nprint(kernels.f0(numpy.ones((2, 2)), 2.0))\n"


def _write(bench: Bench, functions: int, manifest: str, **more: object) -> None:
    bench.write("kernels.py", "from numba import njit\n" + "".join(map(_KERNEL.format, range(functions))))
    entries = [{"function": f"kernels:f{n}", "signatures": ["(float64[:, ::1], float64)"]} for n in range(functions)]
    bench.write(manifest, json.dumps({"functions": entries, **more}))
    bench.jitwarm("warm", manifest)


def start_with_neighbours(bench: Bench) -> Iterator[Row]:
    _write(bench, 20, "plain.yaml")
    _write(bench, 20, "varied.yaml", vary=["readonly", "layout", "precision", "integers"])
    bench.write("app.py", _PROGRAM)
    plain, varied = bench.in_turns(
        lambda: bench.jitwarm("run", "--manifest", "plain.yaml", "--strict", "app.py"),
        lambda: bench.jitwarm("run", "--manifest", "varied.yaml", "--strict", "app.py"),
        times=10,
    )
    check_equal(plain, varied)
    yield Row("a start with 180 neighbours, beside none", seconds(plain), seconds(varied), "at most", 1.05)


def predict(bench: Bench) -> Iterator[Row]:
    _write(bench, 500, "m.yaml")
    checks, predictions = bench.in_turns(
        lambda: bench.jitwarm("check", "--stored", "m.yaml"), lambda: bench.jitwarm("predict", "m.yaml")
    )
    yield Row("predict on 500 signatures, beside check --stored", seconds(checks), seconds(predictions), "at most", 2)


MEASURES = {"vary": start_with_neighbours, "predict": predict}
