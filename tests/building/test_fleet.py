"""Sources with real compiled code, and programs under MPI."""

import importlib.util
import json
import shutil
import subprocess

import howto
import pytest
from servers import s3_server, web_server

from jitwarm.build.workers import mpi

FILES = {
    "lib.py": """
        @njit
        def callee(x): return x + 1
        @njit
        def caller(x): return 2 * callee(x)
        @njit("int64(int64)")
        def eager(x): return x
        unused = njit(lambda x: -x)
        double = numba.vectorize(lambda x: 2 * x)
    """,
    "work.py": "import lib\ndef run(): lib.callee(1j)",
    "m.yaml": """
        functions:
          - {function: "lib:caller", signatures: ["(int64,)", "(float64,)"]}
          - {function: "lib:double", signatures: "(float64,)"}
          - {function: "lib:eager"}
          - {function: "lib:unused", signatures: "(int64,)"}
        workloads: ["work:run"]
    """,
    "unused.yaml": 'functions: [{function: "lib:unused", signatures: "(int64,)"}]',
    "app.py": "import lib; print(lib.caller(1), lib.caller(1.0), lib.eager(3), lib.double(np.ones(1)), lib.callee(1j))",
}
PRINTED = "4 4.0 3 [2.] (1+1j)\n"


@pytest.mark.slow
def test_one_machine_builds_and_the_others_load_over_http(project):
    pytest.importorskip("fsspec")
    remote = project.root / "remote"
    project.env["JITWARM_SECRET"] = "secret"
    project.write(FILES | {"other.py": "njit(lambda: 1)()"}).jitwarm("run", "other.py")
    report = json.loads(project.jitwarm("warm", "m.yaml", "--push", remote, "--json").stdout)
    assert report["pushed"]["sent"] >= 7 and not any(
        b"__main__" in each.read_bytes() for each in remote.glob("packs/*")
    )
    with web_server(remote) as server:
        project.store = project.root / "host"
        strictly = "run", "--from", server.url, "--manifest", "m.yaml", "--strict", "--no-compile", "app.py"
        for requests in (3, 3):  # the index, the hints and the entries; and then all is local
            done = project.jitwarm(*strictly)
            assert (done.stdout, done.stderr, done.passes, len(server.requests)) == (PRINTED, "", 0, requests)

        # Workers fetch through their parent, which asks for each file once.
        project.store = project.root / "builder"
        report = json.loads(project.jitwarm("warm", "m.yaml", "--from", server.url, "--json", "-j", "2").stdout)
        assert (report["compiled"], report["ok"], len(server.requests)) == ([], True, 3 + 2)

        # With nowhere to write, and with no request under Numba's lock.
        project.script(f"""
            import jitwarm
            from jitwarm.store.remote.files import RemoteFiles
            from numba.core.compiler_lock import global_compiler_lock
            read, locked = RemoteFiles.read, []
            RemoteFiles.read = lambda *a: (a[1] and locked.append(global_compiler_lock.is_locked()), read(*a))[1]
            assert jitwarm.warm("m.yaml", store=False, sources={server.url!r}, compile=False).ok
            import app
            assert (probe.passes.count, locked) == (0, [False] * 3)

            jitwarm.disable(), locked.clear()
            assert jitwarm.warm("unused.yaml", store=False, sources={server.url!r}, compile=False).ok
            assert locked == [False] * 2
        """)

        project.store = project.root / "unlucky"
        server.answering.clear()
        asked = len(server.requests)
        env = {"JITWARM_SOURCES": server.url, "JITWARM_SOURCE_TIMEOUT": 1}
        done = project.jitwarm("run", "--manifest", "m.yaml", "--strict", "app.py", env=env)
        assert (done.stdout, done.stderr.count("\n")) == (PRINTED, 1) and "[source-failed]" in done.stderr
        assert len(server.requests) <= asked + 1


def test_a_source_serves_where_the_local_entry_is_for_another_cpu(project):
    project.write({"app.py": "print(njit(lambda: 1)())"}).jitwarm("run", "--store", "right", "app.py")
    project.jitwarm("run", "app.py", env={"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+cx8"})
    assert project.jitwarm("run", "--from", "right", "--strict", "app.py").passes == 0


@pytest.mark.slow
def test_the_page_on_sources_against_s3(project):
    with s3_server() as variables:
        project.env |= variables
        assert howto.follow(howto.copy_quickstart(project), "sources.md", "## Build once") == ""
        # A forked child opens a connection of its own.
        child = """
            import os, geo, jitwarm
            from jitwarm.store.chain import stores
            jitwarm.enable(False, sources="s3://bucket/jit")
            assert not stores.fetch(["0" * 32])
            if not os.fork(): os._exit(probe.compiles(geo.nearest, np.eye(2)))
            assert os.wait()[1] == 0
        """
        project.script(child, env={"JITWARM_SECRET": "a-long-random-string"})
    env = {"JITWARM_SOURCE_TIMEOUT": 1}
    errors = project.jitwarm(
        "run", "--from", "s3://bucket/jit", "-c", "import numba; numba.njit(lambda: 1)()", env=env
    ).stderr
    assert errors.count("\n") == 1 and "[source-failed]" in errors


# Shared memory only, on a machine that may have one core and may run as root.
OPEN_MPI = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct,usnic",
    "OMPI_MCA_osc": "sm",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
# mpirun listens on every network interface, so it gets a namespace that has only the loopback one.
ISOLATED_SHELL = """unshare -rn sh -c 'ip link set lo up && exec sh "$@"' sh"""


@pytest.mark.skipif(
    not importlib.util.find_spec("mpi4py") or not shutil.which("ompi_info"),
    reason="needs mpi4py and Open MPI",
)
@pytest.mark.slow
def test_two_ranks_start_cold_and_share_one_pool(project):
    if subprocess.run(f"{ISOLATED_SHELL} -c true", shell=True, capture_output=True).returncode:
        pytest.skip("needs a network namespace, and the `ip` command")
    howto.copy_quickstart(project).env |= OPEN_MPI
    with open(project.folder / "geo.py", "a") as module:  # so that the workers start MPI too
        module.write("import os\nfrom mpi4py import MPI\n")
        module.write(
            "print(MPI.COMM_WORLD.size, 'JITWARM_WORKER' in os.environ, file=open('imports', 'a'), flush=True)"
        )
    howto.follow(project, "clusters.md", "## MPI", shell=ISOLATED_SHELL)
    assert sorted(project.read("imports").splitlines()) == ["1 True", "2 False", "2 False"]


@pytest.mark.parametrize(
    ("name", "value", "count"),
    [
        ("MPI_LOCALNRANKS", "4", 4),
        ("SLURM_STEP_TASKS_PER_NODE", "8(x2),4", 8),
        ("MPI_LOCALNRANKS", "0", 1),
        ("PALS_LOCAL_SIZE", "12", 12),
    ],
)
def test_other_launchers(monkeypatch, name, value, count):
    monkeypatch.setenv(name, value)
    assert mpi.ranks_on_host() == count
    of_a_rank = {name: value, "PMI_RANK": "1", "PALS_RANKID": "1", "PALS_APINFO": "apinfo"}
    assert mpi.outside_the_job(of_a_rank | {"SLURM_JOB_ID": "7"}) == {"SLURM_JOB_ID": "7"}
