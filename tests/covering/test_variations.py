"""What `cover` passes to a function. Nothing compiles here: Numba's `typeof` says which code a call would need."""

import collections
import dataclasses
import functools
import pickle
import signal
import sys
import threading
import warnings

import numba
import numpy as np
import pytest

import jitwarm


def received(*args, **kwargs):
    """The positional arguments of each call, by the name of its variation."""
    calls = []
    report = jitwarm.cover(lambda a, b=None, c=None: calls.append((a, b, c)[: len(args)]), *args, **kwargs)
    assert not report.raised and len({call.variation for call in report}) == len(report)
    return {call.variation: values[0] if len(args) == 1 else values for call, values in zip(report, calls, strict=True)}


def typed(value):
    return str(numba.typeof(value))


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


GRID = np.arange(12.0).reshape(4, 3)


def test_an_array_takes_each_form_with_the_same_values():
    calls = received(GRID)
    others = read_only(GRID), GRID.T, GRID[::2, ::2], read_only(GRID).T, read_only(GRID)[::2, ::2]
    expected = [GRID, *others, *(GRID.astype(dtype) for dtype in ("f4", "i8", "i4"))]
    assert sorted(map(typed, calls.values())) == sorted(map(typed, expected))
    assert all(np.array_equal(each, GRID) and not np.shares_memory(each, GRID) for each in calls.values())


@pytest.mark.parametrize(
    "sample",
    [GRID.T, GRID[:, 1], read_only(GRID)[::2], GRID.astype("c8"), GRID.astype("u1"), GRID[:, :1], np.array(2.0)],
    ids=typed,
)
def test_the_first_call_has_the_samples_type_and_no_other_call_has(sample):
    first, *others = map(typed, received(sample).values())
    assert first == typed(sample) and first not in others and len(set(others)) == len(others) > 1


def test_an_array_keeps_its_class_and_its_mask():
    sample = np.ma.masked_less(GRID, 3)
    assert all(each.mask.tolist() == sample.mask.tolist() for each in received(sample).values())


def test_numbers_vary_alone_and_together_and_so_do_the_arrays_beside_them():
    calls = {tuple(map(typed, each)) for each in received(np.ones(3), np.ones(3), (0.0, 1.0)).values()}
    single, double = np.ones(3, "f4"), np.ones(3)
    for wanted in [
        (double, double, (0, 1.0)),
        (double, double, (0, 1)),
        (single, double, (0.0, 1.0)),
        (single, single, (0.0, 1.0)),
        (single, single, (np.float32(0), np.float32(1))),
    ]:
        assert tuple(map(typed, wanted)) in calls
    assert list(received(True)) == list(received("text")) == list(received(None)) == ["as given"]
    assert [type(each) for each in received(np.float32(2)).values()] == [np.float32, float, int]


def test_a_converted_value_stays_usable():
    assert received(1e-6)["a: int64"] == 1 and received(-0.2)["a: int64"] == -1 and received(0.0)["a: int64"] == 0
    assert received(np.array([0, 0.001, 0.25, 0.5]))["a: int64"].tolist() == [0, 1, 5, 10]
    assert received(np.array([np.nan, np.inf, -2.6]))["a: int64"].tolist() == [0, 0, -3]
    assert list(received(float("inf"))) == ["as given", "a: float32"]
    assert list(received(1e300)) == list(received(10**30)) == ["as given"]
    assert "a: int32" not in received(np.array([1, 2**40]))


def test_containers_keep_their_classes_and_a_long_list_varies_as_a_whole():
    Point = collections.namedtuple("Point", "x y")
    calls = received(collections.defaultdict(list, at=Point(1.0, 2.0), rows=[np.ones(2)]))
    assert all(each.default_factory is list and type(each["at"]) is Point for each in calls.values())
    assert typed(calls["a['at'][1]: int64"]["at"]) != typed(calls["a['at']: int64"]["at"])
    assert calls["a['rows'][0]: float32"]["rows"][0].dtype == "f4"
    calls = received([1.5] * 100)
    assert [{type(item) for item in each} for each in calls.values()] == [{float}, {np.float32}, {int}]


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    missing: object
    kernel: object


def test_the_callers_arguments_never_change():
    def spoil(array, table, model, *, objects):
        seen.append((typed(model.weights), model.missing, model.kernel, objects[0][:]))
        objects[0].append(1)
        table["rows"].pop()[:] = 0
        model.weights[:] = 0
        array[:] = 0

    seen, objects = [], np.array([[], None], object)
    model = Model(np.ones(6)[::2], object(), numba.vectorize(lambda x: x))
    arguments = np.ones(3), {"rows": [np.ones(3)]}, model
    before = pickle.dumps((*arguments[:2], model.weights, objects))
    report = jitwarm.cover(spoil, *arguments, objects=objects)
    assert pickle.dumps((*arguments[:2], model.weights, objects)) == before and arguments[0].flags.writeable
    assert seen == [(typed(model.weights), model.missing, model.kernel, [])] * len(report)


def test_a_variation_may_raise_and_the_rest_of_it_is_still_tried():
    def add(x, y, out, times):
        warnings.warn("careful", stacklevel=1) if x.dtype == "f4" else None
        if isinstance(times, float):
            sys.exit(2)
        out[:] = x + y
        passed.append((x.flags.writeable, y.flags.writeable))

    passed = []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = jitwarm.cover(add, np.ones(2), np.ones(2), np.ones(2), times=1)
    errors = {call.variation: type(call.error) for call in report.raised}
    assert errors["out: read-only"] is ValueError and errors["times: float64"] is SystemExit
    assert "x: float32" not in errors and (False, False) in passed
    assert "out: read-only -> raised ValueError: assignment destination is read-only" in str(report)
    assert str(report).endswith(f"{len(report)} calls: 0 compiled, 0 loaded, {len(errors)} raised")


def test_an_error_of_the_sample_or_of_a_signal_handler_is_raised():
    def too_late(number, frame):
        raise TimeoutError("too late")

    with pytest.raises(ZeroDivisionError):
        jitwarm.cover(lambda x: 1 / x, 0)
    previous = signal.signal(signal.SIGTERM, too_late)
    try:
        with pytest.raises(TimeoutError):
            jitwarm.cover(lambda x: isinstance(x, float) and signal.raise_signal(signal.SIGTERM), 0)
    finally:
        signal.signal(signal.SIGTERM, previous)


def test_any_callable_runs():
    async def coroutine(x):
        seen.append(x)

    def endless(x):
        while True:
            yield seen.append(x)

    seen = []
    for function in coroutine, endless, functools.partial(seen.append):
        seen.clear()
        assert len(jitwarm.cover(function, 2.0)) == len(seen) == 3
    assert jitwarm.cover(max, 1.0, 2.0)[1].variation == "argument 1: float32"
    assert jitwarm.cover(dict, function=1.0)[1].variation == "function: float32"


def test_bad_input_is_refused_before_any_call():
    (circle := []).append(circle)
    with pytest.raises(TypeError, match="takes a function and then its arguments, and was given a ndarray"):
        jitwarm.cover(GRID, pytest.fail)
    with pytest.raises(TypeError, match=r"cannot copy options\['lock'\], a lock .*functools.partial"):
        jitwarm.cover(pytest.fail, options={"lock": threading.Lock()})
    with pytest.raises(ValueError, match=r"cannot vary items\[0\], which contains itself"):
        jitwarm.cover(pytest.fail, items=circle)
    with pytest.raises(ValueError, match="more than 2000 variations"):
        jitwarm.cover(pytest.fail, columns=dict.fromkeys(range(1100), 1.0))


def test_a_user_adds_variations_for_a_type():
    class Image:
        def __init__(self, pixels):
            self.pixels = pixels

    @jitwarm.cover.register(Image)
    def vary_image(image):
        for form, pixels in jitwarm.cover.variations(image.pixels):
            yield form, Image(pixels)
        yield "bytes", Image(image.pixels.astype("u1"))

    calls = received([Image(GRID)], np.ones(3))
    kinds = {(typed(images[0].pixels), typed(weights)) for images, weights in calls.values()}
    for wanted in (GRID.T, np.ones(3)), (GRID.astype("u1"), np.ones(3)), (GRID.astype("f4"), np.ones(3, "f4")):
        assert tuple(map(typed, wanted)) in kinds
    jitwarm.cover.register(Image)(lambda image: [image])
    with pytest.raises(TypeError, match="<lambda> must yield pairs of a name and a value, as it varies a"):
        received(Image(GRID))


@pytest.mark.slow
def test_a_frame_varies_by_each_column_and_as_a_whole():
    pd = pytest.importorskip("pandas")
    sample = pd.DataFrame({"x": [1.0, 2, 3], "y": [4.0, 5, 6], "n": [1, 2, 3]}, index=[7, 7, 9])
    sample = sample.assign(name=list("abc"), kind=pd.Categorical(list("aab")), note=None)
    sample.attrs["unit"] = "m"
    before = sample.copy()
    calls = received(sample)
    for each in calls.values():
        pd.testing.assert_frame_equal(each, sample, check_dtype=False)
        assert each.dtypes[3:].equals(sample.dtypes[3:]) and each.attrs == sample.attrs
    dtypes = {" ".join(map(str, each.dtypes[:3])) for each in calls.values()}
    assert "float32 float32 float64" in {
        " ".join(map(str, each.dtypes)) for each in received(pd.DataFrame(GRID)).values()
    }
    assert {"float32 float64 int64", "float32 float32 int64", "float32 float32 int32", "int64 int64 int64"} <= dtypes
    assert [calls["a['y']: strided"][name].to_numpy().flags.contiguous for name in "xy"] == [True, False]

    def spoil(frame):
        frame.iloc[0] = frame.iloc[2]

    assert "frame['x']: read-only" in [call.variation for call in jitwarm.cover(spoil, sample).raised]
    pd.testing.assert_frame_equal(sample, before)
    for each in received(series := sample["x"]).values():
        pd.testing.assert_series_equal(each, series, check_dtype=False)


@pytest.mark.slow
def test_a_frame_gives_the_arrays_that_frames_from_other_sources_give():
    pd = pytest.importorskip("pandas")

    def arrays_of(frame):
        return typed(frame.to_numpy()), typed(frame[0].to_numpy())

    columns = {number: GRID[:, number].copy() for number in range(3)}
    frames = pd.DataFrame(columns), pd.DataFrame(columns, copy=False), pd.DataFrame(GRID, copy=False)
    for sample in frames:
        assert arrays_of(received(sample)["as given"]) == arrays_of(sample)
    assert set(map(arrays_of, frames)) <= set(map(arrays_of, received(frames[0]).values()))


@pytest.mark.slow
def test_xarray_objects_vary_by_their_data_and_their_coordinates():
    xr = pytest.importorskip("xarray")
    field = xr.DataArray(GRID, dims=("y", "x"), coords={"x": ("x", [1.0, 2, 3], {"unit": "m"})}, attrs={"a": 1})
    for sample in field, field.variable, field.stack(z=("x", "y")), xr.Dataset({"u": field, "v": field + 1}):
        calls = received(sample)
        assert len(calls) > 4 and all(each.identical(sample) for each in calls.values())
    assert calls["a['u']: float32"].dtypes == {"u": "f4", "v": "f8"} and calls["a: float32"].x.dtype == "f4"
    assert {typed(each.data) for each in received(field).values()} == set(map(typed, received(GRID).values()))
    jitwarm.cover(lambda each: each.data.fill(0), field)
    assert field.sum() == 66


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array", "dia_matrix"])
def test_a_sparse_matrix_varies_by_format_values_and_indices(kind):
    sparse = pytest.importorskip("scipy.sparse")
    sample = getattr(sparse, kind)(GRID)
    calls = received(sample)
    assert typed(calls.pop("a: dense")) == typed(sample.toarray())
    assert all(np.array_equal(each.toarray(), GRID) and each is not sample for each in calls.values())
    assert {each.format for each in calls.values()} == {"csr", "csc", "coo", sample.format}
    assert type(calls["a: float32"]) is type(sample) and calls["a: float32"].dtype == "f4"
    if kind.startswith("c"):
        indices = "row" if kind.startswith("coo") else "indices"
        assert getattr(calls["a: int64 indices"], indices).dtype == "i8" and calls["a: int64 indices"].dtype == "f8"
        assert not (
            calls["a: read-only"].data.flags.writeable or getattr(calls["a: read-only"], indices).flags.writeable
        )
        assert sample.data.flags.writeable and getattr(sample, indices).dtype == "i4"
