"""`vstrt demo`."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated

import typer

from vstrt.cli.common import with_options
from vstrt.errors import UsageError
from vstrt.options import RunOptions


@with_options("backend", "device")
def command(
    file: Annotated[Path | None, typer.Argument(help="a video to take a moment from; a drawn scene if none")] = None,
    start: Annotated[int | None, typer.Option(metavar="SECONDS", min=0, help="where that moment begins")] = None,
    *,
    options: RunOptions,
) -> None:
    """Double the rate and size of a short clip with the built-in models. It needs no download and no GPU."""
    from vstrt.cli.progress import progress_bar
    from vstrt.tools.demo import demo

    if start is not None and file is None:
        raise UsageError("--start needs a file")
    with progress_bar() as progress:
        files = demo(file, Fraction(start) if start else None, options, progress)
    print(f"The demo is in {next(iter(files)).parent.absolute()}")
    for path, what in files.items():
        print(f"  {path.name:18}{what}")
