"""Prometheus metrics for compiles, loads and misses. It needs the `prometheus` extra."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from typing import get_args

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jitwarm.core import settings
from jitwarm.core.events import Event, Outcome, Subscriber
from jitwarm.core.request import Request
from jitwarm.core.state import Part, process
from jitwarm.monitor import hub
from jitwarm.runtime import session

_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class _Metrics(Subscriber, Collector):
    """One set of metrics per process, shared by all registries."""

    def __init__(self) -> None:
        about = "Top-level compiles, loads, refusals and interpreted calls."
        self._events = Counter("jitwarm_events", about, ["outcome", "miss"], registry=None)
        about = "How long each top-level compile took in this process, callees included."
        self._seconds = Histogram("jitwarm_compile_seconds", about, buckets=_BUCKETS, registry=None)
        # A series that only appears with its first event would hide that event from `increase()`.
        for outcome in get_args(Outcome):
            for miss in ("false", "true"):
                self._events.labels(outcome, miss)

    def finished(self, event: Event, request: Request) -> None:
        self._events.labels(event.outcome, str(event.miss).lower()).inc()
        if event.outcome in ("compile", "failed"):
            self._seconds.observe(event.seconds)

    def collect(self) -> Iterator[Metric]:
        # In multiprocess mode, prometheus_client keeps these two metrics in files for its `MultiProcessCollector`.
        if not os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            yield from (*self._events.collect(), *self._seconds.collect())
        not_ready = sum(report.pending + len(report.failed) for report in list(session.state.reports))
        about = "Signatures of a manifest that are still being warmed, or that could not be."
        yield GaugeMetricFamily("jitwarm_signatures_not_ready", about, value=not_ready)


class _Registered(Part):
    def __init__(self) -> None:
        self.metrics: _Metrics | None = None
        self.registries: weakref.WeakSet[CollectorRegistry] = weakref.WeakSet()


_registered = process.add(_Registered())


def register(registry: CollectorRegistry | None = None) -> None:
    """Count events from now on, and show the metrics in `registry`, or else the default registry. Safe to repeat."""
    registry = REGISTRY if registry is None else registry
    if (metrics := _registered.metrics) is None:
        metrics = _registered.metrics = _Metrics()
        # A build worker must not count: the modules that it imports may set the program's metrics folder themselves.
        if not settings.is_worker():
            hub.attach(metrics)
    if registry not in _registered.registries:
        registry.register(metrics)
        _registered.registries.add(registry)
