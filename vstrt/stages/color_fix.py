"""Gives a model's result the coarse colour and brightness of the picture that it was made from.

Both are reduced to the means of cells. Round each cell, a gain and an offset for each channel are fitted that take the
one to the other. An offset alone would spread what a bright area needs into the dark one beside it, as a halo.
"""

from typing import Self

import numpy as np

from vstrt.frames.colour import Colour
from vstrt.frames.format import Image
from vstrt.options.settings import Work
from vstrt.stages.stage import ResultFix, Stage

CELL = 4
"""A cell's side, in pixels of the source."""
PATCH = 2
"""Gain and offset are the same over a square of so many pixels of the source."""
LEAST_VARIANCE = 2e-3
"""Cells that differ much less than this tell nothing of the gain."""
MOST_GAIN = 0.25


class ColorFix(ResultFix):
    name = "color_fix"

    @classmethod
    def asked(cls, work: Work, stage: Stage) -> Self | None:
        """Left open, it is for upscalers that enlarge. Any other model may be there to change colour."""
        enlarges = stage.role == "upscale" and stage.output_size != stage.size
        return cls() if (enlarges if work.color_fix is None else work.color_fix) else None

    def __call__(self, source: Image, made: Image, colour: Colour) -> Image:
        return fix_colour(source, made)


def fix_colour(source: Image, made: Image) -> Image:
    """`made` with the coarse colour of `source`. It is a whole number of times as large."""
    _, height, width = source.shape
    scale = made.shape[2] // width
    own = _cell_means(made, CELL * scale)
    error = _cell_means(source, CELL) - own
    mean, mean_error = _blurred(own), _blurred(error)
    gain = (_blurred(own * error) - mean * mean_error) / (_blurred(own * own) - mean * mean + LEAST_VARIANCE)
    gain = gain.clip(-MOST_GAIN, MOST_GAIN)
    both = np.stack([gain, mean_error - gain * mean])
    gains, offsets = _spread(_spread(both, -1, width, scale), -2, height, scale)
    result: Image = made + gains * made + offsets
    return result


def _cell_means(image: Image, side: int) -> Image:
    for axis in -2, -1:
        starts = np.arange(0, image.shape[axis], side)
        counts = np.minimum(side, image.shape[axis] - starts).astype(np.float32)
        image = np.add.reduceat(image, starts, axis) / (counts if axis == -1 else counts[:, None])
    return image


def _blurred(cells: Image) -> Image:
    """By 1 2 1 each way, with the edge repeated."""
    wide = np.pad(cells, ((0, 0), (1, 1), (1, 1)), "edge")
    rows = wide[:, :-2] + 2 * wide[:, 1:-1] + wide[:, 2:]
    result: Image = (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
    return result


def _spread(cells: Image, axis: int, length: int, scale: int) -> Image:
    """From cells to the result's pixels along one axis, linearly by patches. `length` is the source's."""
    last = cells.shape[axis] - 1
    place = ((np.arange(length * scale) // (PATCH * scale) + 0.5) * PATCH / CELL - 0.5).clip(0, last)
    first = place.astype(int)
    share = (place - first).astype(np.float32)
    low, high = (np.take(cells, index, axis) for index in (first, np.minimum(first + 1, last)))
    result: Image = low + (high - low) * (share if axis == -1 else share[:, None])
    return result
