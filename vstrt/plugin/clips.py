"""VapourSynth's clips and frames in vstrt's terms."""

from typing import Any, Literal

import numpy as np
import vapoursynth as vs

from vstrt.errors import UsageError
from vstrt.frames.format import FrameFormat, Plane
from vstrt.plugin.recipe import Frames

_FAMILIES: dict[vs.ColorFamily, Literal["yuv", "rgb", "gray"]] = {vs.YUV: "yuv", vs.RGB: "rgb", vs.GRAY: "gray"}


def form_of(clip: vs.VideoNode) -> FrameFormat:
    known = clip.format
    if known.color_family not in _FAMILIES or not clip.width:
        raise UsageError(
            "the clip's format or size varies; make both constant first, "
            "with core.resize.Bicubic(clip, width, height, format=...)"
        )
    is_float = known.sample_type == vs.FLOAT
    if known.bits_per_sample > 16 and not is_float:
        raise UsageError(f"{known.name} is not supported; convert the clip to 8 to 16 bits, half or float")
    family = _FAMILIES[known.color_family]
    return FrameFormat(
        clip.width, clip.height, family, known.bits_per_sample, is_float, known.subsampling_w, known.subsampling_h
    )


def planes_of(frame: vs.VideoFrame) -> list[Plane]:
    """Views, which keep the frame alive."""
    return [np.asarray(frame[index]) for index in range(len(frame))]


def listed(frames: Frames) -> list[vs.VideoFrame]:
    return frames if isinstance(frames, list) else [frames]


class Window:
    """The source frames that one output frame may use, by their numbers in the clip."""

    def __init__(self, first: int, frames: Frames) -> None:
        self.frames = dict(enumerate(listed(frames), first))
        self._planes: dict[int, list[Plane]] = {}

    def look(self, number: int) -> list[Plane] | None:
        return self.planes(number) if number in self.frames else None

    def planes(self, number: int) -> list[Plane]:
        if number not in self._planes:
            self._planes[number] = planes_of(self.frames[number])
        return self._planes[number]

    def props(self, number: int) -> Any:
        return self.frames[number].props

    def marked(self, number: int) -> bool | None:
        mark = self.props(number).get("_SceneChangeNext")
        return None if mark is None else bool(mark)
