"""The terms on which the shim makes a filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import vapoursynth as vs

type Answer = dict[str, Any]
"""The output takes its planes from the frame under `picture`, with no copy, and its properties from the
source frame in which it starts. `drop` lists properties to delete; every other key is a property to set."""

type Frames = vs.VideoFrame | list[vs.VideoFrame]
"""VapourSynth passes a list of one as its element."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Output frame n starts in source frame `n / factor`; or, with `firsts`, in the last i with `firsts[i] <= n`.

    `render(number=n, first=, frames=)` gets each clip's frames from `before` that one to `after` it, as far as
    the clip reaches; `first` is the number of the first. It is called from many threads at once.
    """

    clips: list[vs.VideoNode]
    render: Callable[[int, int, Frames], Answer]
    format: vs.VideoFormat
    width: int
    height: int
    length: int
    fps: Fraction
    """Zero if it is unknown."""
    factor: Fraction = Fraction(1)
    firsts: Sequence[int] = ()
    before: int = 0
    after: int = 0
    pass_through: bool = False
    """A frame that starts exactly with a source frame is that frame, and never reaches Python."""
