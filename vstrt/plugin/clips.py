"""VapourSynth's clips and frames in vstrt's terms."""

from fractions import Fraction
from typing import Literal

import numpy as np
import vapoursynth as vs

from vstrt.errors import UsageError
from vstrt.frames.format import FrameFormat, Plane, Planes
from vstrt.frames.guess import ColourReader
from vstrt.plugin.terms import ABSENT, NO_INTEGER, ShimFrames
from vstrt.render.renderer import Sources
from vstrt.timeline.likeness import Likeness
from vstrt.worker.host.session import Input

WATCHED = (
    "_DurationNum", "_DurationDen", "_SceneChangeNext", "_SceneChangePrev", "_Matrix", "_ColorSpace", "_Range",
    "_ChromaLocation", "_FieldBased", "_SARNum", "_SARDen", "_Alpha", "_Transfer",
)  # fmt: skip
"""The only properties that shape an answer."""

_PLACES = {name: place for place, name in enumerate(WATCHED)}
_FACTS_A_FRAME = len(WATCHED) + 1
_FAMILIES: dict[vs.ColorFamily, Literal["yuv", "rgb", "gray"]] = {vs.YUV: "yuv", vs.RGB: "rgb", vs.GRAY: "gray"}


def form_of(clip: vs.VideoNode) -> FrameFormat:
    known = clip.format
    if known.color_family not in _FAMILIES or not clip.width:
        raise UsageError(
            "the clip's format or size varies; make both constant first, "
            "with core.resize.Bicubic(clip, width, height, format=...)"
        )
    return form_with(known, clip.width, clip.height)


def form_with(known: vs.VideoFormat, width: int, height: int) -> FrameFormat:
    is_float = known.sample_type == vs.FLOAT
    if known.bits_per_sample > 16 and not is_float:
        raise UsageError(f"{known.name} is not supported; convert the clip to 8 to 16 bits, half or float")
    family = _FAMILIES[known.color_family]
    return FrameFormat(width, height, family, known.bits_per_sample, is_float, known.subsampling_w, known.subsampling_h)


def planes_of(frame: vs.VideoFrame) -> list[Plane]:
    """Views, which keep the frame alive."""
    return [np.asarray(frame[index]) for index in range(len(frame))]


def listed(frames: ShimFrames) -> list[vs.VideoFrame]:
    return frames if isinstance(frames, list) else [frames]


class NearbyFrames(Sources):
    """The source frames that one output frame may use, as the shim gives them.

    All that it tells comes from the shim's facts, unless `was_measured` is set. So an answer that is worked out from
    it holds for any frame with equal facts.
    """

    def __init__(self, first: int, frames: ShimFrames, facts: list[int], colours: ColourReader) -> None:
        self._first, self._frames, self._facts, self._colours = first, listed(frames), facts, colours
        self.was_measured = False

    def __len__(self) -> int:
        return len(self._frames)

    def __contains__(self, number: int) -> bool:
        return 0 <= number - self._first < len(self._frames)

    def samples(self, number: int) -> Planes:
        self.was_measured = True
        return planes_of(self._frames[number - self._first])

    def input(self, number: int) -> Input:
        matrix, full_range = self.prop(number, "_Matrix"), self.prop(number, "_Range")
        colour = self._colours.read(
            self.prop(number, "_ColorSpace") if matrix is None else matrix,  # mpv sets that one.
            None if full_range is None else bool(full_range),
            self.prop(number, "_ChromaLocation"),
            self.prop(number, "_Transfer"),
        )
        return Input(number, planes_of(self._frames[number - self._first]), colour)

    def marked(self, number: int) -> bool | None:
        mark = self.prop(number, "_SceneChangeNext")
        if mark is None and number + 1 in self and self.prop(number + 1, "_SceneChangePrev"):
            return True
        return None if mark is None else bool(mark)

    def duration(self, number: int) -> Fraction | None:
        above, below = self.prop(number, "_DurationNum") or 0, self.prop(number, "_DurationDen") or 0
        return Fraction(above, below) if min(above, below) > 0 else None

    def measured(self, number: int) -> Likeness:
        return Likeness(self._fact(number, len(WATCHED)))

    def prop(self, number: int, name: str) -> int | None:
        value = self._fact(number, _PLACES[name])
        return None if value <= NO_INTEGER else value

    def has(self, number: int, name: str) -> bool:
        return self._fact(number, _PLACES[name]) != ABSENT

    def _fact(self, number: int, place: int) -> int:
        return self._facts[3 + (number - self._first) * _FACTS_A_FRAME + place]
