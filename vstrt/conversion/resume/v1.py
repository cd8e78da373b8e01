"""What a job with a journal of version 1 needs in order to finish.

Its segments can be joined only to frames that are read, timed and packed alike.
"""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from vstrt.conversion.resume.folder import JOURNAL, exists
from vstrt.media.clock import DEFAULT_RATE, Clock, exact, intended_rate
from vstrt.media.containers import has_flag
from vstrt.media.decode.reader import Reading
from vstrt.media.decode.stamps import Timebase
from vstrt.media.encode.target import Target
from vstrt.options.settings import Settings

log = logging.getLogger("vstrt")


def going_on(target: Target, settings: Settings) -> tuple[Settings, Reading]:
    """The settings and the reading for such a job, or else the usual ones. The journal's reader reports any damage."""
    begun = None
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if settings.in_segments and exists(target):
            record = json.loads((target.folder / JOURNAL).read_bytes())
            begun = dict(record["settings"]) if record["version"] == 1 else None
    if begun is None:
        return settings, Reading()
    return _encoded_alike(settings, begun), Reading(_plain_timebase, heeds_container=False, uses_image_libraries=False)


def _encoded_alike(settings: Settings, begun: dict[str, Any]) -> Settings:
    codec = begun.get("--codec") if settings.codec in (None, "nvenc") else settings.codec
    given = dict(settings.encoder_options)
    settings = replace(settings, codec=codec, pix_fmt=settings.pix_fmt or begun.get("--pix-fmt"))
    if codec == "gif":  # FFmpeg's own default, and an option that leaves the file to FFmpeg.
        return replace(settings, encoder_options={"gifflags": "+offsetting+transdiff"} | given)
    if not str(codec).endswith("nvenc"):
        return settings
    # With no ceiling, which would change the level in the stream's headers. It had no use for qp.
    control = {"b": "2M"} if given.pop("qp", None) or "b" in given else {"cq": "20", "b": "0"}
    control |= {} if settings.crf is None else {"cq": f"{settings.crf:g}"}
    return replace(settings, crf=None, encoder_options=control | given)


def _plain_timebase(container: InputContainer, stream: VideoStream, *, may_read: bool) -> Timebase:
    """The decoder's timestamps as they come, with no regard for pulldown or the order of arrival."""
    guessed, average = exact(stream.guessed_rate), exact(stream.average_rate)
    if average and not 0 < guessed <= 2.5 * average:
        guessed = average
    period = 1 / (intended_rate(guessed) if 0 < guessed < 1000 else DEFAULT_RATE)
    tick = Fraction(0) if has_flag(container.format, Flags.no_timestamps) else exact(stream.time_base)
    clock = Clock(tick, period, (stream.start_time or 0) * tick, grid=tick if period < 3 * tick else None)
    better = Timebase.of(container, stream, may_read=may_read)
    if better.by_arrival or better.in_cadence or better.period != period:
        log.warning("this job goes on with the frame times of the version that began it; a new one would be smoother")
    return Timebase(clock, period, by_arrival=False, may_repeat=False, in_cadence=False)
