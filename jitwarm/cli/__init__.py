"""The `jitwarm` command."""

from __future__ import annotations

import sys


def main() -> None:
    # `run` is on the start-up path of a warm process, so it does without click.
    if sys.argv[1:2] == ["run"]:
        from jitwarm.cli.run import run

        run(sys.argv[2:])
    else:
        from jitwarm.cli.commands import invoke

        invoke()
