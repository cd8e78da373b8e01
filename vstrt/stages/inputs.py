"""What a model's input holds besides the picture: padding, and RIFE's further planes."""

import numpy as np

from vstrt.frames.format import Image
from vstrt.models.architectures.rife_export import rife_grid
from vstrt.models.description import Description

RIFE_PLANES = 7
"""RGB, RGB and the timestep. A model that takes more takes `rife_grid` after them."""


def cut_tile(description: Description, image: Image, x: int, y: int, size: tuple[int, int]) -> Image:
    """The model's input for the tile at (x, y). For RIFE, `image` starts with its 7 planes; the grid is the tile's own.

    Past the frame's end RIFE's pictures are zero, as in its training, and all else repeats the edge.
    """
    width, height = size
    is_rife = description.kind == "rife"
    inside = image[: RIFE_PLANES if is_rife else None, y : y + height, x : x + width]
    _, rows, columns = inside.shape
    tile = np.pad(inside, ((0, 0), (0, height - rows), (0, width - columns)), "edge")
    if is_rife:
        tile[:6, rows:] = tile[:6, :, columns:] = 0
        if description.in_channels > RIFE_PLANES:
            return np.concatenate([tile, rife_grid(width, height)])
    return tile


def sample_input(description: Description, size: tuple[int, int]) -> Image:
    """A valid input that is the same every time: a textured picture, which for RIFE moves by a few pixels."""
    width, height = size
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]

    def plane(index: int, shift: int = 0) -> Image:
        u = x - shift
        waves = np.sin(u / (5 + index) + np.sin(y / 11)) * np.cos(y / (7 - index % 3)) + np.sin((u + 2 * y) / 41)
        picture: Image = (0.5 + 0.22 * waves).astype(np.float32)
        return picture

    if description.kind != "rife":
        return np.stack([plane(index) for index in range(description.in_channels)])
    pictures = [plane(index, shift) for shift in (0, 3) for index in range(3)]
    return cut_tile(description, np.stack([*pictures, np.full_like(pictures[0], 0.5)]), 0, 0, size)
