"""The fused form of any network that lowers, on one tile or several."""

from collections.abc import Sequence
from itertools import product

from vstrt.backends.cuda.context import Context, GpuImage, Stream, blocks, ints
from vstrt.backends.cuda.convnet.launches import Launch, Launches
from vstrt.backends.cuda.engine.tiled import tile_weights
from vstrt.backends.cuda.form import ImageForm, Upscaler
from vstrt.backends.cuda.frames.convert import Picture
from vstrt.models.lowering.program import Program
from vstrt.stages.tiles import TilePlan


class Lowered(ImageForm):
    """On one tile, the last shuffle is left to the kernel that reads the result."""

    def __init__(self, context: Context, program: Program, launches: Sequence[Launch], plan: TilePlan) -> None:
        self._result, self._plan = program.result, plan
        self._scale = program.result.size[0] // program.size[0]
        self._launches = Launches(context, launches, {program.result.tensor})
        self._weights = tile_weights(context, plan, self._scale) if plan.count > 1 else None

    def upscaler(self, stream: Stream, image: GpuImage) -> Upscaler:
        context, launches, result, scale = stream.context, self._launches, self._result, self._scale
        memory = context.gpu.allocate(launches.size)
        layers = stream.capture(launches.bind(stream, memory))
        squares = memory.after(launches.offsets[result.tensor])
        size = image.width * scale, image.height * scale

        def run_tile(left: int = 0, top: int = 0) -> None:
            launches.enter(stream, memory, image, ints(left, top, *self._plan.size))
            layers()

        if not self._weights:
            return Upscaler(run_tile, Picture(GpuImage(squares, result.channels, *size), result))
        output, (columns, rows) = context.image(result.channels, *size), self._weights
        picture = Picture(GpuImage(squares, result.channels, *result.size), result)
        blend = context.kernel("flatten.cu", "blend", picture.defines)

        def run() -> None:
            stream.raw.clear(output.buffer)
            for (top, down), (left, across) in product(rows, columns):
                run_tile(left, top)
                place = left * scale, top * scale, across, down
                stream.launch(blend, blocks(*result.size), picture.struct, output.buffer, *size, *place)

        return Upscaler(run, Picture(output))
