"""Jitclasses and StructRef proxies. Python reaches them through small jitted functions that Numba generates."""

from __future__ import annotations

import inspect
import sys
import weakref
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, TypeGuard

import numba
from numba.core import types
from numba.experimental.jitclass import boxing
from numba.experimental.jitclass.base import JitClassType

from jitwarm.core import faults, origins
from jitwarm.core.backend import Resolve, Verdict
from jitwarm.core.compiling import taking_notes
from jitwarm.core.errors import ResolveError, SignatureError
from jitwarm.core.graph import Fingerprinter, Node
from jitwarm.core.patches import Patches
from jitwarm.core.request import Request, Types
from jitwarm.core.state import Part, process
from jitwarm.targets.base import rejected
from jitwarm.targets.cpu import jit
from jitwarm.targets.cpu.base import CpuBackend
from jitwarm.targets.cpu.jit_request import JitRequest

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher
    from numba.experimental.structref import StructRefProxy

    from jitwarm.core.patches import Original


class _StandIns(Part):
    """Copies of the jitted functions that Numba has yet to make for a class. Equal code gives them the same keys."""

    def __init__(self) -> None:
        self.by_class: weakref.WeakKeyDictionary[type, dict[tuple[str, str], Dispatcher]] = weakref.WeakKeyDictionary()


_stand_ins = process.add(_StandIns())


def _is_proxy(thing: object) -> TypeGuard[type[StructRefProxy]]:
    module = sys.modules.get("numba.experimental.structref")
    return module is not None and isinstance(thing, type) and issubclass(thing, module.StructRefProxy)


def _method_behind(thing: object) -> Dispatcher | None:
    """The jitted function behind a method of a jitclass instance."""
    if isinstance(thing, FunctionType) and origins.home(thing) == boxing.__name__ and thing.__closure__:
        return thing.__closure__[0].cell_contents
    return None


def _proxy_constructor(cls: type[StructRefProxy]) -> Dispatcher:
    """A StructRef proxy's jitted constructor. Numba makes it at the first call; until then, return a stand-in."""
    if (made := getattr(cls, "_StructRefProxy__numba_ctor", None)) is not None:
        return made
    new = sys.modules["numba.experimental.structref"].StructRefProxy.__new__
    code = next(constant for constant in new.__code__.co_consts if isinstance(constant, CodeType))
    function = FunctionType(code, new.__globals__, closure=(CellType(cls),))
    function.__qualname__ = f"{new.__qualname__}.<locals>.{code.co_name}"
    return _stand_ins.by_class.setdefault(cls, {}).setdefault(("__new__", "constructor"), numba.njit(function))


def _member(cls: JitClassType, name: str, role: str) -> Dispatcher:
    """The jitted function for a "method" or a "setter". Numba makes them with the class's box."""
    box = boxing._cache_specialized_box.get(cls.class_type.instance_type)
    if box is not None:
        return _method_behind(vars(box)[name]) if role == "method" else vars(box)[name].fset
    made = _stand_ins.by_class.setdefault(cls, {})
    if (name, role) not in made:
        method = cls.class_type.methods.get(name) or cls.class_type.static_methods.get(name)
        generated = _method_behind(boxing._generate_method(name, method)) if method else boxing._generate_setter(name)
        made[name, role] = generated
    return made[name, role]


def _specialize_box(original: Original, instance_type: types.ClassInstanceType) -> object:
    # The box's getters belong to the class. They are not callees of the first function to return an instance.
    with taking_notes(None):
        return original(instance_type)


class Classes(CpuBackend):
    """Owns a class, a method of an instance, and the pair `(jitclass, "member")` that a manifest names."""

    def owns(self, thing: object) -> bool:
        if type(thing) is tuple:
            return len(thing) == 2 and isinstance(thing[0], JitClassType) and isinstance(thing[1], str)
        return isinstance(thing, JitClassType) or _is_proxy(thing) or _method_behind(thing) is not None

    def inspect(self, request: Request, show: str, debug: bool) -> str | bytes | None:
        """The user's own method, not the function that Numba generates to call it."""
        instance, name = next(iter(request.args), None), request.label.rpartition(".")[2]
        if isinstance(instance, types.ClassInstanceType) and (method := instance.class_type.jit_methods.get(name)):
            request = JitRequest(method, method.fold_argument_types((instance, *request.shown_args), {})[1])
        return super().inspect(request, show, debug)

    def fingerprint(self, reader: Fingerprinter, node: Node) -> None:
        """Compiled code reaches a class only through its Numba type, which the key reads by itself."""

    def hook_store(self, patches: Patches) -> None:
        patches.wrap(boxing, "_specialize_box", _specialize_box)

    def predict(self, thing: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Verdict:
        if not isinstance(thing, JitClassType):
            dispatcher = _proxy_constructor(thing) if _is_proxy(thing) else _method_behind(thing)
            return jit.BACKEND.predict(dispatcher, args, kwargs)
        try:
            bound = thing._ctor_sig.bind(None, *args, **kwargs)
        except TypeError as error:
            return rejected(error)
        bound.apply_defaults()
        return jit.BACKEND.predict(thing._ctor, bound.args[1:], bound.kwargs)

    def requests(self, thing: object, text: str, resolve: Resolve) -> list[Request]:
        from jitwarm.signature.build import expand
        from jitwarm.targets.cpu.containers import helpers_for

        found: list[Request] = []
        listed = [declared.args for declared in expand(text, None, also_contiguous=True, resolve=resolve)]
        for args in listed:
            if type(thing) is tuple:
                found += _member_requests(thing[0], thing[1], args)
            elif _is_proxy(thing):
                found.append(JitRequest(_proxy_constructor(thing), (types.BaseTuple.from_types(args),)))
            else:
                found += _constructor_requests(thing, args)
        return found + helpers_for(listed[0])

    def present(self, thing: object) -> list[Request]:
        if isinstance(thing, JitClassType):
            return jit.BACKEND.present(thing._ctor)
        return jit.BACKEND.present(_proxy_constructor(thing) if _is_proxy(thing) else _method_behind(thing))


def _constructor_requests(cls: JitClassType, args: Types) -> list[Request]:
    """The class fills in defaults itself, so they arrive as ordinary arguments."""
    parameters = list(cls._ctor_sig.parameters.values())[1:]
    filled = []
    for number, parameter in enumerate(parameters):
        given = args[number] if number < len(args) else None
        if not isinstance(given, types.Type):
            if parameter.default is parameter.empty:
                raise SignatureError(f"{cls.__name__} needs a type for {parameter.name}, which has no default")
            given = numba.typeof(parameter.default)
        filled.append(given)
    if len(args) > len(parameters):
        raise SignatureError(f"{cls.__name__} takes {len(parameters)} arguments, but the signature has {len(args)}")
    return [JitRequest(cls._ctor, tuple(filled))]


def _member_requests(cls: JitClassType, name: str, args: Types) -> list[Request]:
    class_type = cls.class_type
    instance = class_type.instance_type
    if name == "__init__":
        return _constructor_requests(cls, args)
    if name in class_type.static_methods:
        direct = JitRequest(class_type.jit_static_methods[name], args)
        return [direct, JitRequest(_member(cls, name, "method"), (instance, types.BaseTuple.from_types(args)))]
    if name in class_type.methods:
        given = tuple(arg for arg in args if isinstance(arg, types.Type))  # defaults are simply not passed
        wanted = len(inspect.signature(class_type.methods[name]).parameters) - 1
        if given[:1] == (instance,) and len(given) > wanted:  # the signature includes `self`
            given = given[1:]
        try:
            inspect.signature(class_type.methods[name]).bind(instance, *given)
        except TypeError as error:
            faults.expected(error)
            raise SignatureError(f"{error}: list the types of the arguments after self") from None
        return [JitRequest(_member(cls, name, "method"), (instance, types.BaseTuple.from_types(given)))]
    if name not in class_type.struct and name not in class_type.jit_props:
        raise ResolveError(f"{cls.__name__} has no method, property or field {name}")
    settable = name in class_type.struct or "set" in class_type.jit_props[name]
    holds_numbers = isinstance(class_type.struct.get(name), types.Number | types.Boolean | types.Array)
    if args[:1] == (instance,) and (len(args) > 1 or holds_numbers or not settable):  # the signature includes `self`
        args = args[1:]
    if not args:
        return []  # Numba compiles every getter along with the constructor
    if not settable or len(args) > 1:
        raise SignatureError("list () to read it" + ", or the type of one value to set it" * settable)
    return [JitRequest(_member(cls, name, "setter"), (instance, *args))]


BACKEND = Classes()
