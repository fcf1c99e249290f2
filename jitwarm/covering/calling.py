"""`cover` itself: make the calls, and note what each compiled or raised."""

from __future__ import annotations

import inspect
import itertools
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError
from jitwarm.covering import choosing, progress, splitting
from jitwarm.covering.choosing import Variation
from jitwarm.covering.parts import Group, Piece, as_one_piece
from jitwarm.covering.results import Call, CoverReport
from jitwarm.monitor.watching import watch

MOST_VARIATIONS = 2000

_V = TypeVar("_V", bound=splitting.Variations)


class Cover:
    """`cover(function, *args, **kwargs)` calls `function` with copies of the arguments, and then with each ordinary
    variation of them: read-only, in another layout, in another precision, and with integers for floats or the reverse.

    It returns a `CoverReport`. An error in a variation goes into the report; an error in the first call is raised.
    """

    def __call__(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> CoverReport:
        if not callable(function):
            raise TypeError(f"cover takes a function and then its arguments, and was given a {type(function).__name__}")
        title = getattr(function, "__name__", type(function).__name__)
        call = splitting.split_call(function, args, kwargs)
        planned = list(itertools.islice(choosing.variations(call), MOST_VARIATIONS + 1))
        if len(planned) > MOST_VARIATIONS:
            raise ValueError(
                f"the arguments of {title} have more than {MOST_VARIATIONS} variations. Give cover a sample with "
                "fewer columns or items, or bind the arguments that never vary with functools.partial"
            )
        with progress.display(f"cover {title}") as show:
            show("as given", 0, len(planned) + 1)
            with watch() as watched:
                _run(function, *call.build({}))
            report = CoverReport([Call("as given", watched.events)])
            _try_all(function, call, planned, report, show)
        return report

    def register(self, kind: type) -> Callable[[_V], _V]:
        """Decorates a function that takes a copy of a `kind`, and yields a name and a value for each variation."""
        if not isinstance(kind, type):
            raise TypeError("cover.register takes a class, as in `@jitwarm.cover.register(Image)`")

        def decorator(variations: _V) -> _V:
            splitting.registered.variations.append((kind, variations))
            return variations

        return decorator

    def variations(self, value: object) -> Iterator[tuple[str, Any]]:
        """The name of each form that `value` can take as a whole, with a copy in that form."""
        for form, change in as_one_piece(splitting.split("the value", value)).changes.items():
            yield form, change.make()


cover = Cover()


def _try_all(
    function: Callable[..., object],
    call: Group,
    planned: list[Variation],
    report: CoverReport,
    show: Callable[[str, int, int], None],
) -> None:
    effects = {variation.effect for variation in planned}
    rejected: set[tuple[Piece, str]] = set()
    for variation in planned:  # the loop appends to this list
        show(variation.name, len(report), len(planned) + 1)
        report.append(result := _try(function, call, variation))
        if result.error is None:
            continue
        if len(variation.chosen) == 1:
            rejected |= variation.effect
        elif (rest := choosing.without(variation, rejected)).chosen and rest.effect not in effects:
            effects.add(rest.effect)
            planned.append(rest)


def _try(function: Callable[..., object], call: Group, variation: Variation) -> Call:
    args, kwargs = call.build(variation.chosen)
    # The user did not write this call, so its warnings are noise. Under `-W error` they would also stop its compiles.
    with watch() as watched, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            _run(function, args, kwargs)
        except JitwarmError:  # such as strict mode's refusal, which is no verdict on the variation
            raise
        except (Exception, SystemExit) as error:
            *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
            if innermost.f_code is not _run.__code__:  # in `_run`, a jitted `raise` looks like an interrupt
                faults.expected(error)
            traceback.clear_frames(error.__traceback__)  # or the report would keep every copy of the arguments
            return Call(variation.name, watched.events, error)
    return Call(variation.name, watched.events)


def _run(function: Callable[..., object], args: list[object], kwargs: dict[str, object]) -> None:
    """The body of a coroutine or a generator runs only after the call has returned. A generator may have no end."""
    result = function(*args, **kwargs)
    if inspect.iscoroutine(result):
        import asyncio

        asyncio.run(result)
    elif inspect.isgenerator(result):
        next(result, None)
        result.close()
