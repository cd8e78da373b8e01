"""A file in, the same file out, at another rate or size."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume import folder, journal
from vstrt.conversion.resume.segments import convert_in_segments
from vstrt.errors import UsageError
from vstrt.media.decode import damage
from vstrt.media.decode.clip import Span
from vstrt.media.decode.source import Source
from vstrt.media.encode.sinks import open_sink, writing
from vstrt.media.encode.target import Target
from vstrt.media.encode.tracks import plan_tracks
from vstrt.options.settings import Progress, Settings

log = logging.getLogger("vstrt")


@dataclass(frozen=True)
class Summary:
    frames: int
    """In the output."""
    made: int
    """By this run; fewer if it resumed."""
    seconds: float
    width: int
    height: int
    pace: str
    """The stage that set it."""


def convert(
    source_path: Path, target_path: Path, settings: Settings, progress: Progress | None = None, *, literal: bool = False
) -> Summary | None:
    """Either path may be `-`. Returns None if a resumed run finds that only tidying up was left."""
    source, target = Source(Path(source_path), settings.source_fps), Target(Path(target_path), literal=literal)
    if settings.in_segments and (source.is_pipe or target.is_stream):
        raise UsageError("--resume and --cluster need files, not pipes")
    finished = settings.in_segments and journal.was_published(target)
    target.check([*source.files, *filter(None, [settings.tracks_from])], overwrite=settings.overwrite or finished)
    with target.claimed():
        if finished:
            journal.discard(target)
            return None
        conversion = Conversion(source, target, settings)
        conversion.clip.advise()
        tracks = plan_tracks(conversion.clip, target)
        began, made = time.perf_counter(), 0

        def tell(frames: int, share: float | None) -> None:
            nonlocal made
            made = frames
            if progress:
                progress(frames, share)

        try:
            frames, losses = (convert_in_segments if settings.in_segments else _convert_whole)(conversion, tracks, tell)
        except KeyboardInterrupt:
            log.error("interrupted during %s; %s", conversion.pace, _what_is_left(conversion))
            raise
        finally:
            if settings.in_segments and not folder.exists(target):
                journal.discard(target)
        for each in source, conversion.clip.track_source.source:
            each.file_stamp.check()
        with writing(target.name):
            target.publish(overwrite=settings.overwrite)
            journal.discard(target)
    if lost := damage.describe(losses):
        log.warning("%s is damaged or cut short: %s; the output has what could be decoded", source.name, lost)
    size = conversion.encoding.width, conversion.encoding.height
    return Summary(frames, made, time.perf_counter() - began, *size, conversion.pace)


def _what_is_left(conversion: Conversion) -> str:
    if conversion.settings.in_segments and folder.exists(conversion.target):
        return "the same command goes on from the finished segments"
    return f"{conversion.target.name} {'is cut short' if conversion.target.is_stream else 'was not written'}"


def _convert_whole(conversion: Conversion, tracks: dict[int, str], tell: Progress) -> tuple[int, Mapping[str, int]]:
    clip, target, encoding = conversion.clip, conversion.target, conversion.encoding
    if folder.exists(target):
        log.warning("%s holds the segments of an earlier run; without --resume this one starts anew", target.folder)
    count = 0
    with (
        open_sink(clip, target, encoding, tracks) as sink,
        conversion.running(Span(clip.origin), lambda frames: encoding.packets(sink.encoder, frames)) as packets,
    ):
        for packet in packets:
            count += 1
            tell(count, conversion.share_done(encoding.source_time(packet.dts or 0)))
            sink.write(packet)
    return count, clip.losses.within(clip.origin if clip.is_trimmed else None, clip.end)
