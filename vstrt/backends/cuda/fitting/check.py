"""Compares a model on the GPU with its FP32 reference on the CPU, on one generated picture."""

import math

import numpy as np

from vstrt.backends.cuda.fitting.trial import Trial
from vstrt.frames.format import Image
from vstrt.models.description import Network
from vstrt.stages.inputs import cut_tile
from vstrt.stages.tiles import TilePlan, padded_pixels

LEAST_DB = 45.0
"""FP16 leaves a healthy model about 55 dB on this picture, and a wrong layer leaves far less."""

_CORNERS = (128, 256, 768)
_FOR_MISSING_CONTEXT_DB = 5.0
"""Granted where the CPU could only be given a corner."""
_FOR_ANOTHER_MEAN_DB = 10.0
"""Granted to proven kernels whose model sees the whole picture. A wrong edge costs far more."""
_LARGEST_WHOLE = 2**29
"""The CPU is asked for a whole tile only if its largest tensor has at most so many elements."""


def agreement(trial: Trial, network: Network, plan: TilePlan, *, deep: bool = True) -> float:
    """PSNR in dB at the frame's far corner, where coordinates and offsets are largest; -inf for NaN.

    The CPU computes only that corner. A model that sees further than it is then given more, and a `deep`
    check starts with more.
    """
    from vstrt.backends.cpu import run_graph

    description, scale = network.description, network.description.scale
    picture, result = trial.picture, trial.result()
    if not np.isfinite(result).all():
        return -math.inf

    least = math.inf if description.max_size else max(description.min_size or [0])
    sides: list[float] = [side for side in _CORNERS[deep:] if side >= least]
    if not sides or padded_pixels(description, *plan.size) * description.volume_per_pixel <= _LARGEST_WHOLE:
        sides.append(math.inf)
    period = math.lcm(description.multiple, description.inner_multiple)
    score = -math.inf
    for side in sides:
        # The far corner of the last tile, less what other tiles or the missing surroundings have a say in.
        skips = [int(max(0, axis.size - side)) // period * period for axis in (plan.x, plan.y)]
        left, top = (axis.starts[-1] + skip for axis, skip in zip((plan.x, plan.y), skips, strict=True))
        size = plan.x.size - skips[0], plan.y.size - skips[1]
        reference = run_graph(network.graph(size), cut_tile(description, picture, left, top, size)[None])[0]
        ours = result[:, top * scale :, left * scale :]
        x, y = (
            scale * max(min(own // 2, axis.length - start - 1) if skip else 0, _shared(axis.starts, axis.size) - skip)
            for axis, skip, own, start in zip((plan.x, plan.y), skips, size, (left, top), strict=True)
        )
        score = _psnr(ours[:, y:, x:], reference[:, y : ours.shape[1], x : ours.shape[2]])
        if not deep and any(skips) and description.receptive_field is None:
            score += _FOR_ANOTHER_MEAN_DB
        if score >= LEAST_DB or not any(skips):
            return score
    return score + _FOR_MISSING_CONTEXT_DB


def _shared(starts: tuple[int, ...], size: int) -> int:
    """How much of the last tile the one before it covers."""
    return starts[-2] + size - starts[-1] if len(starts) > 1 else 0


def _psnr(ours: Image, reference: Image) -> float:
    error = float(np.mean(np.square(ours - reference, dtype=np.float64)))
    return 10 * math.log10(max(1.0, float(np.abs(reference).max())) ** 2 / max(error, 1e-20))
