"""Runs one model on the samples, through the pipeline of `vstrt convert`, and times it."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction

from av import VideoFrame

from vstrt.conversion.conversion import Conversion
from vstrt.media.decode.clip import Span
from vstrt.media.encode.encoding import Frames
from vstrt.timeline.steps import Moment
from vstrt.tools.compare.samples import Sample, Shot, address_of, picture_of_frame

_MOST_SHOTS = 48
_SECONDS = 2.0
_MOST_PIXELS = 2**29
"""In a timed run, since an encoder takes its time over all that it was given."""
_FEWEST_ENCODED = 8
"""A model that makes fewer frames in a timed run is far slower than any encoder."""


@dataclass(frozen=True)
class Pace:
    model_fps: float
    """Output frames a second, with decoding."""
    whole_seconds: float
    """For the whole file, with encoding too."""
    encoder_is_slower: bool


def _as_they_are(frames: Frames) -> Generator[tuple[Moment, VideoFrame]]:
    yield from frames


def shots_of(conversion: Conversion, samples: Sequence[Sample], *, loop: bool) -> list[list[Shot]]:
    """For each sample, its first output frame or all of them."""
    made = []
    for sample in samples:
        span = sample.span(loop_limit(conversion) if loop else sample.frames[0].duration)
        with conversion.running(span, _as_they_are) as frames:
            made.append(
                [
                    Shot(float(moment.time - span.start), address_of(picture_of_frame(frame), loop=loop))
                    for moment, frame in frames
                ]
            )
    return made


def loop_limit(conversion: Conversion) -> Fraction:
    """The longest loop, in seconds."""
    return _MOST_SHOTS / conversion.plan.encoding.rate


def measure(conversion: Conversion, sample: Sample, end: Fraction) -> Pace:
    """Time ever longer stretches from the sample on, until one takes long enough to go by."""
    clip, encoding = conversion.clip, conversion.plan.encoding
    whole = end - clip.info.origin
    longest = min(whole, max(_FEWEST_ENCODED * 3, _MOST_PIXELS // (encoding.width * encoding.height)) / encoding.rate)
    length = min(longest, 2 * clip.info.period)
    while True:
        start = sample.time if sample.time + length <= end else max(clip.info.origin, end - length)
        span = Span(start, start + length, round((start - clip.info.origin) / clip.info.period))
        frames, seconds = _timed(conversion, span, encode=False)
        if seconds > _SECONDS / 2 or length >= longest:
            break
        length = min(longest, length * math.ceil(_SECONDS / seconds))
    total = _timed(conversion, span, encode=True)[1] if frames >= _FEWEST_ENCODED or length == whole else seconds
    return Pace(frames / seconds, max(total, seconds) * float(whole / length), total > 1.5 * seconds)


def _timed(conversion: Conversion, span: Span, *, encode: bool) -> tuple[int, float]:
    """Frames, and the seconds that they took, less the worker's start and the seek."""
    began = time.perf_counter()
    with closing(conversion.clip.pictures(span, 0)) as pictures:
        next(pictures, None)
    seek, arrivals = time.perf_counter() - began, []
    encoder = conversion.plan.encoding.open(conversion.target) if encode else None

    def noted(frames: Frames) -> Frames:
        for each in frames:
            arrivals.append(time.perf_counter())
            yield each

    def consume(frames: Frames) -> Generator[object]:
        yield from conversion.plan.encoding.packets(encoder, noted(frames)) if encoder else noted(frames)

    with conversion.running(span, consume) as results:
        began = time.perf_counter()
        for _ in results:
            pass
        ended = time.perf_counter()
    return len(arrivals), max(ended - began - seek, ended - min(arrivals, default=began), 1e-4)
