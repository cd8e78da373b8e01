"""A generated moving scene for the demo and the benchmark: a landscape that slides past, and a bouncing ball.

Lengths are in picture heights, with y downwards. Everything is periodic, so the scene loops without a cut.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vstrt.frames.format import Image

type _Field = NDArray[Any]
type _Rgb = tuple[float, float, float]

_TURN = 2 * math.pi
_TREES = ((0.15, 0.11), (0.42, 0.07), (0.95, 0.13), (1.3, 0.08))  # Place and radius.
_TREE_PERIOD = 1.6


class _Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.x = (np.arange(width, dtype=np.float32) + 0.5) / height
        self.y = (np.arange(height, dtype=np.float32)[:, None] + 0.5) / height
        self.image = np.zeros((3, height, width), np.float32)

    def paint(self, inside: _Field, colour: _Rgb, shade: _Field | float = 1.0) -> None:
        """Cover what has a positive distance `inside`, with an edge one pixel soft."""
        cover = np.clip(inside * (0.8 * len(self.y)) + 0.5, 0, 1)
        used = np.flatnonzero(cover.any(1))
        rows = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        shades = np.broadcast_to(np.float32(shade), self.image.shape[1:])[rows]
        for plane, value in zip(self.image[:, rows], colour, strict=True):
            plane += (value * shades - plane) * cover[rows]


def _waves(turns: _Field, *harmonics: int) -> _Field:
    """An uneven curve, within about -1 to 1, that repeats with each whole turn."""
    waves = [np.sin(_TURN * k * turns + k * k) * (harmonics[0] / k) for k in harmonics]
    curve: _Field = sum(waves[1:], waves[0]) * 0.6
    return curve


def _landscape(canvas: _Canvas, phase: float) -> None:
    x, y = canvas.x, canvas.y
    canvas.image[:] = np.stack([0.25 + 0.9 * y, 0.58 + 0.45 * y, 0.96 - 0.2 * y])
    canvas.paint(0.075 - np.hypot(x - 0.3, y - 0.17), (1.0, 0.97, 0.75))
    far = x / 0.9 + phase
    clouds = 0.35 + 0.35 * _waves(far + 0.08 * _waves(y, 4, 9), 2, 3, 7) * _waves(y + 0.03 * _waves(far, 1, 4), 3, 8)
    canvas.image += (1 - canvas.image) * clouds
    ridge = y - 0.45 - 0.1 * _waves(far, 1, 2, 5, 11)
    canvas.paint(ridge, (0.38, 0.44, 0.58), 1 + 0.12 * _waves(far + 0.4 * y, 4, 7, 13) * _waves(y, 3, 7))
    near = x / _TREE_PERIOD + phase
    grass = 1 + 0.16 * _waves(near + 0.03 * _waves(y, 5, 11), 9, 23, 37) * _waves(y, 9, 17)
    canvas.paint(y - 0.72 - 0.04 * _waves(near, 1, 3), (0.2, 0.37, 0.15), grass)
    for place, radius in _TREES:
        across = (near * _TREE_PERIOD - place + 0.5) % _TREE_PERIOD - 0.5
        down = y - 0.82 + 2.2 * radius
        canvas.paint(np.minimum(0.12 * radius - abs(across), 1.1 * radius - abs(down - 1.1 * radius)), (0.3, 0.2, 0.1))
        leaves = _waves(across + 0.1 * down, 11, 19) * _waves(down, 13, 23)
        canvas.paint(radius + 0.012 * leaves - np.hypot(across, down), (0.24, 0.48, 0.24), 1 + 0.4 * leaves)


def _ball(canvas: _Canvas, phase: float) -> None:
    radius, middle = 0.14, len(canvas.x) / len(canvas.y) / 2
    across = canvas.x - middle - 0.2 * math.sin(_TURN * phase)
    down = canvas.y - 0.8 + 0.26 * abs(math.sin(_TURN * phase + 0.6))
    distance = np.hypot(across, down)
    inside, light = radius - distance, 1 - 1.3 * np.hypot(across + 0.05, down + 0.05)
    stripe = np.sin(3 * (np.arctan2(down, across) - _TURN * phase)) * distance / 3
    canvas.paint(inside, (1.0, 0.98, 0.94), light)
    canvas.paint(np.minimum(inside, stripe), (0.9, 0.2, 0.16), light)


def scene(width: int, height: int, phase: float) -> Image:
    """The RGB picture at `phase`. The scene repeats as that goes from 0 to 1."""
    canvas = _Canvas(width, height)
    _landscape(canvas, phase)
    _ball(canvas, phase)
    return canvas.image.clip(0, 1)
