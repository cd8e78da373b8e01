"""`vstrt.stages.protect` on the GPU. A source is a `Layer` of overlays.cuh, and then the inner interpolator's."""

import struct

from vstrt.backends.cuda.context import Stream, blocks, ints
from vstrt.backends.cuda.device.driver import Buffer, pointers
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.backends.cuda.stages.step import Motion
from vstrt.frames.black_bars import BLACK
from vstrt.frames.colour import luma_weights
from vstrt.stages import edge_search
from vstrt.stages import protect as overlays
from vstrt.stages.stage import Window

_CONSTANTS = "NOISE MOTION SUDDEN FAINT BOLD LEAST_PIXELS DENSE_EDGE LEAST_SUDDEN FILLED_CELLS KEPT_CELLS WHOLE"
_DEFINES: Defines = {
    **{name: getattr(overlays, name) for name in _CONSTANTS.split()},
    **{name: getattr(edge_search, name) for name in ("PATCH", "MARGIN", "SPACING", "LEAST_EDGES")},
    **dict(zip(("BOLD_OWN", "BOLD_SHARE", "BOLD_NEARBY"), overlays.BOLD_EDGES, strict=True)),
    **dict(zip(("FAINT_OWN", "FAINT_SHARE", "FAINT_NEARBY"), overlays.FAINT_EDGES, strict=True)),
    "LEAST_SHIFT": edge_search.STILL.least_shift, "STILL_MISSES": edge_search.STILL.misses,
    "STILL_SHIFT": edge_search.STILL.most_shift, "BLACK": BLACK, "FARTHEST": overlays.STEPS[-1],
    "ALIKE": f"{overlays.ALIKE}f", "RIM_ALIKE": f"{overlays.RIM_ALIKE}f",
}  # fmt: skip


def around(fix: overlays.Protect, stream: Stream, inner: Motion) -> Motion:
    context, image, (width, height) = stream.context, inner.image.buffer, inner.image.size
    across, down, _ = blocks(width, height, each=(overlays.CELL, overlays.CELL))
    work, grid = context.gpu.allocate(768 * across * down + 64 * (across + down) + 256), blocks(width, height)
    layer_bytes = (26 * width * height + 511) // 256 * 256  # So that what follows it is aligned.
    sudden = edge_search.sudden(width, height)
    defines: Defines = {
        **_DEFINES, "WIDTH": width, "HEIGHT": height, "SURROUNDINGS": overlays.surroundings(width, height),
        "WORK_BYTES": work.size, "LAYER_BYTES": layer_bytes,
        "SUDDEN_SHIFT": sudden.most_shift, "SUDDEN_MISSES": sudden.misses,
    }  # fmt: skip
    take_lumas, put_back, mark, fill = (
        context.kernel("overlays.cu", name, defines) for name in ("take_lumas", "put_back", "mark", "fill")
    )
    searches = 6 + 3 * (2 * sudden.most_turn + 1)
    cells, patches = blocks(across, down), blocks(width, height, searches, each=(edge_search.PATCH,) * 2)
    in_turn = [
        ("survey.cu", "survey", grid), ("zones.cu", "sum_across", cells), ("zones.cu", "judge", cells),
        ("edge_search.cu", "search_edges", patches), ("zones.cu", "confirm", cells), ("zones.cu", "spread", cells),
        ("zones.cu", "sum_lines", blocks(width + height, 1, each=(256, 1))), ("zones.cu", "find_bars", (1, 1, 1)),
    ]  # fmt: skip
    steps = [(context.kernel(file, name, defines), each) for file, name, each in in_turn]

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
        inner.encode(window.with_own(image), source.after(layer_bytes))

    def between(left: Buffer, right: Buffer, t: float) -> None:
        inner.between(left.after(layer_bytes), right.after(layer_bytes), t)
        stream.launch(put_back, grid, left, right, float(t), image)
        stream.lap(fix.name)

    return Motion(inner.image, layer_bytes + inner.source_bytes, encode, between)
