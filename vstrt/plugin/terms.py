"""The terms on which the shim makes a filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import vapoursynth as vs

type Answer = dict[str, Any]
"""How an output frame differs from the source frame in which it starts. Every key is optional:

- `picture`: a frame whose planes it takes, with no copy
- `drop`: properties to delete
- `later`: seconds to add to `_AbsoluteTime`
- `again`: the answer holds for every frame with the same facts, so the shim need not ask again
- `call` and `ring`: with `again`, how the shim has the worker make such a frame's picture; keys count from its
  source frame
- any other key is a property to set
"""

type ShimFrames = vs.VideoFrame | list[vs.VideoFrame]
"""VapourSynth passes a list of one as its element."""

ABSENT, NO_INTEGER = -(2**63), -(2**63) + 1
"""Among the facts, these stand for a property that is missing, and for one of another type."""


@dataclass(frozen=True, kw_only=True)
class FilterTerms:
    """Output frame n starts in source frame `n / factor`; or, with `firsts`, in the last i with `firsts[i] <= n`.

    `render(number=n, first=, frames=, facts=)` gets each clip's frames from `before` that one to `after` it, as far as
    the clip reaches; `first` is the number of the first. It is called from many threads at once.

    The facts start with three numbers: how far into its source frame n starts, and how many frames there are before
    and after that. Then come, for each frame of the first clip, its `watched` properties and its likeness to the next.
    """

    clips: list[vs.VideoNode]
    render: Callable[[int, int, ShimFrames, list[int]], Answer]
    format: vs.VideoFormat
    width: int
    height: int
    length: int
    fps: Fraction
    """Zero if it is unknown."""
    watched: Sequence[str]
    rules: bytes = b""
    """By which likeness is measured, if there are neighbours."""
    factor: Fraction = Fraction(1)
    firsts: Sequence[int] = ()
    before: int = 0
    after: int = 0
    num_planes: int = 0
    """If it is not zero, the function returns it beside the clip."""
