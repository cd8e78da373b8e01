"""The terms on which the shim makes a filter."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import vapoursynth as vs

from vstrt.frames.timeline import output_count

type Answer = dict[str, Any]
"""The output takes its planes from the frame under `picture`, with no copy, and its properties from the
source frame in which it starts. `drop` lists properties to delete; every other key is a property to set."""

type Frames = vs.VideoFrame | list[vs.VideoFrame]
"""VapourSynth passes a list of one as its element."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Output frame n starts in source frame `n / factor`.

    `render(number=n, first=, frames=)` gets each clip's frames from `before` that one to `after` it, as far as
    the clip reaches; `first` is the number of the first. It is called from many threads at once.
    """

    clips: list[vs.VideoNode]
    render: Callable[[int, int, Frames], Answer]
    format: vs.VideoFormat
    width: int
    height: int
    factor: Fraction = Fraction(1)
    before: int = 0
    after: int = 0
    pass_through: bool = False
    """A frame that starts exactly with a source frame is that frame, and never reaches Python."""

    @property
    def length(self) -> int:
        return output_count(self.clips[0].num_frames, self.factor)
