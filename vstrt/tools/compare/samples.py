"""Which moments of a file are shown, and their frames as pictures for a browser."""

import base64
import io
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from av import VideoFrame
from PIL import Image

from vstrt.errors import UsageError
from vstrt.frames.colour import raw_peak, to_image
from vstrt.frames.format import Planes
from vstrt.media.decode.clip import Clip, Span
from vstrt.media.pixels import Intake
from vstrt.timeline.steps import SourceFrame

_SHARES = (Fraction(1, 5), Fraction(1, 2), Fraction(4, 5))
_LOOP_FRAMES = 6
_LARGEST_LOSSLESS = 4096 * 2304


class Shot(NamedTuple):
    """A picture of the page."""

    seconds: float
    """Since the start of its sample."""
    address: str
    """A data URL."""


@dataclass(frozen=True)
class Sample:
    """A few source frames in a row."""

    frames: list[SourceFrame]

    @property
    def time(self) -> Fraction:
        return self.frames[0].time

    @property
    def length(self) -> Fraction:
        return self.frames[-1].time + self.frames[-1].duration - self.time

    def span(self, longest: Fraction) -> Span:
        return Span(self.time, self.time + min(self.length, longest), self.frames[0].number)


def end_of(clip: Clip) -> Fraction:
    """From the header, or by counting packets where it does not say."""
    if clip.info.is_still:
        return clip.info.origin + clip.info.period
    if clip.info.likely_end is not None and clip.info.likely_end > clip.info.origin:
        return clip.info.likely_end
    return clip.split(clip.info.period)[-1].start + clip.info.period


def take_samples(clip: Clip, end: Fraction, at: Sequence[Fraction]) -> list[Sample]:
    """At the times that a player shows as `at`, or else from across the clip."""
    room = max(Fraction(0), end - clip.info.origin - _LOOP_FRAMES * clip.info.period)
    samples: dict[Fraction, Sample] = {}
    for time in [clip.info.zero + each for each in at] or [clip.info.origin + share * room for share in _SHARES]:
        if sample := _sample(clip, max(time, clip.info.origin)):
            samples.setdefault(sample.time, sample)
        elif at:
            length = float(end - clip.info.zero)
            raise UsageError(
                f"{clip.source.name} has no frame at --at {float(time - clip.info.zero):g}; it lasts {length:.1f} s"
            )
    if not samples:  # It is much shorter than its header says.
        return list(filter(None, [_sample(clip, clip.info.origin)]))
    return list(samples.values())


def _sample(clip: Clip, time: Fraction) -> Sample | None:
    frames: list[SourceFrame] = []
    with closing(clip.pictures(Span(time, None, round((time - clip.info.origin) / clip.info.period)), 0)) as pictures:
        for picture in pictures:
            if picture.time + picture.duration > time:
                frames.append(picture)
            if len(frames) == _LOOP_FRAMES:
                break
    return Sample(frames) if frames else None


def picture_of(planes: Planes, intake: Intake) -> Image.Image:
    """In 8-bit RGB. Gray shows through whatever is transparent."""
    form = intake.layout.form
    image = to_image(planes[: len(form.shapes)], form, intake.tags.colour)
    if len(planes) > len(form.shapes):
        image += (0.5 - image) * (1 - planes[-1] / np.float32(raw_peak(form)))
    levels = np.rint(np.clip(image, 0, 1, out=image) * 255).astype(np.uint8)
    return Image.fromarray(np.broadcast_to(levels, (3, *levels.shape[1:])).transpose(1, 2, 0))


def picture_of_frame(frame: VideoFrame) -> Image.Image:
    intake = Intake(frame, None)
    return picture_of(intake.planes(frame), intake)


def address_of(picture: Image.Image, *, loop: bool) -> str:
    """PNG, or a fine JPEG where the page would grow too large: in loops, and above 4K."""
    data, kind = io.BytesIO(), "jpeg" if loop or picture.width * picture.height > _LARGEST_LOSSLESS else "png"
    picture.save(data, kind, quality=95, subsampling=0, compress_level=3)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
