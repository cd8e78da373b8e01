"""What a quick look, in C and with no GIL, tells of two frames in a row."""

import struct
from enum import IntFlag

from vstrt.frames.colour import raw_peak
from vstrt.frames.format import FrameFormat, Planes
from vstrt.native.library import described, library
from vstrt.timeline import cuts, flashes, holds

_RULES = struct.Struct("8d9i4x")
_MARGIN = 0.98
"""C sums in another order than NumPy, so it vouches only for a pair that is clearly under the threshold."""


class Likeness(IntFlag):
    CALM = 1
    """`cuts.is_cut` would find no cut. Without this flag, only that function can tell."""
    SAME_DRAWING = 2
    """No block's mean, in any plane, differs by more than compression would change it."""
    EQUAL = 4
    BRIGHTER = 8
    """The second is so much brighter that a flash may start with it."""
    DARKER = 16
    CHANGE = CALM | BRIGHTER | DARKER
    """The flags that the search for cuts and flashes reads."""


def rules(form: FrameFormat, threshold: float, *, drawings: bool) -> bytes:
    """native.h's `Rules`. With a threshold of 0, nothing is called calm, brighter or darker."""
    peak, score, shape = raw_peak(form), threshold * _MARGIN, (form.height, form.width)
    sought = Likeness.EQUAL | Likeness.CHANGE * bool(threshold) | Likeness.SAME_DRAWING * drawings
    limits = score * cuts.FULL_CHANGE * peak, 1 - score / 2, score * cuts.FULL_AREA, score
    return _RULES.pack(
        peak, cuts.FLAT, *limits, holds.CODING_NOISE * peak / 255, flashes.GLIMPSED_LEAP * peak,
        sought, len(form.shapes), cuts.main_plane(form), *cuts.glance_steps(shape), cuts.thumbnail_block(shape),
        cuts.BLOCK, cuts.SEARCH, holds.BLOCK,
    )  # fmt: skip


def likeness(packed_rules: bytes, a: Planes, b: Planes) -> Likeness:
    """Both frames must have the format that the rules were made for."""
    return Likeness(library().likeness(packed_rules, described(a), described(b)))
