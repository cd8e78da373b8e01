"""`vstrt.stages.ensemble` on the GPU."""

from vstrt.backends.cuda.context import Stream, blocks
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.stages.step import Motion
from vstrt.stages.ensemble import Ensemble


def around(fix: Ensemble, stream: Stream, inner: Motion) -> Motion:
    image, kernel = inner.image, stream.context.kernel("average.cu", "average", {})
    forwards = stream.context.gpu.allocate(image.buffer.size)

    def between(left: Buffer, right: Buffer, t: float) -> None:
        inner.between(left, right, t)
        stream.raw.copy(forwards, image.buffer)
        inner.between(right, left, 1 - t)
        stream.launch(kernel, blocks(*image.size), image.buffer, forwards, *image.size)
        stream.lap(fix.name)

    return inner._replace(between=between)
