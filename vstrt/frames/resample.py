"""Catmull-Rom resampling as tables of taps, which the CPU and the kernels both read."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vstrt.frames.format import Image


@dataclass(frozen=True)
class Taps:
    """Output sample i is the dot product of `weights[i]` with the source from `first[i]` on."""

    first: NDArray[np.int32]
    weights: NDArray[np.float32]

    def apply(self, values: Image, axis: int) -> Image:
        """Resample along the last axis (-1) or the one before it (-2)."""
        weights = self.weights.T if axis == -1 else self.weights.T[:, :, None]
        total: Image = np.take(values, self.first, axis) * weights[0]
        for k in range(1, len(weights)):
            total += np.take(values, self.first + k, axis) * weights[k]
        return total


@lru_cache(maxsize=64)
def taps(source: int, target: int, step: float, start: float) -> Taps:
    """Taps for `target` samples that lie at `start + i * step` in the source, mirrored at its edges."""
    if step == 1 and start == 0:
        return Taps(np.arange(target, dtype=np.int32), np.ones((target, 1), np.float32))
    stretch = max(step, 1.0)
    count = math.ceil(4 * stretch)
    centres = start + step * np.arange(target)[:, None]
    points = np.floor(centres - 2 * stretch).astype(np.int64) + 1 + np.arange(count)
    x = np.abs(points - centres) / stretch
    values = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0))
    points %= 2 * source
    points = np.minimum(points, 2 * source - 1 - points)
    count = min(count, source)
    first = np.minimum(points.min(axis=1), source - count)
    weights = np.zeros((target, count))
    np.add.at(weights, (np.arange(target)[:, None], points - first[:, None]), values)
    return Taps(first.astype(np.int32), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


def resize_taps(source: int, target: int) -> Taps:
    step = source / target
    return taps(source, target, step, (step - 1) / 2)


def resize(image: Image, width: int, height: int) -> Image:
    if image.shape[-2:] == (height, width):
        return image
    rows = resize_taps(image.shape[-2], height).apply(image, -2)
    return resize_taps(image.shape[-1], width).apply(rows, -1)
