"""Reads a source into a `SourceInfo`. It chooses nothing, so every part of a job finds the same."""

import itertools
import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from av import VideoFrame

from vstrt.errors import VstrtError
from vstrt.media.clock import Timed, exact
from vstrt.media.decode import side_data
from vstrt.media.decode.damage import Losses, stated_end
from vstrt.media.decode.reader import Reader, Reading
from vstrt.media.decode.source import Source, main_video
from vstrt.media.decode.track_source import start_of
from vstrt.media.filters import bars, graph
from vstrt.media.filters.inspection import Inspection
from vstrt.media.images.kinds import image_libraries, kind_of
from vstrt.media.info import SourceInfo
from vstrt.reasons import Reasons

if TYPE_CHECKING:
    from vstrt.media.images.read.reader import ImageReader


class Survey(NamedTuple):
    """What was found, and the reading that found it."""

    info: SourceInfo
    reader: "Reader | ImageReader"
    earliest: Timed
    later: Generator[Timed]
    """The frames after `earliest`, which a pipe cannot give again."""
    losses: Losses


def survey(
    source: Source, start: Fraction | None, end: Fraction | None, reading: Reading, *, finds_bars: bool = False
) -> Survey:
    """The earliest frame is the one before `start`, which like `end` is in seconds as a player shows them."""
    kind = kind_of(source.files[0]) if reading.uses_image_libraries and not source.is_pipe else None
    found = _images(source, kind, start or Fraction(0)) if kind else _video(source, start or Fraction(0), reading)
    info, reader, first = found.info, found.reader, found.earliest.frame

    def extent() -> tuple[Fraction, Fraction]:
        return info.anchor, info.stated_end or max(reader.times(exact=False)[0], default=info.anchor)

    inspection, why = Inspection(first, info.period, None if source.is_pipe else reader.near, extent), Reasons()
    info = replace(info, turns=(*info.side_data.crop, *graph.upright(first)))
    if not info.images or len(source.files) > 1:
        info = replace(info, scan=inspection.scan())
    if finds_bars and not source.is_pipe:
        samples = itertools.chain.from_iterable(inspection.samples(bars.PLACES, 1, math.inf))
        with closing(_between(found, start, end)) as frames:
            converted = frames if reading.looks_at_every_frame else None
            picture = bars.find_picture(itertools.chain(samples, [first]), converted, info.turns, why)
        info = replace(info, picture=picture)
    return found._replace(info=replace(info, reasons=tuple(why)))


def _between(found: Survey, start: Fraction | None, end: Fraction | None) -> Generator[Timed]:
    """Every frame of that range, at the size of the earliest."""
    zero, (width, height) = found.info.zero, found.info.size
    with closing(found.reader.frames(zero + (start or 0), 1, Losses(), steady=False)) as frames:
        for timed in itertools.takewhile(lambda timed: end is None or timed.time < zero + end, frames):
            yield timed._replace(frame=timed.frame.reformat(width, height))


def _earliest(source: Source, frames: Generator[Timed]) -> tuple[Timed, VideoFrame]:
    if (earliest := next(frames, None)) is None:
        raise VstrtError(f"no frame of {source.name} can be decoded; the file is damaged or encrypted")
    return earliest, earliest.frame


def _video(source: Source, start: Fraction, reading: Reading) -> Survey:
    container = source.open()
    stream = main_video(container, source.frames_by_track(container))
    if stream is None or stream.cctx is None:
        container.close()
        lack = "no video track" if stream is None else "video in a codec that cannot be decoded"
        raise VstrtError(f"{source.name} has {lack}")
    aspect, of_track = exact(stream.sample_aspect_ratio) or Fraction(1), side_data.of_track(stream)
    reader = Reader(source, container, stream, reading)
    zero = start_of(container, reader.clock.anchor)
    losses = Losses(zero)
    described = partial(
        SourceInfo, name=source.name, is_pipe=source.is_pipe, container=container.format.name, codec=stream.cctx.name,
        stream_index=stream.index, other_tracks=len(container.streams) - 1, sample_aspect=aspect, period=reader.period,
        anchor=reader.clock.anchor, zero=zero, stated_end=stated_end(container, stream),
    )  # fmt: skip
    if source.is_pipe:
        frames = reader.piped(container, losses)
    else:
        container.close()
        frames = reader.opening(zero + start)
    earliest, frame = _earliest(source, frames)
    side = side_data.read(of_track, frame, crops=reading.heeds_container)
    info = described(size=(frame.width, frame.height), pix_fmt=frame.format.name, side_data=side)
    return Survey(info, reader, earliest, frames, losses)


def _images(source: Source, kind: str, start: Fraction) -> Survey:
    with image_libraries():
        from vstrt.media.images.read.reader import ImageReader
    reader = ImageReader(source.files, kind, source.sequence_rate)
    earliest, frame = _earliest(source, frames := reader.opening(start))
    info = SourceInfo(
        name=source.name, container=kind, codec=kind, size=(frame.width, frame.height), pix_fmt=frame.format.name,
        sample_aspect=reader.metadata.sample_aspect, period=reader.period, stated_end=reader.end, images=reader.info,
    )  # fmt: skip
    return Survey(info, reader, earliest, frames, Losses())
