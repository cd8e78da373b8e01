"""`vstrt.stages.peaks` on the GPU."""

import struct
from collections.abc import Callable
from functools import cache

from vstrt.backends.cuda.context import GpuImage, Stream, blocks
from vstrt.backends.cuda.device.driver import Argument
from vstrt.backends.cuda.stages.step import Step
from vstrt.frames.colour import Colour, luma_weights
from vstrt.stages.peaks import PeakCap, reach


def attach(fix: PeakCap, stream: Stream, source: GpuImage, step: Step) -> Step:
    made = step.output
    sizes = *source.size, *map(reach, source.size, made.size)

    @cache
    def launch(colour: Colour) -> Callable[[], None]:
        """Compiled for the first frame that needs it, as most clips have none."""
        weights = struct.pack("3f", *luma_weights(colour))
        arguments: tuple[Argument, ...] = made.struct, source.buffer, *sizes, weights, fix.margin
        return stream.raw.bind(
            stream.context.kernel("peaks.cu", "cap_peaks", made.defines), blocks(*made.size), arguments
        )

    def run(colour: Colour) -> None:
        if fix.applies_to(colour):
            launch(colour)()
            stream.lap(fix.name)

    return step.then(run)
