"""A still, an animation or numbered images, as frames with times."""

import bisect
import copy
import itertools
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Self

import numpy as np
from av import VideoFrame

from vstrt.errors import VstrtError
from vstrt.log import WarnOnce
from vstrt.media.clock import Clock, Timed, intended_rate
from vstrt.media.decode.damage import Losses
from vstrt.media.images.arrays import Pixels, colours, has_alpha, to_frame, to_unit, with_channels, with_type
from vstrt.media.images.colour import to_srgb
from vstrt.media.images.kinds import kind_of
from vstrt.media.images.metadata import Metadata
from vstrt.media.images.read.animations import open_animation
from vstrt.media.images.read.stills import Still, decoding, open_still
from vstrt.media.info import Adaptation, ImageInfo
from vstrt.threads import in_parallel

_MOST_SAMPLED = 64
_ROUNDING = Fraction(1, 100)


def _period(delays: Sequence[Fraction]) -> Fraction:
    """The mean, where delays such as 30, 30 and 40 ms stand for one rate, and else the most common."""
    if max(delays) - min(delays) <= _ROUNDING and len(set(delays)) > 1:
        return 1 / intended_rate(len(delays) / sum(delays, Fraction(0)))
    return Counter(delays).most_common(1)[0][0]


def _open(path: Path) -> Still:
    if (kind := kind_of(path)) is None:
        raise VstrtError(f"{path} is damaged, or not an image of a kind that goes with the first")
    return open_still(path, kind)


class ImageReader:
    """Stands in for a video's `Reader`. Every frame has the channels and the type that hold any of them."""

    def __init__(self, files: Sequence[Path], kind: str, rate: Fraction) -> None:
        self._files = files
        self._animation = open_animation(files[0], kind) if len(files) == 1 else None
        first = self._animation or open_still(files[0], kind)
        self.metadata, self.channels, self.dtype = first.header.turned(), first.channels, first.dtype
        if len(files) > 1 and kind in ("png", "tiff", "webp", "jpeg"):  # Programs save a gray or opaque one as such.
            for still in map(_open, [*files[1 :: -(-len(files) // _MOST_SAMPLED)], files[-1]]):
                self.channels, self.dtype = self._holding(still.channels, still.dtype)
        self._delays = self._animation.delays if self._animation else [1 / rate] * len(files)
        self.period = _period(self._delays)
        self.clock = Clock(Fraction(0), self.period, Fraction(0))
        *self._times, self.end = itertools.accumulate(self._delays, initial=Fraction(0))
        self._adaptation = Adaptation()
        self._last: Pixels | None = None
        self._damaged = set(files if self._animation and first.header.is_damaged else ())
        self._warn_once = WarnOnce()
        self.info = ImageInfo(
            metadata=self.metadata, metadata_at=self._metadata_at, channels=self.channels,
            bits=first.header.bits if self.dtype == np.uint16 else 8 * self.dtype.itemsize,
            is_animation=self._animation is not None and len(self._delays) > 1, lost=tuple(first.header.losses),
        )  # fmt: skip

    def adapted(self, adaptation: Adaptation) -> Self:
        reader = copy.copy(self)
        reader._adaptation = adaptation
        return reader

    def _holding(self, channels: int, dtype: np.dtype[np.generic]) -> tuple[int, np.dtype[np.generic]]:
        wide = (3 if max(channels, self.channels) > 2 else 1) + (channels % 2 == 0 or self.channels % 2 == 0)
        return wide, max(dtype, self.dtype, key=lambda each: each.itemsize)

    def _metadata_at(self, time: Fraction) -> Metadata:
        """Each numbered image has its own texts, EXIF and density, but all are given the first one's colours."""
        number = max(0, bisect.bisect_right(self._times, time) - 1)
        if self._animation or not number:
            return self.metadata
        return self.metadata.with_notes_of(_open(self._files[number]).header.turned())

    def times(self, *, exact: bool) -> tuple[list[Fraction], bool]:
        return self._times, True

    def opening(self, time: Fraction) -> Generator[Timed]:
        return self.frames(time, 1)

    def near(self, time: Fraction) -> Generator[Timed]:
        """An animation can be read only from its start, so as for a video with one key frame, that is given."""
        return self.frames(Fraction(0) if self._animation else time, 1)

    def frames(self, time: Fraction, lead: int, losses: Losses | None = None, **_: object) -> Generator[Timed]:
        """The frames from `time` on, after `lead` earlier ones if there are so many."""
        first = max(0, bisect.bisect_left(self._times, time) - lead)
        with closing(self._from(first)) as frames:
            for number, frame in enumerate(frames, first):
                if losses and self._files[0 if self._animation else number] in self._damaged:
                    if not self._animation:
                        losses.note(self._times[number], "patched")
                    elif number == len(self._times) - 1:
                        losses.note(self._times[number], "rest")
                yield Timed(frame, self._times[number], self._delays[number])

    def _from(self, first: int) -> Generator[VideoFrame]:
        if self._animation:
            pictures: Iterator[Pixels] = itertools.islice(self._animation.frames(), first, None)
            yield from (self._frame(pixels, self.metadata, self._files[0]) for pixels in pictures)
        else:
            yield from in_parallel(self._read, self._files[first:])

    def _read(self, path: Path) -> VideoFrame:
        still = _open(path)
        if self._holding(still.channels, still.dtype) != (self.channels, self.dtype):
            self._warn_once("%s has colour, alpha or depth that the images before it lack, and loses that", path)
        if len(self._files) == 1 and self._last is None:  # It is asked for twice: to plan, and to convert.
            self._last = still.pixels()
        pixels = still.pixels() if self._last is None else self._last
        if still.header.is_damaged:
            self._damaged.add(path)
        return self._frame(pixels, still.header.metadata, path)

    def _frame(self, pixels: Pixels, metadata: Metadata, path: Path) -> VideoFrame:
        profile, (_, converts, background, _) = metadata.any_profile, self._adaptation
        if profile != self.metadata.any_profile and self.metadata.any_profile and not converts:
            self._warn_once("%s has another colour profile than the first image, and is given that one's", path)
        elif profile and (converts or profile != self.metadata.any_profile):
            try:
                with decoding(path):
                    pixels = to_srgb(pixels, profile)
            except VstrtError:
                self._warn_once("the colour profile of %s is damaged, so it is taken for sRGB", path)
        pixels = with_type(with_channels(pixels, self.channels), self.dtype)
        if background is not None and has_alpha(pixels):
            unit = to_unit(pixels)
            colours(unit)[...] = background + unit[..., -1:] * (colours(unit) - background)
            pixels = with_type(unit, self.dtype)
        frame = to_frame(pixels)
        frame.key_frame = True
        if self.metadata.is_told_by_codes and self.metadata.codes:
            frame.color_primaries, frame.color_trc = self.metadata.codes
        return frame
