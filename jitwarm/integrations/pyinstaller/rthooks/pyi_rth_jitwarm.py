"""Runs in a frozen application before its own script, and shares that script's globals."""


def _start_jitwarm() -> None:
    from jitwarm import activation
    from jitwarm.core import interpreter

    interpreter.serve_if_asked()
    activation.from_program()


_start_jitwarm()
del _start_jitwarm
