"""Finds black bars. A line belongs to one only if it is black in every frame, so dark scenes cannot widen them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from vstrt.options.remaster import Rectangle

_PIECE = 32
"""Lines are averaged in pieces this long, which evens out noise and still shows a small light."""
_BRIGHTEST_BLACK = 14
_NOISE = 6
_RINGING = 16
"""How many lines of a bar a coder may disturb, next to the picture."""
_LEAST_LIT = 0.5


def _pieces(luma: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Lines x pieces."""
    length = min(_PIECE, max(1, luma.shape[1] // 8))
    count = luma.shape[1] // length
    sums: NDArray[np.uint16] = luma[:, : count * length].reshape(len(luma), count, length).sum(2, np.uint16)
    return sums.astype(np.float32) / np.float32(length)


def _bar(lines: NDArray[np.float32]) -> int:
    """The width of the bar that `lines` begins with. It has the brightest value of each piece of each line."""
    black = float(np.median(lines[:4], axis=1).min())
    lit = lines > black + _NOISE
    if black > _BRIGHTEST_BLACK or not lit.any():
        return 0
    first = int(lit.any(1).argmax())
    near = lines[first : first + _RINGING + 1, lit.any(0)] - black
    if (near > _NOISE).any(0).mean() < _LEAST_LIT:
        return 0  # No straight edge: it is a logo or a title on black.
    levels = np.median(near, axis=1)
    faint = min(levels.max() / 6, 4 * _NOISE)  # As ringing is, beside the picture.
    edge = int(((levels > faint) | (near.max(1) > 2 * faint)).argmax())
    return first + edge if first else 0


def find_picture(frames: Iterable[NDArray[np.uint8]]) -> Rectangle | None:
    """The part inside the bars, with even edges, from luma of one size with black at 0. None if all is black."""
    rows = columns = None
    for luma in frames:
        rows = _pieces(luma) if rows is None else np.maximum(rows, _pieces(luma))
        columns = _pieces(luma.T) if columns is None else np.maximum(columns, _pieces(luma.T))
    if rows is None or columns is None or rows.max() <= min(float(rows.min()), _BRIGHTEST_BLACK) + _NOISE:
        return None

    def span(lines: NDArray[np.float32]) -> tuple[int, int]:
        before, after = _bar(lines), _bar(lines[::-1])
        start = before + before % 2
        length = (len(lines) - after - start) // 2 * 2
        return (start, length) if (before or after) and length > 0 else (0, len(lines))

    (left, width), (top, height) = span(columns), span(rows)
    return width, height, left, top
