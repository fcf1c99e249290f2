"""`jitwarm store prune URL --keep MANIFEST`: find out what a manifest needs of a remote."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

from jitwarm.build import key_lists
from jitwarm.build.matrix import Progress, deploy
from jitwarm.build.results import WarmReport
from jitwarm.core import settings, urls
from jitwarm.core.errors import StoreError
from jitwarm.manifest.loader import load
from jitwarm.store.chain import stores
from jitwarm.store.disk import Store
from jitwarm.store.remote.pruning import Needs
from jitwarm.store.remote.reading import RemoteSource


def needs_of(paths: Sequence[str], remote: RemoteSource) -> Needs:
    """Check each manifest against only the remote, as `check --stored` would, and note the keys that are requested.

    The check must pass: outside the environment of the build all keys would differ, and nothing would be kept.
    """
    stores.use_sources([remote])
    skipped = set()
    for path in paths:  # one at a time, as two releases of a project have the same function names
        manifest, report = load([path]), WarmReport()
        key_lists.fetch(manifest)
        with tempfile.TemporaryDirectory(prefix="jitwarm-") as empty:
            deploy(manifest, Store(empty), "stored", report, Progress())
        report.excuse(settings.patterns("IGNORE"))
        failed = [each for each in report.failed if not (each.lack and (each.lack.unstorable or each.lack.last_build))]
        if failed:
            causes = "".join(f"\n  {each}" for each in (*remote.problems[:1], *failed[:5]))
            raise StoreError(
                f"nothing was pruned, since {urls.shown(remote.location)} does not serve all of {path} here. "
                f"Push that manifest first, and prune in the environment that built it.{causes}"
            )
        # This machine cannot compute the keys of skipped functions, such as kernels for a GPU that it lacks.
        skipped |= {each.function.replace(":", ".") for each in report.skipped}
    return Needs(set(remote.asked), skipped)
