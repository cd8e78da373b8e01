"""The mean of both frame orders."""

from dataclasses import replace

from vstrt.backends.cuda.context import GpuImage, Stream, blocks
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.form import Interpolator


def both_ways(stream: Stream, image: GpuImage, rife: Interpolator) -> Interpolator:
    forwards = stream.context.gpu.allocate(image.buffer.size)
    arguments = image.buffer, forwards, *image.size
    average = stream.raw.bind(stream.context.kernel("average.cu", "average", {}), blocks(*image.size), arguments)

    def interpolate(left: Buffer, right: Buffer, t: float) -> None:
        rife.interpolate(left, right, t)
        stream.raw.copy(forwards, image.buffer)
        stream.lap("ensemble")
        rife.interpolate(right, left, 1 - t)
        average()
        stream.lap("ensemble")

    return replace(rife, interpolate=interpolate)
