from collections.abc import Callable
from typing import Any

CPU_LEVEL: int
OMITTED: object
c_helpers: dict[str, int]

class Dispatcher:
    def __init__(self, parameters: tuple[str, ...], default_count: int, has_star_args: bool, /) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> Any: ...
    def fold(self, *args: object, **kwargs: object) -> tuple[Any, ...]: ...

def set_handlers(
    load_constant: Callable[[bytes], object],
    build_exception: Callable[[bytes, tuple[object, ...]], object],
    numba_stand_in: object,
    /,
) -> None: ...
def call_keeping_errors(function: Callable[..., object], arguments: tuple[object, ...], /) -> object: ...
def intercept_calls(ufunc: object, call: Callable[..., object], /) -> None: ...
