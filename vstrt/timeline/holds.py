"""Drawings that animation holds for several frames.

Within a hold the picture changes little, and much less than into it and out of it. Calm live action is steadier.

The change between two frames is taken on the means of 2 x 2 samples, in levels of 255. It is the most by which one
differs, less a share of the slope there. That forgives film's jitter and a codec's ringing, but no line that moves.
"""

import math
from collections.abc import Callable

LONGEST_HOLD = 4
"""A drawing that stays for more frames than this is meant to stand still."""

CODING_NOISE, JITTER = 18, 0.6
"""Frames may show one drawing if they change by no more than the first, at that share of the slope."""
FADE = 2
"""Nor may the mean of a plane change by more."""
SLACK = 0.3
"""The share at which changes are compared. A move of one pixel shows through it."""
TIMES, AND = 3, 6
"""The change at each end of a hold is at least so many times the largest within it, and so many levels more."""


def span(frame: int, may_repeat: Callable[[int], bool], change: Callable[[int, float], float]) -> tuple[int, int]:
    """The first frame of the drawing that `frame` shows, and the first of the next drawing.

    Each function is asked about frame n and the one before it. `change` may stop measuring at the level that it is
    given. In a hold that is too long, each frame is a drawing.
    """
    first, last = frame, frame
    while frame - first < LONGEST_HOLD - 1 and may_repeat(first):
        first -= 1
    while last - frame < LONGEST_HOLD - 1 and may_repeat(last + 1):
        last += 1
    for length in range(LONGEST_HOLD, 1, -1):
        for start in range(max(first, frame + 1 - length), min(frame, last + 1 - length) + 1):
            least = TIMES * max(change(inner, math.inf) for inner in range(start + 1, start + length)) + AND
            if all(change(end, least) >= least for end in (start, start + length)):
                return start, start + length
    return frame, frame + 1
