"""`jitwarm inspect`: what one signature compiles to."""

from __future__ import annotations

import json
import sys

import click

from jitwarm import inspection
from jitwarm.build.causes import short_cause
from jitwarm.core import faults
from jitwarm.core.errors import JitwarmError, SignatureError
from jitwarm.core.faults import tolerate
from jitwarm.signature import syntax
from jitwarm.targets.gpu import architectures

_BINARY = ("object", "spirv")
_FORMS = list(dict.fromkeys(form for forms in inspection.FORMS.values() for form in forms))


def _architecture(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    try:
        return value and architectures.name(architectures.parse(value))
    except JitwarmError as error:
        raise click.BadParameter(str(error)) from None


def _signature(context: click.Context, parameter: click.Parameter, value: str) -> str:
    try:
        syntax.check(value)
    except SignatureError as error:
        raise click.BadParameter(str(error)) from None
    return value


def _arguments(context: click.Context, parameter: click.Parameter, value: str | None) -> list[object] | None:
    import yaml

    if value is None:
        return None
    with tolerate(yaml.YAMLError):
        if isinstance(found := yaml.safe_load(value), list):
            return found
    raise click.BadParameter(f"{value!r} is not a list such as [128]")


@click.command()
@click.argument("function")
@click.argument("signature", callback=_signature)
@click.option(
    "--show",
    type=click.Choice(_FORMS),
    default="types",
    show_default=True,
    help="The form of the output. For CUDA, `object` is a cubin.",
)
@click.option("--debug", is_flag=True, help="Compile with debug information. `--show dwarf` always does.")
@click.option(
    "--cuda-arch",
    "arch",
    metavar="ARCH",
    callback=_architecture,
    help="Compile for this CUDA architecture, such as sm_90. Needs no GPU.",
)
@click.option(
    "--args",
    "factory_args",
    metavar="LIST",
    callback=_arguments,
    help="FUNCTION is a factory. Call it with this YAML list, such as [128].",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Write to this file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(
    function: str,
    signature: str,
    show: str,
    debug: bool,
    arch: str | None,
    factory_args: list[object] | None,
    output: str | None,
    as_json: bool,
) -> None:
    """Show what one signature of FUNCTION (module:name, or script.py:name) compiles to."""
    if show in _BINARY and (as_json or (output is None and sys.stdout.isatty())):
        raise click.UsageError(f"--show {show} is binary: save it with -o FILE" + ", and no --json" * as_json)
    entry = inspection.entry_for(function, factory_args)
    try:
        listing = inspection.inspect(entry, signature, show, debug=debug, arch=arch)
    except JitwarmError:
        raise
    except Exception as error:
        faults.expected(error)
        raise inspection.InspectError(f"{function} does not compile for {signature}: {short_cause(error)}") from error
    _write(_rendered(listing, show, as_json), output)


def _rendered(listing: inspection.Listing, show: str, as_json: bool) -> bytes:
    if isinstance(listing.content, bytes) and show in _BINARY:
        return listing.content
    details: dict[str, object] = {}
    text = listing.content
    if isinstance(text, bytes):
        from jitwarm.report import dwarf

        info = dwarf.read(text)
        text, details = str(info), info.as_json()
    if as_json:
        about = {"function": listing.function, "signature": listing.signature, "target": listing.target, "show": show}
        text = json.dumps(about | (details or {"text": text}))
    return (text.rstrip("\n") + "\n").encode()


def _write(content: bytes, output: str | None) -> None:
    if output is None:
        click.echo(content, nl=False)
        return
    try:
        with open(output, "wb") as file:
            file.write(content)
    except OSError as error:
        raise inspection.InspectError(f"cannot write {output}: {error.strerror}") from None
