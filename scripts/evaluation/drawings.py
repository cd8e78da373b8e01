"""Scenes with no overlay, in which much looks like one. Each is a function from a moment to its picture."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from .scenes import HEIGHT, WIDTH, Array

type Scene = Callable[[float], Array]

_FINE = 4
"""They are drawn so many times as large, and reduced."""


def _drawn(ground: Array | None, paint: Callable[[ImageDraw.ImageDraw], object]) -> Array:
    size = _FINE * WIDTH, _FINE * HEIGHT
    image = Image.new("RGB", size, (170, 210, 240)) if ground is None else Image.fromarray(ground).resize(size, 0)
    paint(ImageDraw.Draw(image))
    return np.asarray(image.reduce(_FINE))


def face(across: float, down: float = 0, ground: Array | None = None) -> Scene:
    """It moves by so many pixels a frame."""

    def paint(draw: ImageDraw.ImageDraw, x: float, y: float) -> None:
        draw.ellipse((x, y, x + 280, y + 320), (250, 220, 190), "black", 9)
        draw.ellipse((x + 95, y + 190, x + 185, y + 270), (90, 0, 0), "black", 7)
        for eye in x + 75, x + 175:
            draw.ellipse((eye, y + 95, eye + 33, y + 150), "black")

    return lambda t: _drawn(ground, lambda draw: paint(draw, 100 + _FINE * across * t, 60 + _FINE * down * t))


def arm(degrees: float) -> Scene:
    """It turns by so much a frame, beside a body that stands still."""

    def paint(draw: ImageDraw.ImageDraw, angle: float) -> None:
        draw.rectangle((300, 150, 480, 480), (200, 40, 40), "black", 8)
        x, y = 480 + 300 * np.cos(angle), 220 + 300 * np.sin(angle)
        for colour, width in ("black", 64), ((250, 220, 190), 48):
            draw.line((480, 220, x, y), colour, width)
            draw.circle((x, y), width, colour)

    return lambda t: _drawn(None, lambda draw: paint(draw, np.radians(degrees * t - 20)))


def railing(wide: Array, speed: int, spacing: int) -> Scene:
    """Posts and two rails, which a pan carries along with the picture behind them."""
    picture = wide[-HEIGHT:].copy()
    picture[50:110, np.arange(picture.shape[1]) % spacing < 4] = picture[50:54] = picture[100:104] = 250
    return lambda t: picture[:, round(speed * t) :][:, :WIDTH].copy()


def every(wide: Array) -> dict[str, Scene]:
    return {
        "face": face(3), "slow face": face(0.8, 0.3), "face on a landscape": face(4, 1.3, wide[:HEIGHT, :WIDTH]),
        "arm": arm(2), "railing": railing(wide, 12, 20), "railing at its own spacing": railing(wide, 12, 12),
    }  # fmt: skip
