"""How much of a film's grain the generated frames have."""

from pathlib import Path
from typing import Any

import numpy as np

from .common import Frames, read, run
from .scenes import Array


def blurred(values: Array, sigma: float) -> Array:
    """Along the first two axes."""
    down, across = (np.fft.fftfreq(length) for length in values.shape[:2])
    response = np.exp(-2 * (np.pi * sigma) ** 2 * (down[:, None] ** 2 + across**2))
    return np.fft.ifft2(np.fft.fft2(values) * response).real


def grainy(frames: Frames, size: float, levels: float) -> Frames:
    """With gray noise that is blurred by `size` pixels."""
    noises = (blurred(np.random.default_rng(n).standard_normal(frames[0].shape[:2]), size) for n in range(len(frames)))
    added = (frame + (noise * levels / noise.std())[..., None] for frame, noise in zip(frames, noises, strict=True))
    return [np.rint(frame).clip(0, 255).astype(np.uint8) for frame in added]


def kept(clean: Frames, size: float, levels: float, **work: Any) -> float:
    """The generated frames' fine detail, in percent of the sources', over the flattest third of each."""
    made, plain = run(grainy(clean, size, levels), **work)[:-1], run(clean, **work)[:-1]

    def level(frame: Array, without: Array) -> float:
        slope = blurred(np.hypot(*np.gradient(blurred(without[..., 1], 1))), 3)
        return float((frame[..., 1] - blurred(frame[..., 1], 1.5))[slope < np.quantile(slope, 1 / 3)].std())

    each = list(map(level, made, plain))
    return round(100 * float(np.mean(each[1::2]) / np.mean(each[::2])), 1)


def of_grain(assets: Path, model: str, backend: str) -> dict[str, list[float]]:
    """Without the switch and with it."""
    clips = {"bikes": slice(90, 96), "bigbuckbunny": slice(10, 16)}
    return {
        f"{name}, size {size}": [
            kept(read(assets / f"{name}.mp4", which), size, 5, rife=model, backend=backend, grain=on)
            for on in (False, True)
        ]
        for name, which in clips.items()
        for size in (0, 0.7, 1.3)
    }
