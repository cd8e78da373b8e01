"""The rate of an interpolated clip, and the time properties of its frames."""

import math
from fractions import Fraction

import vapoursynth as vs

from vstrt.errors import UsageError
from vstrt.frames import timeline
from vstrt.options import RifeOptions
from vstrt.plugin.clips import Window
from vstrt.plugin.recipe import Answer

_LONGEST_CLIP = 2**31 - 1
_LONGEST_SPAN = 64
"""An output frame that spans more source frames than this takes its duration from their first ones."""


class Timing:
    """`reach` is how many source frames past its first an output frame can overlap."""

    def __init__(self, clip: vs.VideoNode, options: RifeOptions) -> None:
        self.factor = _factor(clip, options)
        self.reach = 0 if self.factor.denominator == 1 else min(math.ceil(1 / self.factor), _LONGEST_SPAN)
        self._nominal = (clip.fps_den, clip.fps_num) if clip.fps_num else None

    def properties(self, number: int, window: Window) -> Answer:
        """The properties in which an output frame differs from the source frame in which it starts."""
        per, frames = self.factor.numerator, self.factor.denominator
        own, rest = divmod(number * frames, per)
        last = ((number + 1) * frames - 1) // per
        given = [self._given(window, i) for i in range(own, min(last, own + self.reach) + 1) if i in window.frames]
        first = given[0]
        if first is None:
            return {}
        if given.count(first) == len(given):
            duration = Fraction(first[0] * frames, first[1] * per)
        else:
            known = [Fraction(*(each or first)) for each in given]
            if last - own > self.reach:
                duration = sum(known, Fraction(0)) / len(known) / self.factor
            else:
                duration = timeline.duration(number, self.factor, lambda i: known[min(i - own, len(known) - 1)])
            duration = duration.limit_denominator(2**40)
        answer: Answer = {"_DurationNum": duration.numerator, "_DurationDen": duration.denominator}
        start = window.props(own).get("_AbsoluteTime")
        if start is not None:
            answer["_AbsoluteTime"] = start + rest * first[0] / (per * first[1])
        return answer

    def _given(self, window: Window, number: int) -> tuple[int, int] | None:
        props = window.props(number)
        given = props.get("_DurationNum", 0), props.get("_DurationDen", 0)
        return given if min(given) > 0 else self._nominal


def _factor(clip: vs.VideoNode, options: RifeOptions) -> Fraction:
    if options.fps and not clip.fps_num:
        raise UsageError(
            "a target rate needs the clip's rate, which is unknown or variable; "
            "give factor_num instead, or set a rate with core.std.AssumeFPS"
        )
    factor = options.fps / clip.fps if options.fps else options.factor
    length = timeline.output_count(clip.num_frames, factor)
    if length > _LONGEST_CLIP:
        raise UsageError(
            f"the result would have {length} frames, past VapourSynth's limit of {_LONGEST_CLIP}; "
            "use a lower factor or a shorter clip"
        )
    if max(*factor.as_integer_ratio(), *(factor * clip.fps).as_integer_ratio()) >= 2**48:
        raise UsageError(f"the terms of the factor {factor} are too large for a frame rate; give a simpler fraction")
    return factor
