"""The signature language, against the types that Numba itself makes."""

import array
import collections
import ctypes
import enum
import pickle
import subprocess
import sys
import typing

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import types
from numba.experimental import jitclass, structref

from jitwarm.core import redaction
from jitwarm.core.errors import ResolveError, SignatureError
from jitwarm.signature import syntax, words
from jitwarm.signature.build import expand, parse
from jitwarm.signature.meaning import meanings
from jitwarm.signature.names import importable_name
from jitwarm.signature.spell import describe, spell
from jitwarm.signature.words import OMITTED

pytestmark = pytest.mark.filterwarnings("ignore:First-class function type")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
PARTICLE = np.dtype([("mass", "f8"), ("charge", "i1")])


class Annotated(typing.NamedTuple):
    count: int
    weight: float


@numba.njit
def double(x):
    return 2 * x


@numba.vectorize
def halve(x):
    return x / 2


renamed = numba.njit(lambda x: x)


@jitclass([("count", types.int64)])
class Counter:
    def __init__(self):
        self.count = 0


@structref.register
class BoxType(types.StructRef):
    pass


class IntervalType(types.Type):
    def __init__(self, bits):
        super().__init__(f"Interval{bits}")


interval_type = IntervalType(64)

numbers = st.sampled_from([*sorted(types.number_domain, key=str), types.boolean])
times = st.builds(
    lambda cls, unit: cls(unit),
    st.sampled_from([types.NPDatetime, types.NPTimedelta]),
    st.sampled_from(words.TIME_UNITS),
)
field_dtypes = st.recursive(
    st.sampled_from(["f8", "i1", "c8", "S3", "U2", "M8[ns]", "(2,3)f4", "?"]).map(np.dtype),
    lambda inner: st.builds(
        lambda fields, align: np.dtype(list(fields.items()), align=align),
        st.dictionaries(st.text(min_size=1, max_size=4), inner, min_size=1, max_size=3),
        st.booleans(),
    ),
    max_leaves=4,
)
elements = numbers | times | field_dtypes.filter(lambda dtype: not dtype.shape).map(numba.from_dtype)
arrays = st.builds(
    types.Array, elements, st.integers(0, 4), st.sampled_from("CFA"), readonly=st.booleans(), aligned=st.booleans()
)
others = st.sampled_from(
    [
        *(types.unicode_type, types.voidptr, types.slice2_type, types.slice3_type, types.range_state64_type),
        *map(numba.typeof, [double, Colour.RED, Level.LOW, Point, Colour, np.float32, np.dtype("i2"), b"", Ellipsis]),
        *(Counter.class_type, Counter.class_type.instance_type, interval_type, types.npy_rng),
    ]
)
literals = (st.integers(-(2**63), 2**63 - 1) | st.booleans() | st.text(max_size=5)).map(types.literal)


def containers(inner):
    members = st.lists(inner, max_size=3)
    return st.one_of(
        members.map(types.Tuple),
        members.map(types.StarArgTuple),
        st.tuples(inner, inner).map(lambda pair: types.BaseTuple.from_types(pair, Point)),
        st.builds(lambda a, b: BoxType([("first", a), ("odd name", b)]), inner, inner),
        st.builds(lambda result, args: types.FunctionType(result(*args)), numbers, st.lists(arrays, max_size=2)),
        st.builds(types.List, inner, st.booleans()),
        st.builds(types.Set, numbers, st.booleans()),
        st.builds(types.DictType, numbers, arrays | numbers),
        (arrays | numbers).map(types.Optional),
        (arrays | numbers).map(types.ListType),
        inner.map(types.CPointer),
        arrays.map(types.TypeRef),
    )


any_type = st.recursive(elements | arrays | others | literals, containers, max_leaves=5)


@seeded
@given(st.lists(any_type | st.sampled_from([types.none, types.pyobject]), max_size=3))
def test_every_type_round_trips(args):
    text = spell(args)
    assert parse(text).args == tuple(args)
    assert redaction.comparable(describe(args)) == redaction.comparable(text)  # a message has digests for data


@seeded
@given(
    st.lists(st.sampled_from([*syntax.tokens("f8 array Tuple ref Record literal omitted x 2 C 'a' a:b"), *"()[]:,*<;"]))
)
def test_nonsense_is_a_signature_error(pieces):
    try:
        declared = parse(" ".join(pieces), lambda name: double)
    except SignatureError as error:
        assert str(error)
    else:
        assert all(arg is OMITTED or isinstance(arg, types.Type) for arg in declared.args)


def read_only(values):
    values.setflags(write=False)
    return values


VALUES = [
    np.zeros((2, 2)).T,
    np.zeros(4)[::2],
    read_only(np.zeros(2, "u1")),
    np.zeros(()),
    np.zeros(2, "U3"),
    np.zeros(2, "S3"),
    np.zeros(2, "O"),
    np.zeros(2, PARTICLE),
    np.zeros(2, np.dtype([("a", "i1"), (("title", "b"), "f8", (2, 3))], align=True))[0],
    np.datetime64("2020-01-01"),
    np.timedelta64(1, "ms"),
    (1, 2),
    (1, (2.0, "a")),
    (),
    [1.0],
    {1},
    None,
    True,
    b"a",
    bytearray(1),
    memoryview(b"a"),
    array.array("d"),
    slice(1, 2),
    slice(1, 2, 3),
    np.random.default_rng(0),
    np.random.PCG64(0),
    np.polynomial.Polynomial([1.0]),
    ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int)(float),
    np.float32,
    np.dtype("f4"),
]
TYPES = [
    *map(numba.typeof, VALUES),
    types.DictType(types.unicode_type, types.float64[::1]),
    types.ListType(types.int8),
    types.Optional(types.float64[:]),
    types.literal("it's (raw)"),
    types.literal(-3),
    types.Omitted(1.5),
    types.CPointer(types.int8),
    types.voidptr,
    types.FunctionType(types.void(types.float64[:], types.int32)),
]


@pytest.mark.parametrize("numba_type", TYPES, ids=lambda t: type(t).__name__)
def test_what_numba_prints_can_be_pasted(numba_type):
    assert parse(str(numba_type)).args == (numba_type,)
    assert parse(repr((numba_type, types.int64))).args == (numba_type, types.int64)
    assert spell(parse(spell([numba_type])).args) == spell([numba_type])


@pytest.mark.parametrize(
    "text",
    [
        "(float64[:, ::1], int32)",
        "float64[:,::1], int32,",
        "void(f8[:, ::1], i4)",
        "(nb.float64[:, ::1], numba.types.intc) -> none",
        " ( array(double, 2d, C) ,\n types.int32 , ) ",
        "Array(dtype=float64, ndim=2, layout='C'), int32",
    ],
)
def test_spellings_of_one_signature(text):
    assert parse(text).args == (types.float64[:, ::1], types.int32)
    assert meanings(text) == meanings("(float64[:, ::1], int32, omitted)")


def test_canonical_text():
    args = (types.float64[:, :], types.float32[::1, :], types.Omitted(3), numba.typeof(Point(1, 2.0)))
    assert spell(args) == f"(array(float64, 2d, A), float32[::1, :], omitted, ref({__name__}:Point, int64, float64))"
    assert spell([types.float64[:, ::1]]) == "(float64[:, ::1],)"
    assert parse("int8(float32)").return_type == types.int8
    assert pickle.loads(pickle.dumps(parse("omitted"))).args[0] is OMITTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ref(M:PARTICLE)[::1]", numba.typeof(np.zeros(2, PARTICLE))),
        ("ref(M.double)", numba.typeof(double)),
        ("ref(M:Point, y=f4, x=i8)", numba.typeof(Point(1, np.float32(1)))),
        ("ref(M:Annotated)", numba.typeof(Annotated(1, 2.0))),
        ("ref(M:BoxType, size=i8)", BoxType([("size", types.int64)])),
    ],
)
def test_refs(text, expected):
    assert parse(text.replace("M", __name__, 1)).args == (expected,)


def test_a_ufunc_round_trips():
    text = f"(ref({__name__}:halve), ref(numpy:sin))"
    assert spell(parse(text).args) == text


def test_names_come_from_the_caller():
    local = numba.njit(lambda: 0)
    args = (numba.typeof(local), IntervalType(8))
    with pytest.raises(SignatureError, match="<lambda> cannot be imported by name"):
        spell(args)
    assert "0x" not in describe(args)
    captured = [local, args[1]]
    text = spell(args, lambda obj: f"captured:{captured.index(obj)}")
    assert text == "(ref(captured:0), ref(captured:1))"
    assert parse(text, lambda name: captured[int(name[-1])]).args == args
    assert spell(args[:1], lambda obj: "__mp_main__:f") == "(ref(__main__:f),)"


def test_importable_names_are_verified():
    assert importable_name(renamed) == f"{__name__}:renamed"
    assert importable_name(Counter) == f"{__name__}:Counter"
    assert importable_name(double.py_func) is None
    assert importable_name(numba.njit(double.py_func)) is None


def test_a_tuple_of_lazy_functions_that_compiled_code_made_has_no_spelling():
    with pytest.raises(SignatureError, match="new type on every call"):
        spell([numba.types.UniTuple(numba.types.UndefinedFunctionType(1, []), 2)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(flaot64,)", "flaot64: did you mean float64?"),
        ("float[:]", "did you mean float64?"),
        ("np.float32", "did you mean float32?"),
        ("", "empty"),
        ("(float64", "expected ',' or ')', but the signature ends"),
        ("float64[3]", "holds no sizes"),
        ("float64[:][:]", "cannot hold arrays"),
        ("array(float64, 2d)", "lacks its layout"),
        ("datetime64[years]", "no such unit"),
        ("optional(omitted)", "whole parameter"),
        ("ref(f)", "lacks its module"),
        ("Point(int64 x 2)", "Point"),
        ("type(CPUDispatcher(<function f at 0x7f00>))", "ref(module:name)"),
        ("__import__('os').system('true')", "no such type"),
        ("UniTuple(int8, 1000000000)", "from 0 to 1,000"),
        pytest.param("(" * 5000, "nested more than", id="deep"),
        pytest.param("int8" + "*" * 5000, "nested more than", id="deep pointer"),
        pytest.param("literal(" + "[" * 5000, "nested more than", id="deep value"),
        pytest.param("i8," * 30_000, "the limit is", id="long"),
    ],
)
def test_faults_name_their_cause(text, message):
    with pytest.raises(SignatureError) as caught:
        syntax.check(text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("ref(M:duoble)", ResolveError, "did you mean double"),
        ("ref(M:Point)", SignatureError, "x=float64, y=float64"),
        ("ref(M:BoxType)", SignatureError, "give its fields"),
        ("ref(M:read_only)", SignatureError, "is it jitted"),
        ("DictType(none, int8)", SignatureError, "cannot be of type none"),
    ],
)
def test_types_that_cannot_be_built(text, error, message):
    with pytest.raises(error, match=message):
        parse(text.replace("M:", f"{__name__}:"))


def test_substitution_is_by_whole_words():
    variables = {"T": "f4", "d": "no", "N": "3", "F": "a:g"}
    text = "(T[:], Tuple((T, TT)), array(T, 2d, C), UniTuple(T x N), literal('T'), ref(T:T, T=T), ref(F))"
    expected = "(f4[:], Tuple((f4, TT)), array(f4, 2d, C), UniTuple(f4 x 3), literal('T'), ref(T:T, T=f4), ref(a:g))"
    assert syntax.substitute(text, variables) == expected
    assert syntax.refs("(ref(a:f), ListType(ref(b.c.P, ref(a:f))))") == ["a:f", "b.c:P"]


@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("(int64,)", (1,)),
        ("(int64, omitted(default=<object at 0x1>))", (1,)),
        ("(int64, float64, int64, int64)", (1, 2.0, 3, 4)),
        ("(int64, float64, int64, float64)", (1, 2.0, 3, 4.0)),
        ("(int64, int64, UniTuple(UniTuple(int64, 2), 1))", (1, 2, (3, 4))),
    ],
)
def test_expansion_gives_the_key_of_a_real_call(text, args):
    function = numba.njit(lambda a, b=2, *rest: None)
    function(*args)
    (key,) = function.overloads
    assert [declared.args for declared in expand(text, function.py_func, also_contiguous=True)] == [key]
    assert expand(spell(key), function.py_func, also_contiguous=True)[0].args == key


def test_only_the_shorthand_has_a_contiguous_form():
    exact, contiguous = expand("(f8[:, :], Tuple((f4[:], i8)), array(f8, 1d, A))", None, also_contiguous=True)
    assert exact.args[0] == types.float64[:, :]
    assert contiguous.args == (types.float64[:, ::1], types.Tuple((types.float32[::1], types.int64)), types.float64[:])
    assert len(expand("(f8[:],)", None, also_contiguous=False)) == 1
    assert len(expand("(f8[::1], FunctionType(f8(f8[:])))", None, also_contiguous=True)) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("()", "type for points"), ("omitted", "type for points"), ("i8, i8, i8", "nothing after scale")],
)
def test_wrong_arity_names_the_parameter(text, message):
    with pytest.raises(SignatureError, match=message):
        expand(text, lambda points, scale=1: None, also_contiguous=False)


def test_checking_does_not_import_numba():
    program = (
        "import sys, jitwarm.manifest.loader as loader, jitwarm.manifest.resolve.find as find\n"
        "entry = {'function': 'a:b', 'signatures': 'ref(c:d)', 'closure': {'t': {'type': 'f8'}}}\n"
        "print(find.modules(loader.load({'functions': [entry]}).entries[0]),"
        " {'numba', 'numpy', 'yaml'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['a', 'c'] set()\n"
