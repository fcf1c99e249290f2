"""numba-dpex's array types name a queue of the running process. A manifest lists them in a form that names none."""

from __future__ import annotations

from collections.abc import Callable

from numba.core import types
from numba_dpex.core.types import DpnpNdArray
from numba_dpex.core.types.kernel_api.local_accessor import LocalAccessorType

from jitwarm import sycl  # once it is imported, the types of items and ranges are spelled by their names there too

_USM_TYPES: dict[object, str] = {sycl.Shared: "shared", sycl.Host: "host"}


def on_device(listed: types.Type) -> types.Type:
    """The type that a launch has. A plain array is a dpnp array in the default device's own memory."""
    if type(listed) is types.Array:
        return _dpnp_array(listed, "device")
    if (marker := getattr(listed, "instance_class", None)) in _USM_TYPES:
        return _dpnp_array(listed[0], _USM_TYPES[marker])
    if marker is sycl.Local:
        return LocalAccessorType(listed[0].ndim, listed[0].dtype)
    return _each_member(on_device, listed)


def as_listed(arg: types.Type) -> types.Type:
    """The reverse of `on_device`. An array on another queue than the default has no such form, and stays as it is."""
    if type(arg) not in (DpnpNdArray, LocalAccessorType):
        return _each_member(as_listed, arg)
    array = types.Array(arg.dtype, arg.ndim, arg.layout, readonly=not arg.mutable)
    forms = [array, *(types.BaseTuple.from_types([array], marker) for marker in (*_USM_TYPES, sycl.Local))]
    return next((form for form in forms if on_device(form) == arg), arg)


def _dpnp_array(array: types.Array, usm_type: str) -> DpnpNdArray:
    return DpnpNdArray(array.ndim, array.layout, array.dtype, usm_type=usm_type, readonly=not array.mutable)


def _each_member(convert: Callable[[types.Type], types.Type], arg: types.Type) -> types.Type:
    return types.BaseTuple.from_types(list(map(convert, arg))) if isinstance(arg, types.BaseAnonymousTuple) else arg
