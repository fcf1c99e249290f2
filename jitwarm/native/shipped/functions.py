"""What stands in the package for a `jit` function, for a factory, and for a function that has no usable code here."""

from __future__ import annotations

import functools
import sys
from types import MethodType
from typing import TYPE_CHECKING, Any

from . import argument_types, choosing, code, constants, core, originals, package

if TYPE_CHECKING:
    import inspect
    from collections.abc import Callable

    from .index import Member, Shown, Signature

_STAR_ARGS = 2  # inspect.Parameter.VAR_POSITIONAL


class _Text(str):
    """The `repr` of a default that could not be shipped."""

    __repr__ = str.__str__


loop_users: dict[object, Callable[[str], None]] = {}
"""By ufunc: what puts the loop with a given signature in use."""


def use_loops_of(signature: Signature) -> None:
    """Numba would now compile this signature, and with it the loops that it needs of lazy ufuncs."""
    for ufunc, text in signature["loops"]:
        if use := loop_users.get(constants.member(*ufunc.split(":"))):
            use(text)


class StandIn:
    """Has the name, docstring and parameters of an original function, and passes it the calls that have no code."""

    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        """With `arguments`, `name` is that of a factory, and this is the function that the factory gives for those."""
        self.__module__, self.__qualname__ = f"{package.NAME}.{module}", name
        self.__name__, self.__doc__ = member["name"], member["doc"]
        self.member, self._home, self._arguments = member, module, arguments
        # Now, as the module may be about to replace its function with this one.
        found = originals.find(module, name, imports=False) if arguments is None else None
        self._original: Any = None if isinstance(found, StandIn) or not sys.modules.get("numba") else found
        self._reported: set[str] = set()

    def original(self) -> Any:
        """None without Numba, or without the source."""
        if self._original is None and package.has_numba():
            found = originals.find(self._home, self.__qualname__)
            if isinstance(found, StandIn) and "first_name" in self.member:
                found = originals.find(*self.member["first_name"].split(":"))
            if not isinstance(found, StandIn):  # the module may have taken this very function for its own
                self._original = found if found is None or self._arguments is None else found(*self._arguments)
        return self._original

    def stands_for(self, function: object) -> bool:
        return any(
            function is each
            for each in (self, self._original, originals.find(self._home, self.__qualname__, imports=False))
        )

    def original_for(self, problem: str, error: type[Exception] = TypeError) -> Any:
        """The function that has to take a call, as this one cannot. Says so once, or raises."""
        problem = f"{self.__module__}.{self.__qualname__} {problem}"
        if (original := self.original()) is None:
            lack = f"{self._home} " + (
                "no longer has the original" if originals.imported(self._home) else "cannot be imported"
            )
            lack = lack if package.has_numba() else "Numba is not installed"
            cause = originals.import_errors.get(self._home) if package.has_numba() else None
            raise error(f"{problem}. It cannot be compiled here, as {lack}.") from cause
        if problem not in self._reported:
            self._reported.add(problem)
            package.report_miss(f"{problem}. The call goes to {self._home}.{self.__qualname__}.")
        return original

    def original_for_types(self, given: choosing.Types, listed: list[choosing.Types]) -> Any:
        signatures = self.member["signatures"]
        nearest = choosing.nearest(given, [types if signatures[n]["code"] else () for n, types in enumerate(listed)])
        hint = "" if nearest is None else f"; the nearest signature is {signatures[nearest]['text']}"
        return self.original_for(f"has no code for {argument_types.texts(given)}{hint}")

    @functools.cached_property
    def types_of_signatures(self) -> list[choosing.Types]:
        return [constants.loads(each["types"]) if each["types"] else () for each in self.member["signatures"]]

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        import inspect

        def load(value: Shown) -> object:
            if value is None:
                return inspect.Parameter.empty
            return _Text(value) if isinstance(value, str) else constants.loads(value)

        parameters = [
            inspect.Parameter(name, kind, default=load(default), annotation=load(annotation))  # type: ignore[arg-type]
            for name, kind, default, annotation in self.member["parameters"]
        ]
        return inspect.Signature(parameters, return_annotation=load(self.member["return_annotation"]))

    @functools.cached_property
    def _numba_type_(self) -> object:
        """Numba asks for this when jitted code calls the function."""
        from . import jitted_callers

        return jitted_callers.numba_type(self)

    def __getattr__(self, name: str) -> Any:
        """Such as `py_func`. A function that hides its own module, as `pkg.smooth` may, also stands for that."""
        if (
            self.__module__.endswith(f".{self.__qualname__}")
            and name in package.index["modules"][self._home]["members"]
        ):
            return constants.member(self._home, name)
        if name.startswith("_") or (original := self.original()) is None:
            raise AttributeError(f"{self.__module__}.{self.__qualname__} has no attribute {name!r}")
        return getattr(original, name)

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[object, ...]:
        if self._arguments is None:
            return constants.member, (self._home, self.__qualname__)
        return constants.member(self._home, self.__qualname__), self._arguments

    def __repr__(self) -> str:
        return f"<compiled function {self.__module__}.{self.__qualname__}>"


class Unbuilt(StandIn):
    """The manifest lists no signature for it, the build has left it out, or its source has changed since."""

    changed_file: str | None = None

    def _original_or_error(self) -> Any:
        if self.changed_file:
            return self.original_for(originals.out_of_date(self.changed_file), RuntimeError)
        return self.original_for("has no code, as the build had no signature for it")

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._original_or_error()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """Such as a ufunc's `reduce`, or a cfunc's `ctypes`."""
        is_out_of_date = self.changed_file and not name.startswith("_")
        return getattr(self._original_or_error(), name) if is_out_of_date else super().__getattr__(name)


class Function(StandIn, core.Dispatcher):
    def __init__(self, module: str, name: str, member: Member, arguments: tuple[object, ...] | None = None) -> None:
        StandIn.__init__(self, module, name, member, arguments)
        parameters = member["parameters"]
        has_star_args = bool(parameters) and parameters[-1][1] == _STAR_ARGS
        core.Dispatcher.__init__(self, tuple(each[0] for each in parameters), member["default_count"], has_star_args)
        self._entry_points: dict[int, Callable[..., object]] = {}

    @property
    def signatures(self) -> list[str]:
        return [each["text"] for each in self.member["signatures"] if each["code"]]

    def entry_point(self, number: int | None) -> Callable[..., object] | None:
        if number is None or not (its_code := self.member["signatures"][number]["code"]):
            return None
        if number not in self._entry_points:
            use_loops_of(self.member["signatures"][number])
            self._entry_points[number] = code.entry_point(its_code, self.__name__)
        return self._entry_points[number]

    def _choose(self, values: tuple[object, ...]) -> tuple[Callable[..., object] | None, bool]:
        """For `dispatch.c`: the entry point, and whether values with the same traits may take it without asking."""
        given, listed = _types_of(values), self.types_of_signatures
        # While Numba looks among the signatures that it has, a plain `int` counts as int64 whatever its size.
        pairs = zip(values, given, strict=True)
        at_first = tuple(argument_types.INT64 if type(value) is int else kind for value, kind in pairs)
        if self.member["is_lazy"]:
            number = choosing.exact(at_first, values, listed)
            if given != at_first and number not in self._entry_points:  # Numba would go on to compile
                number = choosing.exact(given, values, listed)
            is_lasting = given == at_first and not any(kind[0] == "literal" for each in listed for kind in each)
        else:
            number, is_lasting = choosing.converted(at_first, listed)
        return self.entry_point(number), is_lasting and not argument_types.depends_on_more_than_traits(values)

    def _miss(self, values: tuple[object, ...], args: tuple[object, ...], kwargs: dict[str, object] | None) -> object:
        return self.original_for_types(_types_of(values), self.types_of_signatures)(*args, **kwargs or {})


def _types_of(values: tuple[object, ...]) -> choosing.Types:
    return tuple(argument_types.OMITTED if each is core.OMITTED else argument_types.type_of(each) for each in values)


class Factory(StandIn):
    """Gives the functions that the manifest lists with `factory` and `args`."""

    products: list[tuple[tuple[object, ...], Callable[[], object]]]

    def __call__(self, *args: object, **kwargs: object) -> object:
        given = self._with_defaults(args, kwargs)
        for arguments, product in self.products:
            if _same(given, self._with_defaults(arguments, {})):
                return product()
        listed = " or ".join(repr(arguments) for arguments, _ in self.products)
        return self.original_for(f"was built only for the arguments {listed}, not for {given!r}")(*args, **kwargs)

    def _with_defaults(self, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[object, ...]:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        return *bound.args, *bound.kwargs.items()


def _same(given: Any, listed: Any) -> bool:
    """Equal values may compile differently, as 1 and 1.0 do, or 0.0 and -0.0."""
    if isinstance(listed, StandIn):
        return listed.stands_for(given)
    if type(given) is not type(listed):
        return False
    if isinstance(given, tuple | list):
        return len(given) == len(listed) and all(map(_same, given, listed))
    return given is listed or (repr(given) == repr(listed) and (given == listed) is not False)
