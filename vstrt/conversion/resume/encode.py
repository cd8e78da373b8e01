"""Makes the segments of a journal, on this machine or in a task of a cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import av

from vstrt.conversion.conversion import Conversion, Frames
from vstrt.conversion.resume import segment_file
from vstrt.conversion.resume.journal import Journal
from vstrt.media.encode.sinks import writing

type Made = Callable[[int, Fraction], None]
"""Told of so many more frames, and how many more seconds of the clip they are."""


def encode_segments(conversion: Conversion, journal: Journal, numbers: Sequence[int], made: Made) -> None:
    """Make segments that follow one another, in one reading of the source. Each has an encoder of its own."""
    encoding, clip, spans = conversion.plan.encoding, conversion.clip, journal.spans

    def encode(frames: Frames) -> Generator[av.Packet[Any] | None]:
        """Each segment's packets, and then None."""
        source = iter(frames)
        ahead = next(source, None)

        def until(end: Fraction | None) -> Frames:
            nonlocal ahead
            while ahead is not None and (end is None or ahead[0].time < end):
                yield ahead
                ahead = next(source, None)

        for number in numbers:
            yield from encoding.packets(encoding.open(conversion.target, again=True), until(spans[number].end))
            yield None

    def of_one_segment(packets: Iterator[av.Packet[Any] | None]) -> Iterator[av.Packet[Any]]:
        while (packet := next(packets)) is not None:
            made(1, (packet.duration or 0) * encoding.time_base / encoding.slow)
            yield packet
        clip.source.file_stamp.check()

    with conversion.running(replace(spans[numbers[0]], end=spans[numbers[-1]].end), encode) as packets:
        for number in numbers:
            start = spans[number].start if number or clip.info.is_trimmed else None
            losses = partial(clip.losses.within, start, spans[number].end or clip.info.end)
            with writing(f"segment {number} in {journal.folder}"):
                segment_file.write(journal.segment(number), of_one_segment(packets), losses)
