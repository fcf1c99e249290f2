"""Start the pool of `threads.c`. The functions that divide a loop's range are Numba's own."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import TYPE_CHECKING

from . import core, package

if TYPE_CHECKING:
    from collections.abc import Callable

_OWN = {
    "numba_parallel_for": "parallel_for",
    "get_num_threads": "thread_count",
    "set_num_threads": "set_thread_count",
    "get_thread_id": "thread_id",
}


def address_of(symbol: str) -> int:
    return core.c_helpers.get(_OWN.get(symbol, symbol)) or getattr(package.extension("workqueue"), symbol)


def _default_count() -> int:
    text = os.environ.get("NUMBA_NUM_THREADS", "").strip() or str(len(os.sched_getaffinity(0)))
    if not text.isdecimal() or not 1 <= int(text) < 1 << 16:
        raise ValueError(f"NUMBA_NUM_THREADS must be a number of threads, not {text!r}")
    return int(text)


_start = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int)(address_of("start_threads"))
_start(_default_count(), package.index["thread_count"])

_get, _set = ctypes.CFUNCTYPE(ctypes.c_size_t), ctypes.CFUNCTYPE(None, ctypes.c_size_t)
_get_count, _set_count = _get(address_of("get_num_threads")), _set(address_of("set_num_threads"))
_get_chunk, _set_chunk = _get(address_of("get_parallel_chunksize")), _set(address_of("set_parallel_chunksize"))


def following_numba(entry_point: Callable[..., object]) -> Callable[..., object]:
    """Once Numba's own pool runs, its `set_num_threads` and `set_parallel_chunksize` apply here, and the reverse."""

    def call(*args: object, **kwargs: object) -> object:
        numbas = sys.modules.get("numba.np.ufunc.parallel")
        if numbas is None or not getattr(numbas, "_is_initialized", False):
            return entry_point(*args, **kwargs)
        _set_count(count := numbas.get_num_threads())
        _set_chunk(chunk := numbas.get_parallel_chunksize())
        try:
            return entry_point(*args, **kwargs)
        finally:
            if (_get_count(), _get_chunk()) != (count, chunk):
                numbas.set_num_threads(min(_get_count(), numbas.NUM_THREADS))
                numbas.set_parallel_chunksize(_get_chunk())

    return call
