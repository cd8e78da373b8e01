"""`frames.colour_fix` on the GPU."""

from collections.abc import Callable

from vstrt.backends.cuda.context import GpuImage, Stream, blocks
from vstrt.backends.cuda.frames.convert import Picture
from vstrt.stages.color_fix import CELL, LEAST_VARIANCE, MOST_GAIN, PATCH

_CELL_BYTES = 32


def can_fix(made: Picture, scale: int) -> bool:
    """Whether the picture can be corrected as it lies. If not, flatten it."""
    own = made.squares
    return own is None or not any(length % own.zoom for length in (own.left, own.top, PATCH * scale))


def colour_fixer(stream: Stream, source: GpuImage, made: Picture) -> Callable[[], None]:
    """The function that corrects `made` in place."""
    context, scale = stream.context, made.size[0] // source.width
    across, down, _ = blocks(*source.size, each=(CELL, CELL))
    means, fits = (context.gpu.allocate(_CELL_BYTES * across * down) for _ in range(2))
    zoom = made.squares.zoom if made.squares else 1
    team, patches = min(CELL * scale // zoom, 256), blocks(*made.size, each=(32 * zoom, 8 * PATCH * scale))
    defines = {
        **made.defines, "SCALE": scale, "TEAM": team, "CELL": CELL, "PATCH": PATCH,
        "LEAST_VARIANCE": f"{LEAST_VARIANCE}f", "MOST_GAIN": f"{MOST_GAIN}f",
    }  # fmt: skip
    take_means, fit, correct = (
        context.kernel("color_fix.cu", name, defines) for name in ("take_means", "fit", "correct")
    )

    def run() -> None:
        stream.launch(take_means, blocks(across, down, each=(256 // team, 1)), source.buffer, made.struct, means)
        stream.launch(fit, blocks(across, down), means, fits)
        stream.launch(correct, patches, fits, made.struct)

    return run
