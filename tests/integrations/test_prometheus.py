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
