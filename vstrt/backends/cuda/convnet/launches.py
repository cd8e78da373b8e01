"""A program's launches, and the places of its tensors in one block of memory."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any

from vstrt.backends.cuda.context import Context, GpuImage, Stream, blocks, ints
from vstrt.backends.cuda.convnet.chain import Chain
from vstrt.backends.cuda.convnet.pixels import PixelKernel
from vstrt.backends.cuda.convnet.siblings import Siblings
from vstrt.backends.cuda.convnet.source import Pointer, chain_source, input_defines, layer_table, zero_pixel
from vstrt.backends.cuda.convnet.winograd import winograd_table
from vstrt.backends.cuda.device.driver import Argument, Buffer, pointers
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.models.lowering.nodes import Box
from vstrt.models.lowering.program import (
    WIDEST,
    FrameEnd,
    InputLayer,
    Moments,
    PixelLayer,
    Program,
    Tensor,
    View,
    inputs,
    outputs,
)
from vstrt.threads import in_parallel

type Launch = InputLayer | PixelLayer | Moments | FrameEnd | Chain | Siblings

TOTALS_ROW_BYTES = 8 * WIDEST
"""What one block of moments.cu writes."""
_ALIGNMENT = 256
_LEAST_ROWS = 4
"""For a block, which must first load its weights."""
_MOMENT_BLOCKS = 512
"""The same on every GPU, so that sums are rounded alike."""


def tensor_bytes(tensor: Tensor) -> int:
    size = 16 * tensor.pitch * tensor.size[0] * tensor.size[1]
    return size + -size % _ALIGNMENT


def lay_out(uses: Sequence[set[Tensor]]) -> tuple[dict[Tensor, int], int]:
    """Each tensor's offset, and the bytes in all, where `uses` has the tensors of each launch in turn."""
    spans: dict[Tensor, tuple[int, int]] = {}
    for index, tensors in enumerate(uses):
        spans |= {tensor: (spans.get(tensor, (index,))[0], index) for tensor in tensors}
    offsets: dict[Tensor, int] = {}
    for tensor, (first, last) in sorted(spans.items(), key=lambda item: (-tensor_bytes(item[0]), item[1])):
        offset = 0
        alive = [other for other in offsets if spans[other][0] <= last and first <= spans[other][1]]
        for other in sorted(alive, key=offsets.__getitem__):
            if offsets[other] < offset + tensor_bytes(tensor):
                offset = max(offset, offsets[other] + tensor_bytes(other))
        offsets[tensor] = offset
    return offsets, max(offset + tensor_bytes(tensor) for tensor, offset in offsets.items())


def peak_bytes(program: Program) -> int:
    """About what its tensors take in one stream."""
    uses = [inputs(step) | outputs(step) for step in program.steps]
    return lay_out([*uses, {program.result.tensor}])[1]


def kernels_of(launch: Launch) -> list[tuple[str, str, Defines]]:
    """File, name and defines."""
    if isinstance(launch, InputLayer):
        return [("enter.cu", "enter", input_defines(launch))]
    if isinstance(launch, Chain):
        return [("chain.cu", "chain", chain_source(launch).defines)]
    if isinstance(launch, Siblings):
        return [(f"{launch.kernel}.cu", launch.kernel, launch.defines)]
    if isinstance(launch, PixelLayer):
        return [("pixels.cu", "pixels", PixelKernel(launch).defines)]
    if isinstance(launch, FrameEnd):
        return []
    defines = {"CHUNKS": launch.source.chunks, "GROUP": launch.source.channels // launch.groups}
    return [("moments.cu", name, defines) for name in ("add_up", "conclude")]


def tensors_of(launch: Launch) -> set[Tensor]:
    """Those that it has in memory."""
    return launch.tensors if isinstance(launch, Chain | Siblings) else inputs(launch) | outputs(launch)


def written_by(launch: Launch) -> set[Tensor]:
    if isinstance(launch, InputLayer | PixelLayer | Moments | FrameEnd):
        return outputs(launch)
    return {layer.target.tensor for layer in launch.layers} & launch.tensors


class Launches:
    """What all streams share: kernels and weights. `kept` outlives the launches."""

    def __init__(self, context: Context, launches: Sequence[Launch], kept: set[Tensor]) -> None:
        self._context = context
        self._kernels = {launch: [context.kernel(*each) for each in kernels_of(launch)] for launch in launches}
        self.offsets, self.size = lay_out([*map(tensors_of, launches), kept])
        layers = {layer: each.shape for each in launches if isinstance(each, Chain) for layer in each.layers}
        levels = {view.tensor.levels for layer in layers for view, _ in layer.reads if view.tensor.levels}
        self._tables: dict[Pointer | PixelLayer, Buffer] = {
            layer: context.gpu.constant(winograd_table(layer) if shape.rows == 2 else layer_table(layer))
            for layer, shape in layers.items()
        }
        self._tables |= {each: context.gpu.constant(zero_pixel(each)) for each in levels}
        owners = {layer: launch for launch in launches if isinstance(launch, Siblings) for layer in launch.layers}
        tables = in_parallel(lambda layer: owners[layer].table(layer), [*owners])  # NumPy is slow to make halves.
        self._tables |= {layer: context.gpu.constant(table) for layer, table in zip(owners, tables, strict=True)}
        pixel_layers = (each for each in launches if isinstance(each, PixelLayer))
        self._tables |= {each: context.gpu.constant(PixelKernel(each).table) for each in pixel_layers}

    def only(self, launches: Iterable[Launch]) -> "Launches":
        """Some of them, with their tensors in the same places."""
        part = copy(self)
        part._kernels = {launch: self._kernels[launch] for launch in launches}
        return part

    @staticmethod
    def compile_ahead(context: Context, launches: Iterable[Launch], label: str) -> None:
        context.compile_ahead([(file, defines) for each in launches for file, _, defines in kernels_of(each)], label)

    def enter(self, stream: Stream, memory: Buffer, image: GpuImage, tile: bytes) -> None:
        for launch, kernels in self._kernels.items():
            if isinstance(launch, InputLayer):
                target, size = memory.after(self.offsets[launch.target]), launch.target.size
                stream.launch(kernels[0], blocks(*size), image.buffer, *image.size, tile, target, *size)

    def bind(self, stream: Stream, memory: Buffer) -> Callable[[], None]:
        """All that follows `enter`. It keeps `memory` alive."""
        steps, totals = [], None

        def address(pointer: Pointer) -> Buffer:
            if not isinstance(pointer, View):
                return self._tables[pointer]
            pixel = pointer.y * pointer.tensor.size[0] + pointer.x
            return memory.after(self.offsets[pointer.tensor] + 16 * pointer.tensor.pitch * pixel)

        for launch, kernels in self._kernels.items():
            if isinstance(launch, Chain):
                steps.append(self._bind_chain(stream, launch, kernels[0], address))
            elif isinstance(launch, Siblings):
                grid, given = launch.grid(self._context.gpu.multiprocessors), launch.arguments(address)
                steps.append(stream.raw.bind(kernels[0], grid, given, *launch.block))
            elif isinstance(launch, PixelLayer):
                planes = PixelKernel(launch).arguments(self._tables[launch], address)
                steps.append(stream.raw.bind(kernels[0], blocks(*launch.size), (planes,)))
            elif isinstance(launch, Moments):
                totals = totals or self._context.gpu.allocate(TOTALS_ROW_BYTES * _MOMENT_BLOCKS)
                pixels = launch.box[2] * launch.box[3]
                count = min(_MOMENT_BLOCKS, -(-pixels // 256))
                steps.append(self.sums(stream, memory, launch, totals, count, launch.box))
                steps.append(self.conclusion(stream, memory, launch, totals, count, pixels))

        def run(_alive: object = (memory, self._tables, totals)) -> None:
            for step in steps:
                step()

        return run

    def sums(
        self, stream: Stream, memory: Buffer, mean: Moments, totals: Buffer, count: int, box: Box
    ) -> Callable[[], None]:
        """The launch of `count` blocks that add up a box of a mean's source, each into a row of `totals`."""
        source = memory.after(self.offsets[mean.source]), mean.source.size[0], ints(*box)
        return stream.raw.bind(self._kernels[mean][0], (count, 1, 1), (*source, totals))

    def conclusion(
        self, stream: Stream, memory: Buffer, mean: Moments, totals: Buffer, count: int, pixels: int
    ) -> Callable[[], None]:
        """The launch that makes a mean's results of so many rows of `totals`."""
        results = (memory.after(self.offsets[each]) for each in (mean.mean, mean.inverse_deviation))
        arguments: tuple[Argument, ...] = totals, count, pixels, float(mean.epsilon), *results
        return stream.raw.bind(self._kernels[mean][1], (mean.groups, 1, 1), arguments)

    def _bind_chain(
        self, stream: Stream, chain: Chain, kernel: Any, address: Callable[[Pointer], Buffer]
    ) -> Callable[[], None]:
        gpu, (width, height) = self._context.gpu, chain.layers[0].size
        rows = -(-width // chain.stride) * height
        grid = min(gpu.multiprocessors * chain.shape.blocks, -(-rows // _LEAST_ROWS)), 1, 1
        tensors = ints(width, height) + pointers(*map(address, chain_source(chain).pointers))
        return stream.raw.bind(kernel, grid, (tensors,), chain.shape.warps, chain.shared_bytes)
