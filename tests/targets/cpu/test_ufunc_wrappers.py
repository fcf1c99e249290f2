"""The loops around a ufunc's kernel."""

from pathlib import Path

import pytest

from jitwarm.store.disk import Store

PARALLEL = {
    "vectorize": 'numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x * 2)',
    "guvectorize": 'numba.guvectorize(["(f8, f8[:])"], "()->()", target="parallel")(double)',
}


@pytest.mark.parametrize("kind", PARALLEL)
def test_a_parallel_loop_is_made_again_if_the_store_lacks_it(project, kind):
    """It may have been evicted, or another process may not have written it yet."""
    project.write({"main.py": f"def double(x, out): out[0] = x * 2\nprint({PARALLEL[kind]}(np.ones(2)))"})
    project.jitwarm("run", "main.py")
    store = Store(project.store)
    loops = [
        Path(file.path)
        for file in store.folder.files()
        if file.kind == "entry" and store.peek(file.name, file.variant).meta["signature"] == "(ufunc loop)"
    ]
    assert loops
    for path in loops:
        content = path.read_bytes()
        path.unlink()
        assert project.jitwarm("run", "main.py").stdout == "[2. 2.]\n"
        path.write_bytes(content)
