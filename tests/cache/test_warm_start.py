"""What a warm start leaves undone: linking what is never called, and callees' environments."""

import zlib

from jitwarm.store.disk import Store

FILES = {
    "lib.py": """
        GAIN = 2
        @njit
        def scale(x): return GAIN * x
        @njit
        def twice(x): return scale(scale(x))
    """,
    "m.yaml": 'functions: [{function: "lib:twice", signatures: [int64, float64, float32]}]\n',
    "app.py": """
        import lib
        from jitwarm.linking.library import linked
        print(len(lib.twice.nopython_signatures), len(linked.code))
        print(lib.twice(1), len(linked.code), "ret" in lib.twice.inspect_asm((numba.float64,)), probe.passes.count)
        lib.GAIN = 3
        print(lib.twice(1.0))
    """,
}


def test_a_listed_signature_is_linked_only_when_it_is_used(project):
    project.write(FILES).jitwarm("warm", "m.yaml", "-j", 1)
    done = project.jitwarm("run", "--manifest", "m.yaml", "app.py")
    assert done.stdout == "3 0\n4 2 True 0\n9.0\n"
    # A caller's code has no variable for the environment of a callee that does not use it.
    store = Store(project.store)
    entries = [store.peek(file.name, file.variant) for file in store.folder.files() if file.kind == "entry"]
    assert [zlib.decompress(each.blobs["symbols"]).count(b"NumbaEnv") for each in entries] == [1] * 8
