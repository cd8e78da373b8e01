"""`vstrt.stages.protect` on the GPU. A source is a `Layer` of overlays.cuh, and then the inner interpolator's."""

import struct

from vstrt.backends.cuda.context import Stream, blocks, ints
from vstrt.backends.cuda.device.driver import Buffer, pointers
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.backends.cuda.stages.step import Motion
from vstrt.frames.black_bars import BLACK
from vstrt.frames.colour import luma_weights
from vstrt.stages import protect as overlays
from vstrt.stages.stage import Window

_CONSTANTS = (
    "NOISE MOTION SUDDEN FAINT BOLD LEAST_PIXELS LEAST_EDGE DENSE_EDGE LEAST_SUDDEN FILLED_CELLS KEPT_CELLS WHOLE"
)


def around(fix: overlays.Protect, stream: Stream, inner: Motion) -> Motion:
    context, image, (width, height) = stream.context, inner.image.buffer, inner.image.size
    across, down, _ = blocks(width, height, each=(overlays.CELL, overlays.CELL))
    work, grid = context.gpu.allocate(704 * across * down + 64 * (across + down) + 256), blocks(width, height)
    layer_bytes = (26 * width * height + 511) // 256 * 256  # So that what follows it is aligned.
    defines: Defines = {
        **{name: getattr(overlays, name) for name in _CONSTANTS.split()},
        "WIDTH": width, "HEIGHT": height, "SURROUNDINGS": overlays.surroundings(width, height),
        "BLACK": BLACK, "FARTHEST": overlays.STEPS[-1], "WORK_BYTES": work.size, "LAYER_BYTES": layer_bytes,
        "ALIKE": f"{overlays.ALIKE}f", "RIM_ALIKE": f"{overlays.RIM_ALIKE}f",
    }  # fmt: skip
    take_lumas, put_back, mark, fill = (
        context.kernel("overlays.cu", name, defines) for name in ("take_lumas", "put_back", "mark", "fill")
    )
    grids = dict.fromkeys(("sum_across", "judge", "spread"), blocks(across, down))
    grids |= {"sum_lines": blocks(width + height, 1, each=(256, 1)), "find_bars": (1, 1, 1)}
    steps = [(context.kernel("survey.cu", "survey", defines), grid)]
    steps += [(context.kernel("zones.cu", name, defines), each) for name, each in grids.items()]

    @stream.capture
    def part() -> None:
        for kernel, each in *steps, (mark, grid):
            stream.launch(kernel, each, work)
        stream.launch(fill, grid, work, image)

    def encode(window: Window[Buffer], source: Buffer) -> None:
        task = pointers(*window.pictures, source) + ints(window.before, window.after)
        stream.launch(take_lumas, grid, task, struct.pack("3f", *255 * luma_weights(window.colour)), work)
        part()
        stream.lap(fix.name)
        inner.encode(Window([image], window.colour), source.after(layer_bytes))

    def between(left: Buffer, right: Buffer, t: float) -> None:
        inner.between(left.after(layer_bytes), right.after(layer_bytes), t)
        stream.launch(put_back, grid, left, right, float(t), image)
        stream.lap(fix.name)

    return Motion(inner.image, layer_bytes + inner.source_bytes, encode, between)
