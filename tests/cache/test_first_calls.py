"""After `warm()` a first call imports nothing, and `warm()` imports only what its own entries need."""

import json

import pytest

LIBRARY = """
    @njit
    def plain(x): return x + 1
    @njit
    def first(pair): return pair[0][0]
    @njit
    def hashed(text): return hash(text)
    @njit
    def product(a): return a @ a
    @njit
    def through(a): return product(a)
    @njit
    def table(x): return {1: x}
    @njit(parallel=True)
    def total(n):
        found = 0
        for i in prange(n): found += i
        return found
    CALLS = [
        ("plain", "(int64,)", lambda: plain(1) == 2),
        ("first", "(Tuple(float64[::1], int64),)", lambda: first((np.ones(1), 1)) == 1),
        ("hashed", "(unicode_type,)", lambda: hashed("a") == hash("a")),
        ("table", "(float64,)", lambda: table(1.0) is not None),
        ("through", "(float64[::1],)", lambda: through(np.ones(2)) == 2),
        ("total", "(int64,)", lambda: True),
    ]
    def manifest(calls): return {"functions": [{"function": f"lib:{a}", "signatures": [b]} for a, b, _ in calls]}
"""
PROGRAM = """
    import json, sys, jitwarm, lib
    from numba.np.ufunc import parallel
    watched = {"numba.cpython.hashing", "numba.typed.typeddict", "scipy.linalg", "numba.np.arraymath"}
    found = {}
    for call in lib.CALLS:
        before = set(sys.modules)
        jitwarm.warm(lib.manifest([call]), strict=True, compile=False)
        warmed = set(sys.modules)
        assert call[2]()
        by_call = list(sys.modules.keys() - warmed)
        found[call[0]] = sorted(watched & warmed - before), by_call
    assert not parallel._is_initialized
    print(json.dumps(found))
"""


@pytest.mark.slow
def test_warming_makes_the_imports_of_each_first_call_and_no_others(project):
    pytest.importorskip("scipy")
    project.write({"lib.py": LIBRARY})
    project.python("-c", "import jitwarm, lib; assert jitwarm.warm(lib.manifest(lib.CALLS), jobs=1).ok")
    assert json.loads(project.script(PROGRAM).stdout) == {
        "plain": [[], []],
        "first": [[], []],
        "hashed": [["numba.cpython.hashing"], []],
        "table": [["numba.typed.typeddict"], []],
        "through": [["scipy.linalg"], []],
        "total": [[], []],
    }


def test_a_masked_array_is_still_refused_if_its_module_is_imported_late(project):
    project.script("""
        import jitwarm, numba, numpy as np, pytest
        jitwarm.enable()
        assert numba.typeof(np.ones(1)) == numba.float64[::1]
        with pytest.raises(numba.TypingError, match="MaskedArray"):
            numba.typeof(np.ma.ones(1))
    """)
