"""The commands, each imported only when it is used."""

from __future__ import annotations

import importlib
import io
import sys

import click

from jitwarm import __version__, activation
from jitwarm.cli import command_line
from jitwarm.core import urls
from jitwarm.core.errors import JitwarmError

_MODULES = {"on": "switch", "off": "switch", "check": "warm"}  # where the module is not named after the command
_NAMES = ("on", "off", "status", "record", "warm", "run", "check", "predict", "native", "store", "report", "inspect")
# These two commands pass the rest of their command line to a program, so they parse it themselves.
_OWN_PARSER = {
    "run": "Run a program that loads its compiled code from the store.",
    "record": "Run a program, and write what it compiles to a manifest.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _OWN_PARSER:
            return click.Command(cmd_name, help=_OWN_PARSER[cmd_name])
        if cmd_name not in _NAMES:
            return None
        module = importlib.import_module(f"{__package__}.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:  # the message may quote a URL with a password
            vars(error)["message"] = urls.hidden_in(error.message, sys.argv[1:])
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="jitwarm %(version)s")
def commands() -> None:
    """Predict, precompile, log and refuse Numba compiles.

    Compiled code is kept in the store, a folder that is by default in your user's cache. A manifest is a YAML file that
    lists the functions that your program calls, with the argument types of each.

    \b
    1. To stop waiting for the same compiles, in every program of this environment:
      jitwarm on

    \b
    2. For a service, where a miss compiles and is reported:
      jitwarm record -o manifest.yaml app.py        # write down what it compiles
      jitwarm predict manifest.yaml                 # see what could still compile
      jitwarm warm manifest.yaml                    # compile it into the store
      jitwarm run --manifest manifest.yaml app.py

    \b
    3. For CI, and once you are sure, raise at any compile:
      jitwarm run --manifest manifest.yaml --strict --no-compile app.py
    """


def invoke() -> None:
    activation.stay_off()
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may hold what the locale's encoding cannot
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if sys.argv[1:2] == ["record"]:
            from jitwarm.cli.record import record

            record(sys.argv[2:])
        commands(prog_name="jitwarm")
    except JitwarmError as error:
        command_line.fail(error)
