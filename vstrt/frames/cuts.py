"""Whether one shot ends between two frames.

The score of a pair is the lowest of several measures, each from 0 (one shot) to about 1 (unrelated
pictures). They are taken cheapest first, and the first that is under the threshold settles it.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from vstrt.frames.colour import raw_peak
from vstrt.frames.format import FrameFormat, Plane, Planes
from vstrt.frames.shrink import shrink

type _Picture = NDArray[np.float32]

_GLANCE = (16, 28)  # Rows and columns. NumPy keeps the GIL for fewer than 500 samples, which is quicker.
_SMALL_AREA = 64 * 36
_FULL_CHANGE = 0.05
_FLAT = 0.004
_BLOCK = 6
_SEARCH = 3


def is_cut(look: Callable[[int], Planes | None], left: int, form: FrameFormat, threshold: float) -> bool:
    """Whether a cut follows frame `left`. It looks at frames `left - 1` to `left + 2` at most."""

    def brightness(number: int) -> Plane | None:
        planes = look(number)
        return None if planes is None else planes[1 if form.family == "rgb" else 0]

    a, b = brightness(left), brightness(left + 1)
    if a is None or b is None or _at_a_glance(a, b, raw_peak(form)) < threshold:
        return False
    side = round(math.sqrt(a.size / _SMALL_AREA))
    if _after_motion(shrink(a, form, side), shrink(b, form, side)) < threshold:
        return False
    return _against_fade(brightness(left - 1), a, b, brightness(left + 2)) >= threshold


def _samples(plane: Plane) -> NDArray[np.float64]:
    down, across = -(-plane.shape[0] // _GLANCE[0]), -(-plane.shape[1] // _GLANCE[1])
    return plane[down // 2 :: down, across // 2 :: across].astype(np.float64).ravel()


def _at_a_glance(a: Plane, b: Plane, peak: float) -> float:
    """How much a few samples change, and how little of that is a change of brightness or contrast."""
    x, y = _samples(a), _samples(b)
    step = x - y
    change = math.sqrt(step.dot(step) / len(step)) / (peak * _FULL_CHANGE)
    if not change > 0:
        return 0.0
    changed = step != 0  # Black bars would make any two shots look alike.
    x, y = x[changed], y[changed]
    x -= x.sum() / len(x)
    y -= y.sum() / len(y)
    spread = math.sqrt(x.dot(x) * y.dot(y))
    return min(change, 2 * (1 - x.dot(y) / spread)) if spread > 0 else change


def _after_motion(a: _Picture, b: _Picture) -> float:
    """How much of the detail still differs once the camera's motion and that of each block are undone."""
    moving = np.abs(a - b) > _FLAT
    rows, columns = np.flatnonzero(moving.any(1)), np.flatnonzero(moving.any(0))
    if min(len(rows), len(columns)) < _BLOCK:
        return 0.0
    pair = np.stack([a, b])[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    pair -= pair.mean((1, 2), keepdims=True)
    contrast = pair.std((1, 2), keepdims=True)
    if contrast.min() < _FLAT:
        return 1.0
    a, b = pair / contrast
    return min(_unmatched(*_without_pan(a, b)), _unmatched(a, b))


def _without_pan(a: _Picture, b: _Picture) -> tuple[_Picture, _Picture]:
    """The parts of two pictures that overlap under their likeliest shift, found by phase correlation."""
    height, width = a.shape
    spectra = np.fft.rfft2(np.stack([a, b]) * np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]))
    cross = spectra[0] * spectra[1].conj()
    y, x = divmod(int(np.fft.irfft2(cross / (np.abs(cross) + 1e-6), a.shape).argmax()), width)
    y, x = (y + height // 2) % height - height // 2, (x + width // 2) % width - width // 2
    return (
        a[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)],
        b[max(-y, 0) : height + min(-y, 0), max(-x, 0) : width + min(-x, 0)],
    )


def _unmatched(a: _Picture, b: _Picture) -> float:
    rows, columns = a.shape[0] // _BLOCK, a.shape[1] // _BLOCK
    if not rows or not columns:
        return 1.0
    height, width = rows * _BLOCK, columns * _BLOCK
    moved = sliding_window_view(np.pad(b, _SEARCH, "edge"), a.shape)[:, :, :height, :width]
    errors = np.abs(moved - a[:height, :width]).reshape(-1, rows, _BLOCK, columns, _BLOCK).sum(2).sum(3)
    return float(errors.min(0).sum() / (height * width))


def _against_fade(before: Plane | None, a: Plane, b: Plane, after: Plane | None) -> float:
    """How little the pair's change goes on in a neighbouring pair, as it does in a fade or a dissolve."""
    step = _samples(b) - _samples(a)
    neighbours = [_samples(y) - _samples(x) for x, y in ((before, a), (b, after)) if x is not None and y is not None]
    return min((float(np.linalg.norm(other - step) / np.linalg.norm(step)) for other in neighbours), default=1.0)
