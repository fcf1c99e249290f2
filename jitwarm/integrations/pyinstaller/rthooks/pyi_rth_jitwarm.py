"""Runs in a frozen application before its own script, and shares that script's globals."""


def _start_jitwarm() -> None:
    import sys

    from jitwarm import activation
    from jitwarm.build.workers import interpreter

    interpreter.frozen_application.serves = True
    if sys.argv[1:2] == [interpreter.FROZEN_FLAG]:
        import json

        from jitwarm.build.workers.main import main

        parent, connection, sys.path[:] = json.loads(sys.argv.pop())
        main(parent, connection)  # it never returns
    activation.from_program()


_start_jitwarm()
del _start_jitwarm
