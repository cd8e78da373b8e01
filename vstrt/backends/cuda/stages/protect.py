"""`frames.overlays` on the GPU. The layouts are in overlays.cuh."""

import struct
from collections.abc import Sequence
from functools import cache

from vstrt.backends.cuda.context import GpuImage, Stream, blocks, ints
from vstrt.backends.cuda.device.driver import Buffer, pointers
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.frames.black_bars import BLACK
from vstrt.frames.colour import Colour, luma_weights
from vstrt.stages import protect as overlays

_CONSTANTS = (
    "NOISE MOTION SUDDEN FAINT BOLD LEAST_PIXELS LEAST_EDGE DENSE_EDGE LEAST_SUDDEN FILLED_CELLS KEPT_CELLS WHOLE"
)


def frame_bytes(width: int, height: int) -> int:
    """Of a picture that is kept with its luma."""
    return 13 * width * height + 4


def layer_bytes(width: int, height: int) -> int:
    """A multiple of 256, so that what follows it in a buffer is aligned."""
    return (13 * width * height + 511) // 256 * 256


class Protector:
    """Keeps frames, parts them and puts their overlays back, from and to one stream's image."""

    def __init__(self, stream: Stream, image: GpuImage) -> None:
        context, (width, height) = stream.context, image.size
        across, down, _ = blocks(width, height, each=(overlays.CELL, overlays.CELL))
        self._stream, self._image, self._grid = stream, image.buffer, blocks(width, height)
        self._work = work = context.gpu.allocate(256 * across * down + 64 * (across + down) + 256)
        defines: Defines = {
            **{name: getattr(overlays, name) for name in _CONSTANTS.split()},
            "WIDTH": width, "HEIGHT": height, "SURROUNDINGS": overlays.surroundings(width, height),
            "BLACK": BLACK, "FARTHEST": overlays.STEPS[-1],
            "ALIKE": f"{overlays.ALIKE}f", "RIM_ALIKE": f"{overlays.RIM_ALIKE}f", "WORK_BYTES": work.size,
            "FRAME_BYTES": frame_bytes(width, height), "LAYER_BYTES": layer_bytes(width, height),
        }  # fmt: skip
        self._keep, self._set_task, self._put_back, mark, fill = (
            context.kernel("overlays.cu", name, defines) for name in ("keep", "set_task", "put_back", "mark", "fill")
        )
        grids = dict.fromkeys(("sum_across", "judge", "spread"), blocks(across, down))
        grids |= {"sum_lines": blocks(width + height, 1, each=(256, 1)), "find_bars": (1, 1, 1)}
        steps = [(context.kernel("survey.cu", "survey", defines), self._grid)]
        steps += [(context.kernel("zones.cu", name, defines), grid) for name, grid in grids.items()]

        def part() -> None:
            for kernel, grid in *steps, (mark, self._grid):
                stream.launch(kernel, grid, work)
            stream.launch(fill, self._grid, work, image.buffer)

        self._part = stream.capture(part)

    def keep(self, frame: Buffer, colour: Colour) -> None:
        self._stream.launch(self._keep, self._grid, self._image, frame, _weights(colour))
        self._stream.lap("protect")

    def part(self, window: Sequence[Buffer], before: int, after: int, layer: Buffer) -> None:
        """Leaves what is behind the overlays in the image."""
        self._stream.launch(self._set_task, (1, 1, 1), pointers(*window, layer) + ints(before, after), self._work)
        self._part()
        self._stream.lap("protect")

    def put_back(self, left: Buffer, off_left: Buffer, right: Buffer, off_right: Buffer, t: float) -> None:
        self._stream.launch(self._put_back, self._grid, left, off_left, right, off_right, float(t), self._image)
        self._stream.lap("protect")


@cache
def _weights(colour: Colour) -> bytes:
    return struct.pack("3f", *255 * luma_weights(colour))
