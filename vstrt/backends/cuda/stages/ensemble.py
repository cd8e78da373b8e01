"""The mean of both frame orders."""

from dataclasses import replace

from vstrt.backends.cuda.context import GpuImage, Lane, blocks
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.form import Interpolator


def both_ways(lane: Lane, image: GpuImage, rife: Interpolator) -> Interpolator:
    forwards = lane.context.gpu.allocate(image.buffer.size)
    arguments = image.buffer, forwards, *image.size
    average = lane.stream.bind(lane.context.kernel("average.cu", "average", {}), blocks(*image.size), arguments)

    def interpolate(left: Buffer, right: Buffer, t: float) -> None:
        rife.interpolate(left, right, t)
        lane.stream.copy(forwards, image.buffer)
        lane.lap("ensemble")
        rife.interpolate(right, left, 1 - t)
        average()
        lane.lap("ensemble")

    return replace(rife, interpolate=interpolate)
