"""`vstrt.stages.strength` on the GPU."""

from vstrt.backends.cuda.context import GpuImage, Stream, blocks
from vstrt.backends.cuda.stages.step import Step
from vstrt.frames.resample import resize_taps
from vstrt.stages.strength import Strength


def attach(fix: Strength, stream: Stream, source: GpuImage, step: Step) -> Step:
    context, made = stream.context, step.output
    across, down = map(resize_taps, source.size, made.size)
    defines = {**made.defines, "TAPS_X": across.weights.shape[1], "TAPS_Y": down.weights.shape[1]}
    arguments = made.struct, source.buffer, *source.size, context.taps(across), context.taps(down), fix.share
    weaken = stream.raw.bind(context.kernel("strength.cu", "weaken", defines), blocks(*made.size), arguments)
    return step.then(lambda _: weaken()).then(lambda _: stream.lap(fix.name))
