"""Gives every frame of a track one size and shape, and finds the changes of colour that one output cannot follow."""

import itertools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple, Self

import av
from av import VideoFrame
from av.container import InputContainer
from av.video.stream import VideoStream

from vstrt.errors import VstrtError
from vstrt.frames.guess import MATRIX_CODES, guess_matrix
from vstrt.media.clock import Timed, exact
from vstrt.media.decode.damage import clock_time
from vstrt.media.filters import graph
from vstrt.media.pixels import UNTAGGED, bits_of, family_of, has_alpha

_SAME_SHAPE = Fraction(1, 40)
"""704 and 720 pixels of one line differ by less."""
_HDR = {16: "HDR (PQ)", 18: "HDR (HLG)"}
_BT2020 = 9


class Shape(NamedTuple):
    """A frame's size in pixels, a pixel's width over its height, and its pixel format."""

    width: int
    height: int
    sample_aspect: Fraction
    pix_fmt: str

    @property
    def displayed(self) -> Fraction:
        return self.width * self.sample_aspect / self.height

    def __str__(self) -> str:
        return f"{self.width}x{self.height} at {float(self.displayed):.2f}:1"


class Aspects(NamedTuple):
    """The sample aspects of a track. A container that states another than the stream's own overrules that."""

    usual: Fraction
    follows_stream: bool
    unstated: Fraction

    @classmethod
    def of(cls, container: InputContainer, stream: VideoStream) -> Self:
        usual, own = exact(stream.sample_aspect_ratio) or Fraction(1), exact(stream.cctx.sample_aspect_ratio)
        if container.format.name in ("mpegts", "dv"):  # They state none, and FFmpeg may have read on past a change.
            return cls(usual, True, Fraction(1))
        return cls(usual, _is_alike(own or Fraction(1), usual), usual)

    def given(self, stated: Fraction) -> Fraction:
        """That of a frame for which the stream states this one, or 0."""
        aspect = stated or self.unstated
        return aspect if self.follows_stream and not _is_alike(aspect, self.usual) else self.usual

    def marked(self, frames: Iterable[VideoFrame], decoder: av.VideoCodecContext) -> Iterator[VideoFrame]:
        """The frames, marked for `shape_of`. A decoder is ahead of its frames, but a change comes with a key frame."""
        stated, aspect = None, self.usual
        for frame in frames:
            if (frame.key_frame or stated is None) and stated != exact(decoder.sample_aspect_ratio):
                aspect = self.given(stated := exact(decoder.sample_aspect_ratio))
            if aspect != self.usual:
                frame.opaque = aspect
            yield frame


def with_own_tags(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
    """FFmpeg fills in a frame's missing tags from the newest header, which may be that of the next key frame."""
    tags = None
    for frame in frames:
        if frame.key_frame:
            tags = frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range
        elif tags:
            frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range = tags
        yield frame


def _is_alike(one: Fraction, other: Fraction) -> bool:
    return abs(one / other - 1) <= _SAME_SHAPE


def shape_of(frame: VideoFrame, usual_aspect: Fraction) -> Shape:
    """PyAV's frames do not tell their sample aspect, so a reader puts an unusual one in `opaque`."""
    aspect = frame.opaque if isinstance(frame.opaque, Fraction) else usual_aspect
    return Shape(frame.width, frame.height, aspect, frame.format.name)


def _fitting(shape: Shape, canvas: Shape) -> list[str]:
    """Lines are added in fours, which keeps the fields and their colour in place."""
    width, height, ratio = canvas.width, canvas.height, shape.displayed / canvas.displayed
    if ratio < 1 - _SAME_SHAPE:
        width = min(width, max(2, 2 * round(width * ratio / 2)))
    elif ratio > 1 + _SAME_SHAPE:
        height = min(height, max(2, 2 * round(height / ratio / 2)))
    if (width, height) == shape[:2] == canvas[:2]:
        return []
    left, top = (canvas.width - width) // 4 * 2, (canvas.height - height) // 8 * 4
    steps = [f"scale={width}:{height}:interl=-1:flags=bicubic+accurate_rnd", f"format={canvas.pix_fmt}"]
    return steps + [f"pad={canvas.width}:{canvas.height}:{left}:{top}"] * ((width, height) != canvas[:2])


def fitted(frames: Iterable[Timed], canvas: Shape, usual_aspect: Fraction) -> Iterator[Timed]:
    """Each frame as large as fits on the canvas in its own displayed shape, with black round it."""
    for shape, run in itertools.groupby(frames, lambda timed: shape_of(timed.frame, usual_aspect)):
        steps = _fitting(shape, canvas)
        if not steps and any(measure(shape.pix_fmt) < measure(canvas.pix_fmt) for measure in (bits_of, has_alpha)):
            steps = [f"format={canvas.pix_fmt}"]
        yield from graph.apply_to_all((_with_its_matrix(each) if steps else each for each in run), steps)


def _with_its_matrix(timed: Timed) -> Timed:
    """A missing matrix is guessed from the size, so it is written down before the size changes."""
    frame = timed.frame
    if frame.colorspace == UNTAGGED and family_of(frame.format.name) == "yuv":
        frame.colorspace = MATRIX_CODES[guess_matrix(frame.width, frame.height)]
    return timed


def light_of(frame: VideoFrame) -> str:
    """Its dynamic range and gamut, in words. An output has one of these."""
    return _HDR.get(frame.color_trc) or ("SDR in BT.2020" if frame.color_primaries == _BT2020 else "SDR")


def change_of_light(name: str, before: str, after: str, time: Fraction) -> VstrtError:
    """The refusal of a source that changes so. `time` is as a player shows it."""
    when = clock_time(Fraction(math.floor(100 * time), 100))
    return VstrtError(
        f"{name} changes from {before} to {after} at {when}, and one output cannot be both; "
        f"convert the parts apart, with --end {when} and with --start {when}"
    )
