"""What the benchmark feeds the filter: YUV420P8 frames that are made beforehand, and then cost nothing to serve."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import vapoursynth as vs

from vstrt.errors import UsageError, VstrtError
from vstrt.frames.format import SIZE_LIMIT, Planes
from vstrt.media.decode.clip import Clip, Span
from vstrt.media.decode.source import Source
from vstrt.options.settings import Settings
from vstrt.plugin.clips import planes_of
from vstrt.tools.scene import scene

_DEFAULT_SIZE = (1920, 1080)
_DISTRIBUTIONS = ("uniform", "normal")
_FEWEST, _MOST = 16, 48
_MEMORY = 600e6
_DRAWN_HEIGHT = 360
_LENGTH = 2**22


@dataclass(frozen=True, kw_only=True)
class Feed:
    """What the filter is given. `source` is "motion", "uniform", "normal" or a video file."""

    source: str = "motion"
    size: tuple[int, int] | None = None
    span: tuple[int, int] | None = None
    seed: int | None = None
    """Like `span`, it shapes a distribution."""

    def __post_init__(self) -> None:
        if self.size and (max(self.size) > SIZE_LIMIT or any(side % 2 for side in self.size)):
            raise UsageError(f"--size must have even sides of at most {SIZE_LIMIT}, not {self.size[0]}x{self.size[1]}")
        if not self.is_noise and (self.span, self.seed) != (None, None):
            raise UsageError("--range and --seed go with --input uniform or --input normal")
        if not self.is_noise and self.source != "motion" and not Path(self.source).is_file():
            raise UsageError(f"--input must be motion, uniform, normal or a video file; there is no file {self.source}")

    @property
    def is_noise(self) -> bool:
        return self.source in _DISTRIBUTIONS


def prepare_frames(feed: Feed) -> tuple[list[vs.VideoFrame], str]:
    """Frames of which no two in a row are alike, and what they are in words."""
    width, height = feed.size or _DEFAULT_SIZE
    count = min(max(int(_MEMORY / (1.5 * width * height)), _FEWEST), _MOST)
    if feed.source == "motion":
        return list(_motion(width, height, count)), "generated motion"
    if feed.is_noise:
        return _noise(feed, width, height, count)
    frames = list(islice(_distinct(_decoded(Path(feed.source), feed.size)), count))
    if len(frames) < 2:
        raise VstrtError(f"{feed.source} does not have two different frames; choose a clip that moves")
    return frames, f"the first {len(frames)} different frames of {Path(feed.source).name}"


def endless(frames: list[vs.VideoFrame], *, back_and_forth: bool) -> vs.VideoNode:
    """A long clip of these frames. After their first use they come from VapourSynth's cache, with no Python."""
    first = frames[0]
    core: Any = vs.core
    blank = core.std.BlankClip(None, first.width, first.height, first.format.id, len(frames), keep=True)
    clip = blank.std.ModifyFrame(blank, lambda n, f: frames[n])
    clip.std.SetVideoCache(mode=1, fixedsize=True, maxsize=len(frames))
    for number in range(len(frames)):
        clip.get_frame(number)
    if back_and_forth and len(frames) > 2:
        clip += clip[1:-1].std.Reverse()
    looped: vs.VideoNode = clip.std.Loop(_LENGTH // len(clip))
    return looped


def frame_of(planes: Planes, form: int = vs.YUV420P8) -> vs.VideoFrame:
    height, width = planes[0].shape
    frame = vs.core.create_video_frame(form, width, height)
    for target, source in zip(planes_of(frame), planes, strict=True):
        np.copyto(target, source)
    frame.props.update({"_DurationNum": 1, "_DurationDen": 24})
    if form == vs.YUV420P8:
        frame.props.update({"_Matrix": 1, "_Range": 0, "_ChromaLocation": 0})
    return frame


def _motion(width: int, height: int, count: int) -> Iterator[vs.VideoFrame]:
    """The scene is drawn small and enlarged, which takes a second rather than a minute."""
    shrink = max(1, height / _DRAWN_HEIGHT)
    size = max(1, round(width / shrink)), round(height / shrink)
    for number in range(count):
        drawn: Any = endless([frame_of(list(scene(*size, number / count)), vs.RGBS)], back_and_forth=False)
        yield drawn.resize.Bicubic(width, height, vs.YUV420P8, matrix_s="709").get_frame(0)


def _noise(feed: Feed, width: int, height: int, count: int) -> tuple[list[vs.VideoFrame], str]:
    (low, high), seed = feed.span or (16, 235), feed.seed or 0
    chance, mean, deviation = np.random.default_rng(seed), (low + high) / 2, (high - low) / 6

    def plane(shape: tuple[int, int]) -> Any:
        if feed.source == "uniform":
            return chance.integers(low, high, shape, np.uint8, endpoint=True)
        return (chance.standard_normal(shape, np.float32) * deviation + mean).round().clip(low, high).astype(np.uint8)

    shapes = [(height, width), *[(height // 2, width // 2)] * 2]
    shape = "" if feed.source == "uniform" else f", mean {mean:g}, deviation {deviation:.3g}"
    frames = [frame_of([plane(each) for each in shapes]) for _ in range(count)]
    return frames, f"{feed.source} noise from {low} to {high}{shape}, seed {seed}"


def _decoded(path: Path, size: tuple[int, int] | None) -> Iterator[Planes]:
    scale = "scale={}:{}".format(*size or ("2*ceil(iw/2)", "2*ceil(ih/2)"))
    clip = Clip(Source(path), Settings.build({"vf": f"{scale},format=yuv420p", "keep_fields": True, "matrix": "709"}))
    return (picture.planes for picture in clip.pictures(Span(clip.info.origin), 0))


def _distinct(pictures: Iterable[Planes]) -> Iterator[vs.VideoFrame]:
    last: Planes | None = None
    for planes in pictures:
        if last is None or not all(map(np.array_equal, last, planes)):
            yield frame_of(planes)
        last = planes
