"""Tells an overlay's edges from those that only look still or sudden, which are found again elsewhere.

A drawing that moves after a hold is nearby in the next frame. A rail that a pan follows, or posts that it moves by
their own spacing, fit the next frame at the pan's shift as well as at none. Text and logos fit nowhere else.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Luma = NDArray[np.int16]
"""Height x width, from 0 to 255."""
type Mask = NDArray[np.bool_]

PATCH = 32
"""The edges in such a square, and in a margin round it, are sought together."""
MARGIN, SPACING = 8, 6
"""One edge is taken from each square of that side, so 64 at most."""
LEAST_EDGES = 6
_PADDING = 112
"""More than any shift, turn and step together."""


class Search(NamedTuple):
    least_shift: int
    most_shift: int
    most_turn: int
    """In sixteenths of a radian."""
    misses: int
    """Of 100 edges, so many may be missing where the rest fit."""


STILL = Search(3, 48, 0, 20)


def sudden(width: int, height: int) -> Search:
    return Search(0, 48 if min(width, height) < 720 else 96, 3, 28)


def found_nowhere(luma: Luma, strength: Luma, others: Sequence[Luma], search: Search, wanted: Mask) -> Mask:
    """Which of the `wanted` patches have enough edges, that fit none of the other frames.

    `strength` is the contrast of the pixels that are sought, and 0 elsewhere.
    """
    result, side, pitch = np.zeros_like(wanted), PATCH + 2 * MARGIN, luma.shape[1] + 2 * _PADDING
    own, *frames = (np.pad(each, _PADDING, "edge").ravel() for each in (luma, *others))
    wide, count = np.pad(strength, (MARGIN, side)), side // SPACING
    down, across = np.mgrid[-search.most_shift : search.most_shift + 1, -search.most_shift : search.most_shift + 1]
    shifts = (down * pitch + across)[np.maximum(abs(down), abs(across)) >= search.least_shift]
    ways = np.array([down * pitch + across for down, across in product((-2, 0, 2), repeat=2)])
    for row, column in np.argwhere(wanted):
        squares = wide[row * PATCH :, column * PATCH :][:side, :side].reshape(count, SPACING, count, SPACING)
        j, i = np.nonzero(squares.max((1, 3)))
        if len(j) < LEAST_EDGES:
            continue
        y, x = np.divmod(squares[j, :, i].reshape(len(j), -1).argmax(1), SPACING)
        y, x = y + SPACING * j - side // 2, x + SPACING * i - side // 2  # From the patch's centre.
        centre = (row * PATCH + PATCH // 2 + _PADDING) * pitch + column * PATCH + PATCH // 2 + _PADDING
        points = centre + y * pitch + x
        steps = own[points[:, None] + ways] - own[points, None]
        steepest = np.abs(steps).argmax(1)
        edges = ways[steepest], steps[np.arange(len(j)), steepest]
        turns = sorted(range(-search.most_turn, search.most_turn + 1), key=abs)
        turned = [points + (turn * x + 8) // 16 * pitch + (8 - turn * y) // 16 for turn in turns]
        allowed = len(j) * search.misses // 100
        result[row, column] = not any(_fit(frame, at, *edges, shifts, allowed) for frame, at in product(frames, turned))
    return result


def _fit(
    frame: Luma, points: NDArray[np.intp], ways: NDArray[np.intp], steps: Luma, shifts: NDArray[np.intp], allowed: int
) -> bool:
    """Whether, at some shift, the frame has all but a few of these steps at half their height or more."""
    misses = np.zeros(len(shifts), np.int8)
    for point, way, step in zip(points, ways, steps, strict=True):
        misses += 2 * (frame[shifts + (point + way)] - frame[shifts + point]) * np.sign(step) < abs(step)
        shifts, misses = shifts[misses <= allowed], misses[misses <= allowed]
    return bool(len(shifts))
