"""Takes still overlays (subtitles, logos, scoreboards) off frames before they are interpolated, and puts them back.

A frame is parted by itself and its neighbours alone, so the result serves every pair that the frame is in. All
decisions are made on whole numbers, so that the kernels make the same ones.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vstrt.frames.black_bars import BLACK, find_bars
from vstrt.frames.colour import luma_weights
from vstrt.frames.format import Image
from vstrt.stages import edge_search
from vstrt.stages.edge_search import PATCH, Luma, Mask, Search
from vstrt.stages.stage import Interpolation, MotionFix, Window

WINDOW = (-3, -2, -1, 0, 1, 2, 3)
"""A pixel lasts if it is the same in four frames in a row, of which the frame itself may be any."""

# Levels of luma. Contrast is the range of 3 x 3 pixels.
NOISE = 4
MOTION = 12
SUDDEN = 80
FAINT = 64
BOLD = 144

CELL = 8
LEAST_PIXELS = 8
"""Of a kind, for their cell to count as one of that kind."""
BOLD_EDGES, FAINT_EDGES = (8, 60, 96), (3, 17, 24)
"""For `still_edges`. Where all round moves, little is enough: thin text stands still only in its cores."""
DENSE_EDGE = 256
"""Pixels of still edges in 5 x 5 cells of text."""
LEAST_SUDDEN = 48
"""Pixels that come or go at once, and so the smallest change of an overlay."""
FILLED_CELLS = 2
KEPT_CELLS = 3
"""How far from an overlay's edges still pixels are painted over, and how far they are put back."""

ALIKE, RIM_ALIKE = 0.05, 0.4
"""A change of an overlay up to this goes on evenly between two frames. A larger one waits for the second."""

WHOLE = 127
STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
_DIRECTIONS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


class Parted(NamedTuple):
    picture: Image
    luma: Luma
    behind: Image
    """The picture with its overlays painted over."""
    cover: NDArray[np.uint8]
    """How much of each pixel is overlay, from 0 to `WHOLE`."""
    was_still: Mask
    """Pixels that were painted over, though nothing moved in them up to this frame."""
    bars: list[int]


class Protect(MotionFix):
    name, window = "protect", WINDOW

    def around(self, inner: Interpolation) -> Interpolation:
        def encode(window: Window[Image]) -> tuple[Parted, Any]:
            lumas = [luma_of(picture, luma_weights(window.colour)) for picture in window.pictures]
            parted = part(window.near(0), lumas, window.before, window.after)
            return parted, inner.encode(window.with_own(parted.behind))

        def between(left: tuple[Parted, Any], right: tuple[Parted, Any], t: float) -> Image:
            put_back(made := inner.between(left[1], right[1], t), left[0], right[0], t)
            return made

        return Interpolation(encode, between)


class _Zones(NamedTuple):
    """Cells with the edges of an overlay, and those of them that are of a special kind."""

    every: Mask
    busy: Mask
    """So much moves around them that an interpolator would drag the overlay along."""
    beginning: Mask
    ending: Mask
    """It is not in the frame before, or not in the next."""


class _Evidence:
    """How each pixel of a frame differs from the frames around it."""

    def __init__(self, lumas: Sequence[Luma], before: int, after: int) -> None:
        self.lumas, own = lumas, lumas[3]
        self.contrast = _contrast(own)
        self.tolerance = NOISE + self.contrast // 16
        self.past, self.future = ([np.abs(luma - own) for luma in side] for side in (lumas[2::-1], lumas[4:]))
        drifts = [reduce(np.maximum, self.past[:count] + self.future[: 3 - count]) for count in range(4)]
        # A run that a cut shortens is often matched by chance or by a held drawing. So it shows nothing to be `firm`,
        # and only a bold edge that comes or goes at once may rest on it.
        most, is_bold = min(before, 3), self.contrast >= BOLD
        whole = reduce(np.minimum, drifts[min(max(3 - after, 0), most) : most + 1])
        drift = np.where(is_bold, reduce(np.minimum, drifts[not after : 3 + bool(before)]), whole)
        self.lasting, self.firm = drift <= self.tolerance, 2 * whole <= self.tolerance
        self.bold_lasting = is_bold & (2 * drift <= self.tolerance)
        self.swing = reduce(np.maximum, self.past + self.future)
        # A shot's first drawing may be held, and then has no neighbour that differs.
        self.step = np.maximum(self.past[0], self.future[0]) if before else self.swing
        self.rested, self.settles = (
            (np.maximum(np.abs(second - first), np.abs(third - first)) <= NOISE) & (count > 1)
            for (first, second, third), count in ((lumas[2::-1], before), (lumas[4:], after))
        )
        self.gets_an_edge = self.settles & (_contrast(lumas[4]) >= BOLD)


def luma_of(picture: Image, weights: NDArray[np.float64]) -> Luma:
    red, green, blue = (plane * np.float32(255 * weight) for plane, weight in zip(picture, weights, strict=True))
    result: Luma = np.rint((red + green + blue).clip(0, 255)).astype(np.int16)
    return result


def surroundings(width: int, height: int) -> int:
    """How many cells each way make up the surroundings of one."""
    return min(max(min(width, height) // (6 * CELL), 6), 32)


def part(picture: Image, lumas: Sequence[Luma], before: int, after: int) -> Parted:
    """`lumas` are those of `WINDOW`. The shot has `before` and `after` of them; the others repeat its first or last."""
    seen, (_, height, width) = _Evidence(lumas, before, after), picture.shape
    zones = _zones(seen, surroundings(width, height))

    def near(cells: Mask, reach: int = KEPT_CELLS) -> Mask:
        return _around(cells, reach, np.maximum).repeat(CELL, 0).repeat(CELL, 1)[:height, :width]

    stays, is_new = seen.lasting & (seen.future[0] <= seen.tolerance), seen.past[0] > seen.tolerance
    goes, may_come = seen.lasting & ~stays & near(zones.ending), near(zones.beginning)
    kept = goes | (stays & near(zones.every))
    core = goes | (stays & is_new & may_come) | (stays & near(zones.busy, FILLED_CELLS))
    holes = core | _around(core & (seen.contrast >= FAINT), 1, np.maximum)

    # At its soft rim, an overlay lets through a share of the changes that its neighbours have in full.
    rim = np.maximum(1, WHOLE - WHOLE * seen.swing // np.maximum(_around(seen.swing, 2, np.maximum), 1))
    cover = np.where(kept, WHOLE, holes * rim).astype(np.uint8)
    was_still = holes & ((seen.lasting & ~is_new) | (seen.rested & may_come))
    return Parted(picture, lumas[3], _filled(picture, holes), cover, was_still, find_bars(lumas[3]))


def put_back(made: Image, left: Parted, right: Parted, t: float) -> None:
    """Lays the left frame's overlays and bars on a picture that was made of what is behind both frames' overlays."""
    (top, bottom, first, last), (height, width) = map(min, left.bars, right.bars), left.cover.shape
    in_bars = np.maximum(left.luma, right.luma) <= BLACK
    in_bars[top : height - bottom, first : width - last] = False
    # Each frame has only an estimate of a rim's cover, and the mean of two is better.
    cover = np.where(np.minimum(left.cover, right.cover), (left.cover + right.cover + 1) // 2, left.cover)
    cover[in_bars | (right.was_still & (cover == 0))] = WHOLE
    y, x = np.nonzero(cover)
    clear = 1 - cover[y, x] / np.float32(WHOLE)
    start, end = (side.picture[:, y, x] - clear * side.behind[:, y, x] for side in (left, right))
    alike = np.abs(end - start).max(0) <= ALIKE + RIM_ALIKE * clear
    made[:, y, x] = start + alike * (end - start) * t + clear * made[:, y, x]


def _zones(seen: _Evidence, reach: int) -> _Zones:
    def still_edges(least: int, own: int, share: int, nearby: int) -> Mask:
        """Where so many edges stand still in the cell, as a percentage of those round it, and in 5 x 5 cells."""
        strong = seen.contrast >= least
        firm = _counts(strong & seen.firm)
        return (firm >= own) & (100 * _sums(firm, 1) >= share * _sums(_counts(strong), 1)) & (_sums(firm, 2) >= nearby)

    def sudden(changes: list[Luma], shown: Mask) -> Mask:
        """Where much changes in one frame and for good. What moves would change as much in each of the next."""
        (first, second, third), same = changes, seen.tolerance
        now = _counts(seen.lasting & shown & (first >= SUDDEN) & (second > same) & (third > same))
        later = _counts(seen.lasting & (first <= same) & (np.maximum(second, third) >= SUDDEN))
        return (now > 2) & (_sums(now, reach) >= np.maximum(LEAST_SUDDEN, 4 * _sums(later, reach)))

    shifts = seen.step >= MOTION + seen.contrast // 2
    moves = _counts(~seen.lasting & shifts) >= LEAST_PIXELS
    rests = ~moves & (_counts(seen.lasting & (seen.contrast >= FAINT)) >= LEAST_PIXELS)
    moving, resting, cells = (_sums(each, reach) for each in (moves, rests, np.ones_like(moves)))
    bold = seen.firm & (seen.contrast >= BOLD)
    hidden = _counts(bold & (seen.swing >= FAINT))
    # Nature has many faint edges that stand still, and few bold ones. Those lie all round what moves, or behind it.
    in_front = (_sums(_counts(bold), 2) >= DENSE_EDGE) & (_sums(hidden, reach) < LEAST_SUDDEN)
    afloat = still_edges(BOLD, *BOLD_EDGES) & (moving > 0) & (in_front | (moving >= resting))
    afloat |= still_edges(FAINT, *FAINT_EDGES) & (3 * moving >= 2 * cells)
    beginning, ending = sudden(seen.past, seen.bold_lasting), sudden(seen.future, seen.bold_lasting | seen.gets_an_edge)

    def unexplained(cells: Mask, pixels: Mask, frame: int, others: Sequence[int], search: Search) -> Mask:
        """Those cells round which no motion takes these pixels of one frame of the window to any of the others."""
        if not cells.any():
            return cells
        side, strength = PATCH // CELL, pixels * _contrast(seen.lumas[frame])
        frames, wanted = [seen.lumas[each] for each in others], _counts(cells, side) > 0
        patches = edge_search.found_nowhere(seen.lumas[frame], strength, frames, search, wanted)
        return cells & patches.repeat(side, 0).repeat(side, 1)[: len(cells), : cells.shape[1]]

    came, goes = (seen.lasting & (changes[0] >= SUDDEN) for changes in (seen.past, seen.future))
    moved = edge_search.sudden(*seen.lasting.shape[::-1])
    afloat = unexplained(afloat, seen.firm & (seen.contrast >= FAINT), 3, (0, 1, 2, 4, 5, 6), edge_search.STILL)
    beginning = unexplained(beginning, came & seen.bold_lasting, 3, [2], moved)
    vanishes = unexplained(ending, goes & seen.bold_lasting, 3, [4], moved)
    ending = vanishes | unexplained(ending & ~vanishes, goes & seen.gets_an_edge, 4, [3], moved)
    every = afloat | beginning | ending
    return _Zones(every, every & (4 * moving >= cells), beginning, ending)


def _contrast(luma: Luma) -> Luma:
    return _around(luma, 1, np.maximum) - _around(luma, 1, np.minimum)


def _around[T: np.generic](values: NDArray[T], reach: int, pick: np.ufunc) -> NDArray[T]:
    """The least or greatest of the square round each value."""
    (height, width), wide, shifts = values.shape, np.pad(values, reach, "edge"), range(2 * reach + 1)
    rows = reduce(pick, (wide[shift : shift + height] for shift in shifts))
    return reduce(pick, (rows[:, shift : shift + width] for shift in shifts))


def _counts(mask: Mask, side: int = CELL) -> NDArray[np.int32]:
    """By squares of that side."""
    rows = np.add.reduceat(mask, np.arange(0, mask.shape[0], side), 0, np.int32)
    return np.add.reduceat(rows, np.arange(0, mask.shape[1], side), 1)


def _sums(cells: Mask | NDArray[np.int32], reach: int) -> NDArray[np.int64]:
    """Over the square round each cell, as far as it is in the frame."""
    side, totals = 2 * reach + 1, np.pad(cells.astype(np.int64), (reach + 1, reach)).cumsum(0).cumsum(1)
    return totals[side:, side:] - totals[:-side, side:] - totals[side:, :-side] + totals[:-side, :-side]


def _filled(picture: Image, holes: Mask) -> Image:
    """Each hole takes the first pixel that is none in each direction, weighted by nearness."""
    rows, columns = np.nonzero(holes)
    if not len(rows):
        return picture
    total, weights = np.zeros((3, len(rows)), np.float32), np.zeros(len(rows), np.float32)
    for down, across in _DIRECTIONS:
        searching = np.arange(len(rows))
        for step in STEPS:
            y, x = rows[searching] + step * down, columns[searching] + step * across
            inside = (y >= 0) & (y < holes.shape[0]) & (x >= 0) & (x < holes.shape[1])
            searching, y, x = searching[inside], y[inside], x[inside]
            found, weight = ~holes[y, x], np.float32(1 / (step**2 * (down**2 + across**2)))
            total[:, searching[found]] += weight * picture[:, y[found], x[found]]
            weights[searching[found]] += weight
            searching = searching[~found]
    result, reached = picture.copy(), weights > 0
    result[:, rows[reached], columns[reached]] = total[:, reached] / weights[reached]
    return result
