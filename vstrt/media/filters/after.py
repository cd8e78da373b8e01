"""`--post-vf`: the user's filter chain between the models and the encoder."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
from av import VideoFrame

from vstrt.errors import UsageError, VstrtError
from vstrt.media.clock import Timed
from vstrt.media.encode.encoding import Frames
from vstrt.media.filters.chain import FilterChain
from vstrt.media.pixels import FrameCanvas, Layout, Tags
from vstrt.timeline.steps import Moment

_FLAG = "--post-vf"


def _black(layout: Layout, tags: Tags) -> VideoFrame:
    frame, planes = FrameCanvas(layout, tags, layout.name).blank()
    for plane in planes:
        plane.fill(0)
    return frame


def _chain(text: str, first: VideoFrame, rate: Fraction, aspect: Fraction) -> FilterChain:
    """A last filter gives the frames their first format and colour again."""
    name = first.format.name
    colour = f":color_spaces={int(first.colorspace)}:color_ranges={int(first.color_range)}" * name.startswith("yuv")
    return FilterChain(text, first, 1 / rate, aspect, Fraction(0), flag=_FLAG, last=f"format={name}{colour}")


@dataclass(frozen=True, kw_only=True)
class PostFilter:
    """A chain, the rate and sample aspect that it is given, and what it makes of the models' frames."""

    text: str
    rate: Fraction
    aspect: Fraction
    size: tuple[int, int]
    output_aspect: Fraction
    stateful: str
    """A filter whose frames depend on earlier ones, if there is one."""

    @classmethod
    def tried(cls, text: str, layout: Layout, tags: Tags, rate: Fraction, aspect: Fraction) -> Self:
        """Refuses a chain that changes what the plan has settled: times, primaries and the transfer."""
        chain = _chain(text, first := _black(layout, tags), rate, aspect)
        made = chain.first_result(first)
        if made is None or chain.moves_time or chain.is_even or chain.period != 1 / rate:
            raise UsageError(f"{_FLAG} must keep the frames' times; use --fps, --start, --end, --slow or --vf")
        if (made.color_primaries, made.color_trc) != (tags.primaries, tags.transfer):
            raise UsageError(f"{_FLAG} must keep the primaries and the transfer; change those in --vf")
        return cls(
            text=text, rate=rate, aspect=aspect, size=(made.width, made.height), output_aspect=chain.sample_aspect,
            stateful=chain.stateful or chain.looks_back,
        )  # fmt: skip

    def __call__(
        self, frames: Frames, canvas: FrameCanvas, zero: Fraction, slow: Fraction
    ) -> Generator[tuple[Moment, VideoFrame]]:
        """Frames in the canvas's layout, filtered and then finished by it. The filters see the output's clock."""
        chain = _chain(self.text, _black(canvas.layout, canvas.tags), self.rate, self.aspect)
        canvas = replace(canvas, layout=replace(canvas.layout, form=canvas.layout.form.resized(*self.size)))
        given = (Timed(frame, (moment.time - zero) * slow, moment.duration * slow) for moment, frame in frames)
        for number, (made, time, duration) in enumerate(chain(given)):
            if (made.width, made.height) != self.size:
                raise VstrtError(f"{_FLAG} changes the frames' size at {float(time):.2f} s; end it with a scale")
            frame, planes = canvas.blank()
            for target, plane in zip(planes, canvas.layout.planes(made), strict=True):
                np.copyto(target, plane)
            yield Moment(number, zero + time / slow, duration / slow), canvas.finish(frame)
