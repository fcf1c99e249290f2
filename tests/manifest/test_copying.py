"""Values in captures keep all that shapes the compiled code."""

import ctypes
import datetime

import numba
import numpy as np
import pytest

from jitwarm.manifest.resolve import capture, copying
from jitwarm.signature.names import import_object

GRID = np.arange(24.0).reshape(4, 6)
ARRAYS = {
    "Fortran": GRID.T,
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-2],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "read-only": np.frombuffer(GRID.tobytes()),
    "unaligned": np.frombuffer(bytearray(range(25)), offset=1),
    "field": np.array([(1, 2.0), (3, 4.0)], "i1, f8")["f1"],
    "records": np.array([(1, 2.0)] * 3, np.dtype("i1, f8", align=True))[::2].view(np.recarray),
    "empty": GRID[:0, ::2],
    "no dimensions": np.array(2.5),
    "dates": np.arange(6).astype("M8[s]")[::3],
    "strings": np.array(["ab", "c", "def"])[::2],
}


def copied(value, tmp_path):
    function = numba.njit(lambda: value)
    data = copying.copy(function, [], None, deep=0).data
    (path := tmp_path / "f.capture").write_bytes(capture.encode(data, {"modules": {}, "script": []}))
    return capture.load(str(path), lambda module: None, import_object)[0].py_func()


def layout(array):
    return type(array), array.dtype, array.shape, array.strides, array.flags.aligned, array.flags.writeable


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_keeps_its_layout(tmp_path, name):
    array = copied(ARRAYS[name], tmp_path)
    assert layout(array) == layout(ARRAYS[name]) and array.tolist() == ARRAYS[name].tolist()


def test_a_large_array_is_captured_without_its_contents(tmp_path):
    table = np.ones((500, 1000))[:, ::2]
    first, second = copied((table, table), tmp_path)
    assert first is second and layout(first) == layout(table)
    assert (tmp_path / "f.capture").stat().st_size < 2000


def test_a_ctypes_function_keeps_its_type(tmp_path):
    callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double), ctypes.c_void_p)(print)
    assert numba.typeof(copied(callback, tmp_path)) == numba.typeof(callback)


def test_a_cffi_function_keeps_its_type(tmp_path):
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef("double modf(double, double *);")
    function = ffi.dlopen("m").modf
    assert numba.typeof(copied(function, tmp_path)) == numba.typeof(function)


def test_a_capsule_keeps_its_name(tmp_path):
    assert '"datetime.datetime_CAPI"' in repr(copied(datetime.datetime_CAPI, tmp_path))
