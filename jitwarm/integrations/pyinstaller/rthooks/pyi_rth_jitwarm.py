"""Runs in a frozen application before its own script, and shares that script's globals."""


def _start_jitwarm() -> None:
    import sys

    from jitwarm import activation
    from jitwarm.warmer.workers import frozen

    frozen.application.serves = True
    if sys.argv[1:2] == [frozen.FLAG]:
        import json

        from jitwarm.warmer.workers.main import main

        parent, sys.path[:] = json.loads(sys.argv.pop())
        main(parent)  # it never returns
    activation.from_program()


_start_jitwarm()
del _start_jitwarm
