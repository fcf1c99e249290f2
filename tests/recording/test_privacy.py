"""No file that users commit holds text from the environment, or other text that the compile does not need."""

import shutil

import pytest
import yaml

LIBRARY = """
    import collections, os
    Config = collections.namedtuple("Config", "scale token")
    TOKEN = os.environ["TOKEN"]
    @njit
    def by_global(x): return x + len(TOKEN)
    def closure(value): return njit(lambda x: x + len(value))
    def field(config): return njit(lambda x: x * config.scale)
    def record(rows): return njit(lambda x: x * rows[0]["scale"])
    def default(value): return njit(lambda x, key=value: x + len(key))
    def generated(value): return njit(eval(f"lambda x: x + len({value!r})"))
    def caller(value):
        inner = closure(value)
        return njit(lambda x: inner(x))
    def in_object_mode(client):
        @njit
        def f(x):
            with numba.objmode(n="int64"):
                n = len(client["key"])
            return x + n
        return f
    @njit
    def literal(key): return len(numba.literally(key))
"""
APP = """
    import os, lib
    token, password = os.environ.pop("TOKEN"), open("password.txt").read()
    print(lib.by_global(1), lib.closure(token)(1), lib.closure(f"Bearer {token}")(1), lib.closure(token.encode())(1))
    print(lib.closure(np.frombuffer(token.encode(), np.uint8))(1), lib.default(token)(1), lib.generated(token)(1))
    print(lib.field(lib.Config(2, token))(1), lib.field(lib.Config(3, password))(1), lib.caller(token)(1))
    print(lib.record(np.array([(2.0, password)], [("scale", "f8"), ("key", "S20")]))(1), lib.literal(token))
    print(lib.in_object_mode({"key": password})(1))
"""
TOKEN, PASSWORD = "sk-9f8e7d6c", "hunter2-5b4a"


@pytest.mark.slow
def test_secrets_stay_out_and_the_program_is_still_planned(project):
    project.write({"lib.py": LIBRARY, "app.py": APP, "password.txt": PASSWORD}).env["TOKEN"] = TOKEN
    recorded = project.jitwarm("record", "-o", "out/m.yaml", "app.py")
    written = [path.read_bytes() for path in (project.folder / "out").rglob("*") if path.is_file()]
    for secret in (TOKEN, PASSWORD):
        forms = secret.encode(), secret.encode().hex().encode(), secret.encode("utf-32-le")
        assert not any(form in content for form in forms for content in (*written, recorded.stderr.encode()))
    entries = yaml.safe_load(project.read("out/m.yaml"))["functions"]
    assert {"function": "lib:by_global", "signatures": ["(int64,)"]} in entries
    assert [each for each in entries if "in_object_mode" in each["function"] and "capture" in each]
    done = project.jitwarm("run", "--manifest", "out/m.yaml", "--strict", "--no-compile", "app.py")
    assert (done.stdout, done.stderr, done.passes) == (recorded.stdout, "", 0)


def test_text_that_the_compile_needs_is_kept_and_its_capture_is_named(project):
    app = """
        import lib
        word = open("word.txt").read()
        print(lib.closure(word)(1), lib.field(lib.Config(2, "in the source"))(1), lib.closure(np.arange(3))(1))
    """
    project.write({"lib.py": LIBRARY, "app.py": app, "word.txt": "median"}).env["TOKEN"] = TOKEN
    said = project.jitwarm("record", "--require-all", "-o", "m.yaml", "app.py").stderr
    assert "closure: {value: median}" in project.read("m.yaml") and "in the source" in project.read("m.yaml")
    assert said.count(".capture holds the program's data: the closure variable value of lib:closure") == 1
    shutil.rmtree(project.store)
    project.jitwarm("warm", "m.yaml")
    assert project.jitwarm("run", "--manifest", "m.yaml", "--strict", "--no-compile", "app.py").passes == 0


@pytest.mark.slow
def test_a_workload_has_the_name_of_a_variable_in_place_of_its_value(project):
    project.write({"app.py": "import sys; assert sys.argv[1] == '--key=' + 'sk-' + '9f8e7d6c'; njit(lambda: 1)()"})
    project.jitwarm("record", "--workload", "-o", "m.yaml", "app.py", f"--key={TOKEN}", env={"TOKEN": TOKEN})
    assert TOKEN not in project.read("m.yaml")
    assert "needs the environment variable TOKEN" in project.jitwarm("warm", "m.yaml", status=1).stderr
    project.jitwarm("warm", "m.yaml", env={"TOKEN": TOKEN})
