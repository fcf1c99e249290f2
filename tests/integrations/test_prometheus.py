"""The metrics in one process. tests/examples/test_service.py has them under gunicorn."""

import pytest

pytest.importorskip("prometheus_client")


def test_events_are_counted_once_in_every_registry(project):
    project.write({"lib.py": "f = njit(lambda x: x + 1)"}).script("""
        import jitwarm, lib, pytest
        from prometheus_client import REGISTRY, CollectorRegistry
        from jitwarm.integrations.prometheus import register
        own = CollectorRegistry()
        register(), register(), register(own)
        with jitwarm.watch() as seen:
            lib.f(1)
            with pytest.raises(numba.TypingError): lib.f("text")
            with pytest.raises(jitwarm.UnplannedCompileError), jitwarm.strict(): lib.f(1.5)
        jitwarm.warm({"functions": [{"function": "lib:gone", "signatures": ["()", "(int64,)"]}]}, compile=False)
        for registry in (REGISTRY, own):
            value = registry.get_sample_value
            count = lambda outcome, miss: value("jitwarm_events_total", {"outcome": outcome, "miss": miss})
            assert count("compile", "false") == count("failed", "false") == count("refused", "true") == 1
            assert count("compile", "true") == count("interpreted", "true") == 0
            assert value("jitwarm_compile_seconds_sum") == sum(event.seconds for event in seen.compiles)
            assert value("jitwarm_signatures_not_ready") == 2
    """)


@pytest.mark.slow
def test_workers_add_nothing_to_the_counts_of_all_processes(project):
    library = """
        import os
        from prometheus_client import CollectorRegistry, Counter, multiprocess
        from jitwarm.integrations.prometheus import register
        multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # it raises unless there is a folder
        register(registry)
        Counter("imports", "The program's own metric.", registry=None).inc()
        f = njit(lambda x: x + 1)
    """
    program = """
        import os
        if os.environ.get("SETS_IT"):
            import settings
        import jitwarm, lib
        entry = {"function": "lib:f", "signatures": ["(int64,)"]}
        manifest = {"imports": ["settings"] * bool(os.environ.get("SETS_IT")), "functions": [entry]}
        assert jitwarm.warm(manifest, background=True).wait().compiled
        print(*map(lib.registry.get_sample_value, ("jitwarm_compile_seconds_count", "imports_total")))
    """
    settings = "import os; os.environ['PROMETHEUS_MULTIPROC_DIR'] = 'own'"
    project.write({"lib.py": library, "settings.py": settings, "main.py": program})
    for name in ("counts", "own", "temporary"):
        (project.folder / name).mkdir()
    env = {"PROMETHEUS_MULTIPROC_DIR": "counts", "TMPDIR": project.folder / "temporary"}
    assert project.python("main.py", env=env).stdout == "0.0 1.0\n"
    assert not list((project.folder / "temporary").iterdir())
    assert project.python("main.py", env={"SETS_IT": 1, "JITWARM_STORE": "second"}).stdout.startswith("0.0 ")
