"""Dask, executors and process pools. Every cluster is local, and a store stands for a host."""

import importlib.util

import pytest


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


FILES = {
    "geo.py": """
        import witness
        OFFSET = 1
        @njit
        def shifted(x): return x + OFFSET
        @njit
        def area(x): return shifted(x) * shifted(x)
        @njit
        def edge(x): return 4 * shifted(x)
    """,
    "area.yaml": 'version: 1\nfunctions: [{function: "geo:area", signatures: ["(float64,)"]}]',
    "manifest.yaml": """
        version: 1
        include: [area.yaml]
        functions: [{function: "geo:edge", signatures: ["(float64,)"]}]
    """,
    "tasks.py": """
        def call(function, *arguments):
            "The result, and the compiler passes that this process has ever run."
            return function(*arguments), probe.passes.count
    """,
    "hosts.py": """
        import contextlib, logging, os, subprocess, sys, psutil, witness
        from distributed import Client, LocalCluster

        heard = []
        logging.getLogger("jitwarm").addFilter(lambda record: heard.append(record.getMessage()))

        @contextlib.contextmanager
        def cluster():
            options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False})
            with LocalCluster(n_workers=0, **options) as local, Client(local) as client:
                try:
                    yield client
                finally:
                    for child in psutil.Process().children(recursive=True):
                        with contextlib.suppress(psutil.NoSuchProcess):
                            child.kill()

        def join(client, name, store, **variables):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address, "--name", name]
            command += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
            store = store if store == "off" else os.path.abspath(store)
            return subprocess.Popen(command, env=os.environ | {"JITWARM_STORE": store} | variables)
    """,
}


@pytest.fixture
def project(project):
    project.env |= {"WITNESS": project.root, "DASK_TEMPORARY_DIRECTORY": project.root}
    return project.write(FILES)


@needs("distributed")
@pytest.mark.slow
def test_the_plugin_readies_every_worker_and_reports_misses(project):
    project.script("""
        import geo, hosts, jitwarm, pytest, tasks, witness
        from jitwarm.integrations.dask import WarmPlugin
        from jitwarm.integrations.dask import reports

        jitwarm.warm("area.yaml")
        witness.forget()
        with hosts.cluster() as client:
            hosts.join(client, "a1", "host-a"), hosts.join(client, "a2", "host-a")
            client.wait_for_workers(2)
            client.register_plugin(WarmPlugin("manifest.yaml", strict=True))
            assert witness.compiles() == ["edge"]  # the rest was shipped, and the two workers share a host
            assert [report.ok for report in reports(client).values()] == [True, True]

            hosts.join(client, "late", "host-b")
            for name in ("a1", "a2", "late"):
                for function, expected in (geo.area, 9), (geo.edge, 12), (geo.shifted, 3):
                    assert client.submit(tasks.call, function, 2.0, workers=name, pure=False).result() == (expected, 0)
            assert witness.compiles() == ["edge", "edge"] and not hosts.heard

            with pytest.raises(jitwarm.UnplannedCompileError, match="geo:area would compile for .int64"):
                client.submit(geo.area, 2).result()
            assert "refused: geo:area would compile" in witness.until(lambda: hosts.heard).pop()

            client.register_plugin(WarmPlugin("manifest.yaml"))
            assert client.submit(geo.area, 3).result() == 16
            assert "manifest miss: geo:area compiled for (int64,)" in witness.until(lambda: hosts.heard).pop()
            assert client.get_events("jitwarm")[-1][1]["event"]["function"] == "geo:area"

            broken = {"version": 1, "functions": [{"function": "geo:gone", "signatures": ["()"]}]}
            with pytest.raises(jitwarm.WarmError, match="geo has no gone"):
                client.register_plugin(WarmPlugin(broken, strict=True, store=False))
    """)


@needs("distributed")
@pytest.mark.slow
def test_a_late_worker_warms_after_the_plugin_that_installs_the_library(project):
    project.write({"wheel/extra.py": "f = njit(lambda x: x + 1)"}).script("""
        import asyncio, os, sys, hosts
        from distributed import WorkerPlugin
        from jitwarm.integrations.dask import WarmPlugin, reports

        class Install(WorkerPlugin):
            async def setup(self, worker):
                while not worker.plugins.get("jitwarm"): await asyncio.sleep(0.01)
                await asyncio.sleep(3)  # long enough for a warm-up that does not wait to fail
                sys.path.append(os.path.abspath("wheel"))

        with hosts.cluster() as client:
            client.register_plugin(Install())
            client.register_plugin(WarmPlugin({"functions": [{"function": "extra:f", "signatures": "(int64,)"}]}))
            hosts.join(client, "late", "host")
            assert client.submit(abs, -1).result() == 1
            assert [len(report.compiled) for report in reports(client).values()] == [1], hosts.heard
    """)


@needs("distributed")
@pytest.mark.slow
def test_an_executor_brings_entries_home_though_a_worker_is_killed(project):
    done = project.script("""
        import threading, geo, hosts, jitwarm, psutil, witness

        def kill_the_worker_that_compiles_area():
            ancestors = {each.pid for each in psutil.Process(witness.compiler_of("area")).parents()}
            witness.forget()
            next(worker for worker in workers if worker.pid in ancestors).kill()
            witness.compiler_of("area")
            witness.release("area")

        with hosts.cluster() as client:
            workers = [hosts.join(client, "a", "host-a"), hosts.join(client, "b", "off", NUMBA_OPT="1")]
            client.wait_for_workers(2)
            witness.hold("area")
            threading.Thread(target=kill_the_worker_that_compiles_area, daemon=True).start()
            report = jitwarm.warm("manifest.yaml", executor=client.get_executor(), strict=True)
            assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
        assert len(report.compiled) == 2 and not hosts.heard
        assert (geo.area(2.0), geo.edge(2.0)) == (9, 12)
    """)
    again = "import geo, jitwarm; jitwarm.warm('manifest.yaml', strict=True, compile=False); print(geo.area(2.0))"
    assert (done.passes, project.script(again).stdout) == (0, "9.0\n")


@needs("distributed")
@pytest.mark.slow
def test_workers_that_differ_from_the_client(project):
    entry = '{function: "__main__:halve", script: main.py, signatures: ["(float64,)"]}'
    project.write({"script.yaml": f"version: 1\ninclude: [area.yaml]\nfunctions: [{entry}]"})
    project.script("""
        import os, pathlib, geo, hosts, jitwarm, tasks, witness
        from jitwarm.integrations.dask import WarmPlugin

        @njit
        def halve(x): return x / 2

        jitwarm.warm("script.yaml")
        witness.forget()
        with hosts.cluster() as client:
            client.register_plugin(WarmPlugin("script.yaml", strict=True))
            os.rename("main.py", "out-of-sight")

            def works(name):
                calls = [client.submit(tasks.call, f, 2.0, workers=name, pure=False) for f in (geo.area, halve)]
                return client.gather(calls) == [(9, 0), (1, 0)]

            hosts.join(client, "no-store", "off")
            assert works("no-store") and not witness.compiles()

            # Another CPU; and its first worker dies while it warms.
            witness.hold("area")
            doomed = hosts.join(client, "doomed", "host-b", NUMBA_CPU_NAME="generic")
            witness.compiler_of("area")
            workers = lambda: client.scheduler_info()["workers"].values()
            seen = lambda: next(each["last_seen"] for each in workers() if each["name"] == "doomed")
            first = seen()
            witness.until(lambda: seen() > first)  # its heart beats meanwhile
            doomed.kill()
            witness.release("area")
            hosts.join(client, "heir", "host-b", NUMBA_CPU_NAME="generic")
            assert works("heir")
            assert all(len(list(key.iterdir())) == 1 for key in pathlib.Path("host-b/entries").iterdir())
    """)


@needs("distributed")
@pytest.mark.slow
@pytest.mark.parametrize("processes", [True, False])
def test_a_plugin_that_was_made_before_its_client(project, processes):
    project.script(f"""
        import warnings, geo, tasks, witness
        from distributed import Client
        from jitwarm.integrations.dask import WarmPlugin

        if __name__ == "__main__":
            plugin = WarmPlugin("manifest.yaml", worker_store="workers")
            options = dict(n_workers=2, processes={processes}, protocol="tcp://", host="127.0.0.1")
            options["dashboard_address"] = "127.0.0.1:0"
            with Client(**options) as client, warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                client.register_plugin(plugin)
                assert client.submit(tasks.call, geo.area, 2.0).result() == (9, 0)
                client.submit(geo.area, 2).result()
                witness.until(lambda: any("manifest miss" in str(each.message) for each in caught))
                assert witness.compiles("warmer") == ["area", "edge", "shifted"]
    """)
    assert (project.folder / "workers").is_dir()


@pytest.mark.slow
def test_standard_executors(project):
    done = project.script("""
        import geo, jitwarm, witness
        from concurrent.futures import ProcessPoolExecutor

        if __name__ == "__main__":
            with ProcessPoolExecutor(2) as executor:
                assert len(jitwarm.warm("manifest.yaml", executor=executor).compiled) == 2
            assert witness.compiles() == ["area", "edge", "shifted"]
            more = {"version": 1, "functions": [{"function": "geo:edge", "signatures": ["(int64,)"]}]}
            assert len(jitwarm.warm(more, executor=executor).compiled) == 1  # which has been shut down
            assert (geo.area(2.0), geo.edge(2), witness.compiles("program")) == (9, 12, [])
    """)
    assert done.stderr.count("[executor-failed]") == 1


SENT = {
    "kinds.py": """
        import geo
        @njit("float64(float64)")
        def typed(x): return x + 1
        @njit(["(float64,)"])
        def inferred(x): return geo.shifted(x)
        @njit
        def over_eager(x): return typed(x) + inferred(x)
        @njit
        def apply(f, x): return f(x)
        @njit
        def default(x, y=2.5): return x + y
        @numba.vectorize
        def lazy_ufunc(x): return x + 1
        @numba.vectorize(["float64(float64)"])
        def eager_ufunc(x): return x + 2
        @numba.guvectorize("(n)->()")
        def first(x, out): out[0] = x[0]
        def call(ufunc, x): return ufunc(x)
        def through(gufunc, x):
            gufunc(np.full(2, x), out := np.zeros(()))
            return out
        def make(factor):
            @njit
            def scale(x): return factor * x
            return scale
    """,
    "main.py": """
        import multiprocessing, sys, geo, jitwarm, kinds, tasks

        @njit
        def in_script(x): return geo.shifted(x) / 2

        CALLS = [
            (geo.area, 2.0), (in_script, 2.0), (kinds.make(3), 2.0), (kinds.over_eager, 2.0), (kinds.default, 2.0),
            (kinds.apply, geo.edge, 2.0),
            # A plain function comes first, or Numba would import `kinds` under the flags of the ufunc's compile.
            (kinds.call, kinds.lazy_ufunc, 2.0), (kinds.call, kinds.eager_ufunc, 2.0),
            (kinds.through, kinds.first, 2.0),
        ]

        def in_pool(calls):
            if sys.argv[1] == "here":
                return [tasks.call(*call) for call in calls]
            if sys.argv[1] == "joblib":
                from joblib import Parallel, delayed
                return Parallel(n_jobs=2)(delayed(tasks.call)(*call) for call in calls)
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                return pool.starmap(tasks.call, calls)

        if __name__ == "__main__":
            kinds.lazy_ufunc(2.0), kinds.through(kinds.first, 2.0)  # a ufunc takes its loops along
            results, passes = zip(*in_pool(CALLS))
            print(*map(float, results), "passes:", max(passes))
            for call in [(geo.area, 2), (kinds.make(4), 2.0)] * (sys.argv[1] != "here"):
                try:
                    in_pool([call])
                except jitwarm.UnplannedCompileError as error:
                    print("refused", error.function)
    """,
}


@pytest.fixture(scope="module")
def recorded(module_project):
    module_project.env["WITNESS"] = module_project.root
    module_project.write(FILES | SENT).jitwarm("record", "-o", "sent.yaml", "main.py", "here")
    return module_project


@pytest.mark.parametrize(
    "pool",
    [
        pytest.param("joblib", marks=needs("joblib")),
        "spawn",
        pytest.param("fork", marks=pytest.mark.slow),
        pytest.param("forkserver", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_functions_sent_by_pickle_are_stored_and_planned(recorded, pool):
    done = recorded.jitwarm("run", "--manifest", "sent.yaml", "--strict", "main.py", pool, timeout=120)
    assert done.stdout.splitlines() == [
        "9.0 1.5 6.0 6.0 4.5 12.0 3.0 4.0 2.0 passes: 0",
        "refused geo:area",
        "refused kinds:make.<locals>.scale",
    ]
