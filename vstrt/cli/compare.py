"""`vstrt compare`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from vstrt.cli.common import typed_flags, with_options
from vstrt.errors import VstrtError
from vstrt.options import kinds
from vstrt.options.declare import Tag, parsed
from vstrt.options.settings import Settings

log = logging.getLogger("vstrt")


@with_options(unless=lambda option: Tag.WHOLE_RUN in option.tags or option.kind.names_models)
def command(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(metavar="IN", help="a video, an image, or images as in %04d.png")],
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL", help="upscalers or interpolators: files, names, builtin or default")
    ],
    at: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="a moment to show, in place of three; may be repeated")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="the page; IN-compare.html here if not given")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Write a page that sets models side by side on a few moments of a file, with their speeds.

    The other flags are those of `vstrt convert`, and go into the commands on the page.
    """
    from vstrt.cli.progress import warning_once
    from vstrt.tools.compare.run import Request, compare

    times = [parsed(kinds.TIME, each, "--at") for each in at or ()]
    page = output or Path(f"{source.stem}-compare.html")
    with warning_once():
        results = compare(Request(source, models, times, settings, typed_flags(context)), page)
    for each in results:
        if not each.error:
            log.info("%s (%s): %s", each.name, each.architecture, each.speed)
    print(page.absolute())
    if all(each.error for each in results):
        raise VstrtError("no model worked; the page has their errors")
