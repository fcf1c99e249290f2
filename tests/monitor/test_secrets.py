"""Text that is not in the source is in nothing that jitwarm prints, logs or keeps about a compile.

A marker is planted in every kind of value, and rotated. Compiled code may hold only the markers that it computes with.
"""

import zlib
from pathlib import Path

import pytest

from jitwarm.store import bundle, codec

pytestmark = pytest.mark.slow

LIBRARY = """
    import collections, dataclasses, enum, functools, json, os, types
    from numba.experimental import jitclass
    from numba.extending import intrinsic, overload
    SECRETS = json.load(open("secrets.json"))
    UNREAD, READ = SECRETS["unread"], SECRETS["read"]

    Config = collections.namedtuple("Config", "scale token")
    CONFIG, PAIR, NESTED = Config(2.0, UNREAD), (2, UNREAD), Config(3.0, (UNREAD.encode(), Config(1, UNREAD)))
    FROM_A_VARIABLE = Config(2.0, os.environ["TOKEN"])
    settings = types.ModuleType("settings")
    settings.scale, settings.token = 2.0, UNREAD
    @dataclasses.dataclass
    class Client:
        scale: float
        token: str
    CLIENT, OPTIONS = Client(2.0, UNREAD), {"scale": 2.0, "token": UNREAD}
    class Mode(enum.Enum):
        FAST = "fast"
        KEY = UNREAD

    @njit
    def fields(x): return x * CONFIG.scale * PAIR[0] * NESTED.scale * FROM_A_VARIABLE.scale * settings.scale
    @njit
    def member(x): return x if Mode.FAST == Mode.FAST else 0
    def closure(config): return njit(lambda x: x * config.scale)
    @njit
    def given_a_default(x, token=UNREAD): return x + 1
    @njit
    def passed(config): return config.scale
    @njit
    def object_mode(x):
        with numba.objmode(n="int64"):
            n = len(CLIENT.token + OPTIONS["token"])
        return x + n
    def scale(): pass
    @overload(scale)
    def _():
        factor = CLIENT.scale * OPTIONS["scale"]
        return lambda: factor
    @intrinsic
    def emitted(context):
        return numba.float64(), lambda context, *_: context.get_constant(numba.float64, CLIENT.scale)
    @njit
    def extended(x): return x * scale() * emitted()
    @functools.cache
    def connect(token): return 3
    connect(UNREAD)
    class Level(enum.IntEnum):
        LOW = 1
        def __bool__(self): return bool(connect("local"))
    @njit
    def through_a_cache(x): return x + Level.LOW.value

    @njit
    def length(text): return len(text)
    @njit
    def callee_takes_a_literal(x): return x + length(READ)
    @njit
    def literal(text): return len(numba.literally(text))
    @njit
    def returned(): return READ
    @njit
    def omitted(x, token=READ): return x + len(token)
    @njit
    def rows(table): return len(table)
    @njit
    def in_a_dict(): return len({READ: 1, "other": 2.0})
    @jitclass([("table", numba.from_dtype(np.dtype([(READ, "f8")]))[::1])])
    class Holder:
        def __init__(self, table): self.table = table
    @njit
    def rejected(x): return x + READ
    @njit
    def no_such_field(): return np.zeros(1, ONE_FIELD)[0][READ]
    ONE_FIELD = np.dtype([("a", "f8")])
    def needs(text):
        @njit
        def f(x): return x + len(text)
        return f
"""
APP = """
    import sys, jitwarm
    from lib import *
    table = np.zeros(2, [(READ, "f8")])
    titled = np.zeros(2, [((READ, "a"), "f8"), (f"{READ} (kg)", "f8")])
    calls = [(fields, 1.0), (member, 1), (closure(CONFIG), 1.0), (given_a_default, 1, "given"), (passed, CONFIG)]
    calls += [(object_mode, 1), (extended, 1.0), (through_a_cache, 1), (callee_takes_a_literal, 1), (literal, READ)]
    calls += [(literal, "in the source"), (returned,), (omitted, 1), (rows, table), (rows, titled), (in_a_dict,)]
    calls += [(Holder, table), (rejected, 1), (needs(READ), 1)]
    for function, *args in calls:
        print(jitwarm.explain(function, *args))
        try:
            function(*args)
        except jitwarm.UnplannedCompileError as error:
            print(error, error.signature, error.reasons)
        except numba.TypingError:
            assert function is rejected
    print(*(jitwarm.stats(function) for function, *_ in calls))
"""
MANIFEST = """
    version: 1
    imports: [broken]
    functions:
      - {function: "lib:fields", signatures: ["(float64,)"]}
      - {function: "lib:rejected", signatures: ["(int64,)"]}
      - {function: "lib:no_such_field", signatures: ["()"]}
    workloads:
      - command: app.py
"""
BROKEN = "import os; raise ConnectionError(f'cannot log in with {os.environ[\"TOKEN\"]}')"


def forms(marker):
    return marker.encode(), marker.encode().hex().encode(), marker.encode("utf-32-le")


def unpacked(blob):
    try:
        return zlib.decompress(blob)
    except zlib.error:
        return blob


def records_in(path):
    if path.suffix == ".entry":
        return [codec.decode_entry(path.parent.name, path.stem, path.read_bytes())]
    return bundle.decode(path.read_bytes()) if path.suffix == ".bundle" else None


@pytest.fixture(scope="module")
def outputs(module_project):
    """By place: all that was printed or written, apart from compiled code; and then that code."""
    project, shown, code = module_project, {}, {}
    project.write({"lib.py": LIBRARY, "app.py": APP, "broken.py": BROKEN, "m.yaml": MANIFEST})

    def run(*command, status=0):
        done = project.jitwarm(*command, status=status)
        shown[f"{len(shown)} {command}"] = (done.stdout + done.stderr).encode()

    def plant(age):
        project.write({"secrets.json": f'{{"unread": "unreadQ{age}", "read": "computedQ{age}"}}'})
        project.env["TOKEN"] = f"variableQ{age}"

    plant("old")
    run("record", "--workload", "-o", "m.yaml", "app.py")
    run("warm", "m.yaml", "-j", 1, status=1)
    plant("new")
    run("check", "--stored", "-j", 1, "m.yaml", status=1)
    run("run", "-v", "--log", "log.jsonl", "app.py")
    plant("newest")
    run("run", "--strict", "--log", "log.jsonl", "app.py", status=1)
    run("report", "-v", "--html", "report.html", "log.jsonl")
    run("store", "list")
    for name in ("log.jsonl", "report.html", "m.yaml"):
        shown[name] = project.read(name).encode()
    run("store", "export", "all.bundle")
    run("store", "push", project.folder / "remote")
    for path in filter(
        Path.is_file, (*project.store.rglob("*"), *project.folder.glob("remote/**/*"), project.folder / "all.bundle")
    ):
        if (records := records_in(path)) is None:
            shown[str(path)] = path.read_bytes()
        for record in records or ():
            is_entry = hasattr(record, "blobs")
            place = (
                f"{record.meta.get('function')} {record.variant} in {path}" if is_entry else f"{record.topic} in {path}"
            )
            shown[place] = repr(record.meta if is_entry else record).encode()
            for name, blob in record.blobs.items() if is_entry else ():
                (shown if name == "ingredients" else code)[f"{name} of {place}"] = unpacked(blob)
    return shown, code


def holders(contents, marker):
    """Each place that has the marker, with the text around it."""
    found = ((place, content, content.find(form)) for place, content in contents.items() for form in forms(marker))
    return {place: content[max(at - 80, 0) : at + 40] for place, content, at in found if at >= 0}


@pytest.mark.parametrize("marker", ["unreadQ", "computedQ", "variableQ"])
def test_no_message_log_report_or_metadata_has_the_marker(outputs, marker):
    assert holders(outputs[0], marker) == {}


@pytest.mark.parametrize("marker", ["unreadQ", "variableQ"])
def test_code_does_not_have_what_it_never_reads(outputs, marker):
    assert holders(outputs[1], marker) == {}


def test_the_search_finds_what_is_there(outputs):
    for place in ("store/entries", "remote/packs", "all.bundle"):
        assert any(place in each for each in holders(outputs[1], "computedQ"))
    assert {"log.jsonl", "report.html"} <= set(holders(outputs[0], "in the source"))
    assert holders(outputs[0], "global CONFIG changed") and holders(outputs[0], "Field '#")
    assert holders(outputs[0], "cannot log in with ${TOKEN}")
