"""`vstrt.stages.grain` on the GPU. A source is a `Measured` of grain.cu, and then the inner interpolator's."""

import math

import numpy as np

from vstrt.backends.cuda.context import Stream, blocks
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.backends.cuda.stages.step import Motion
from vstrt.stages import grain
from vstrt.stages.stage import Window

_BLOCK_BYTES = 72
_MEASURED_BYTES = 256
"""More than it takes, so that what follows it is aligned."""
_DEFINES: Defines = {
    **{name: f"{getattr(grain, name)}f" for name in ("FLAT", "LEAST_ENERGY", "SPIKY", "LEAST_LOSS", "DARK")},
    "BANDS": grain.BANDS, "TILE": grain.TILE, "MOST_BLOCKS": math.prod(grain.MOST_BLOCKS),
}  # fmt: skip


def around(fix: grain.Grain, stream: Stream, inner: Motion) -> Motion:
    context, image, size, grid = stream.context, inner.image.buffer, inner.image.size, grain.grid(*inner.image.size)
    parts = grain.TO_YUV, grain.TO_RGB, grain.DCT, grain.BAND_OF, grain.noise()
    tables = context.gpu.constant(np.concatenate(parts, axis=None, dtype=np.float32))
    by_block, kept = context.gpu.allocate(_BLOCK_BYTES * math.prod(grid)), context.gpu.allocate(_MEASURED_BYTES)
    measure_blocks, sum_flat_blocks, add_grain = (
        context.kernel("grain.cu", name, _DEFINES) for name in ("measure_blocks", "sum_flat_blocks", "add_grain")
    )

    def measure(picture: Buffer, into: Buffer) -> None:
        stream.launch(measure_blocks, (*grid, 1), picture, *size, *grid, tables, by_block)
        stream.launch(sum_flat_blocks, (1, 1, 1), by_block, math.prod(grid), into)

    def encode(window: Window[Buffer], source: Buffer) -> None:
        measure(window.near(0), source)
        stream.lap(fix.name)
        inner.encode(window, source.after(_MEASURED_BYTES))

    def between(left: Buffer, right: Buffer, t: float) -> None:
        inner.between(left.after(_MEASURED_BYTES), right.after(_MEASURED_BYTES), t)
        measure(image, kept)
        stream.launch(add_grain, blocks(*size), image, *size, tables, left, right, kept, float(t))
        stream.lap(fix.name)

    return Motion(inner.image, _MEASURED_BYTES + inner.source_bytes, encode, between)
