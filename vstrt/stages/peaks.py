"""Keeps HDR's highlights as bright as they were. In PQ, ringing that SDR would hide turns 1,000 nits into 10,000."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vstrt.frames.colour import Colour, luma_weights
from vstrt.frames.format import Image
from vstrt.options.settings import Work
from vstrt.stages.stage import ResultFix, Stage

_MARGIN = 0.01
"""Of the signal's range, for all of a chain's models together. At 1,000 nits in PQ it is a tenth more light."""


@dataclass(frozen=True)
class PeakCap(ResultFix):
    """No channel, nor the luma, passes the most that the source has nearby by more than `margin`."""

    name = "peaks"
    margin: float = 0.0

    @classmethod
    def asked(cls, work: Work, stage: Stage) -> Self:
        return cls(_MARGIN / len(work.restore + work.upscale))

    def applies_to(self, colour: Colour) -> bool:
        return colour.hdr

    def __call__(self, source: Image, made: Image, colour: Colour) -> Image:
        """The two may have any sizes."""
        if not self.applies_to(colour):
            return made
        weights = luma_weights(colour).astype(np.float32)
        caps = np.concatenate([source, np.einsum("c,chw->hw", weights, source)[None]])
        for axis in -2, -1:
            length, target = source.shape[axis], made.shape[axis]
            centres, each_way = (2 * np.arange(target) + 1) * length // (2 * target), reach(length, target)
            caps = np.maximum.reduce(
                [np.take(caps, centres + n, axis, mode="clip") for n in range(-each_way, each_way + 1)]
            )
        capped = np.minimum(made, caps[:3] + self.margin)
        result: Image = capped - np.maximum(np.einsum("c,chw->hw", weights, capped) - caps[3] - self.margin, 0)
        return result


def reach(length: int, target: int) -> int:
    """How many of the source's pixels each way are near one of the result's."""
    return math.ceil(length / target)
