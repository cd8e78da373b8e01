"""`vstrt convert`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from vstrt.cli.common import with_options
from vstrt.errors import UsageError, VstrtError
from vstrt.options.settings import Settings

log = logging.getLogger("vstrt")


@with_options()
def command(
    *,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="IN...", help="a video, an image, images as in %04d.png, - for y4m; or folders or more files"),
    ] = None,
    target: Annotated[
        str, Argument(metavar="OUT", help="a file, whose ending chooses the container; or a folder, as in out/")
    ],
    settings: Settings,
) -> None:
    """Raise a file's frame rate or resolution, and keep all else.

    With no model and no rate given, the rate is doubled. With --restore or --upscale alone it stays.
    A folder, or several files, go into the folder OUT under their own names.
    """
    from vstrt.conversion.batch.plan import is_many

    if not sources:
        raise UsageError(f"name the output too, as in: vstrt convert {target} out.mkv")
    if is_many(sources, target):
        _convert_many(sources, target, settings)
    else:
        _convert_one(sources[0], target, settings)


def _convert_many(sources: list[str], target: str, settings: Settings) -> None:
    from vstrt.cli.progress import progress_of_many
    from vstrt.conversion.batch.plan import plan
    from vstrt.conversion.batch.run import Outcome, convert_many

    outcome, planned = Outcome(), plan(sources, target)
    try:
        with progress_of_many() as progress:
            convert_many(planned, settings, progress, outcome)
    except KeyboardInterrupt:
        log.error("interrupted, with %s; the same command goes on from there", outcome)
        raise
    for source, reason in outcome.failed.items():
        log.error("failed: %s: %s", source, reason)
    if outcome.failed:
        raise VstrtError(str(outcome))
    log.info("%s", outcome)


def _convert_one(source: str, target: str, settings: Settings) -> None:
    from vstrt.cli.progress import progress_bar
    from vstrt.conversion.run import convert

    with progress_bar() as progress:
        done = convert(Path(source), Path(target), settings, progress)
    if done is None:
        log.info("%s was already finished", target)
        return
    pace = f" at {done.made / done.seconds:.1f} fps; {done.pace} set the pace" if done.made else ""
    log.info("wrote %d frame(s) of %dx%d in %.1f s%s", done.frames, done.width, done.height, done.seconds, pace)
