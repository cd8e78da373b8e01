"""How far black bars reach into one frame."""

import numpy as np
from numpy.typing import NDArray

BLACK = 8
"""The brightest luma, of 255, that counts as black."""


def find_bars(luma: NDArray[np.int16]) -> list[int]:
    """Lines at the top, bottom, left and right."""
    lit = luma > BLACK
    return [_depth(lit.sum(axis)[::way], lit.shape[axis]) for axis in (1, 0) for way in (1, -1)]


def _depth(lit: NDArray[np.int64], length: int) -> int:
    """A bar ends where the picture starts at once, which lets it hold text. Failing that, it is all black."""
    lit = lit[: len(lit) // 2]
    for start in np.flatnonzero(2 * lit >= length)[:1]:
        if 4 * (lit[start] - lit[max(int(start) - 2, 0)]) >= length:
            return int(start)
    return int(min(np.flatnonzero(lit), default=len(lit)))
