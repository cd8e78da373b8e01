"""`vstrt.stages.halving` on the GPU."""

from vstrt.backends.cuda.context import Stream
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.stages.step import Motion
from vstrt.frames.colour import Colour
from vstrt.stages.halving import Halving
from vstrt.stages.stage import Window


def around(fix: Halving, stream: Stream, inner: Motion) -> Motion:
    sources = [stream.context.gpu.allocate(inner.source_bytes) for _ in range(2)]

    def keep(made: None, side: int) -> Buffer:
        inner.encode(Window([inner.image.buffer], Colour()), sources[side])
        return sources[side]

    return inner._replace(between=lambda left, right, t: fix.reach(left, right, t, inner.between, keep))
