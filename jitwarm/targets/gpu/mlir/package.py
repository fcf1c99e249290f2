"""Facts about numba-cuda-mlir that both its requests and its keys need."""

from __future__ import annotations

from typing import Any

TRIGGER = "numba_cuda_mlir.cuda"


def is_annotated(dispatcher: Any) -> bool:
    return bool(dispatcher.py_func.__annotations__.keys() - {"return"})
