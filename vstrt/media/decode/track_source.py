"""The file that gives the output its sound, subtitles, chapters and tags: the source, or that of `--tracks-from`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Stream

from vstrt.errors import UsageError
from vstrt.media.clock import exact
from vstrt.media.containers import is_cover
from vstrt.media.decode.damage import stated_end
from vstrt.media.decode.demuxer import Demuxer
from vstrt.media.decode.source import Source, main_video
from vstrt.media.decode.stamps import Timebase
from vstrt.media.tracks.info import Chapter, Contents, Excerpt, Sound, TrackInfo
from vstrt.media.tracks.trial import takes
from vstrt.options import kinds


def start_of(container: InputContainer, first_frame: Fraction) -> Fraction:
    """The time that a player shows as 0."""
    return min(max(Fraction(container.start_time or 0, av.time_base), Fraction(0)), first_frame)


def _track(stream: Stream, formats: Sequence[str]) -> TrackInfo:
    codec, sound = stream.cctx, None
    if isinstance(codec, av.AudioCodecContext):
        sound = Sound(codec.sample_rate, codec.layout.name, codec.channels, codec.format.bits if codec.format else 16)
    fits = (it for it in formats if takes(it, lambda output: output.add_stream_from_template(stream, opaque=True)))
    return TrackInfo(
        index=stream.index, type="cover" if is_cover(stream) else stream.type, tags=dict(stream.metadata),
        codec=codec.codec.canonical_name if codec else stream.name or "unknown", disposition=stream.disposition,
        start=(stream.start_time or 0) * exact(stream.time_base), is_decodable=codec is not None, sound=sound,
        fits=frozenset(fits),
    )  # fmt: skip


def contents_of(source: Source, container: InputContainer, video: Stream | None, formats: Sequence[str]) -> Contents:
    """`formats` are the containers to try each track in."""
    chapters = (
        Chapter(it["id"], it["start"] * tick, it["end"] * tick, it.get("metadata", {}))
        for it in container.chapters()
        for tick in [Fraction(it["time_base"].numerator, it["time_base"].denominator)]
    )
    return Contents(
        name=source.name, container=container.format.name, video=video and _track(video, ()),
        tracks=tuple(_track(stream, formats) for stream in container.streams if stream is not video),
        tags=dict(container.metadata), chapters=tuple(chapters),
    )  # fmt: skip


def from_other_file(ours: Excerpt, source: Source, first_frame: Fraction, formats: Sequence[str]) -> Excerpt:
    """The same stretch of a file whose first frame is taken to be the moment that is `first_frame` on our clock."""
    if source.is_pipe:
        raise UsageError(f"--tracks-from needs a file, and {source.name} is none")
    with source.open() as container:
        video = main_video(container, source.frames_by_track(container))
        contents = contents_of(source, container, video, formats)
        ends = [None if container.duration is None else Fraction(container.duration, av.time_base)]
        anchor, period = max(Fraction(container.start_time or 0, av.time_base), Fraction(0)), ours.period
        if video is not None and video.cctx is not None:
            timebase = Timebase.of(container, video, may_read=True)
            anchor, period, ends = timebase.clock.anchor, timebase.period, [stated_end(container, video)]
            with suppress(kinds.Expected):  # In Matroska only this tag has the length of one track.
                ends.append(kinds.TIME.check(video.metadata.get("DURATION")))
        ahead = anchor - first_frame
        return replace(
            ours, contents=contents, period=period, ahead=ahead, stated_ends=tuple(filter(None, ends)),
            zero=ours.zero + ahead if ours.is_trimmed else start_of(container, anchor),
            end=None if ours.end is None else ours.end + ahead,
        )  # fmt: skip


class TrackSource(NamedTuple):
    """Reads the file again, for a writer."""

    source: Source

    @contextmanager
    def open(self) -> Iterator[tuple[InputContainer, Iterable[av.Packet[Any]]]]:
        with self.source.open(late=True) as container:
            yield container, Demuxer(container)
