"""A chain of plain 3x3 convolutions in FP16, channels last: a TensorRT engine, or our own kernels where faster."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, zip_longest
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from vstrt.backends.cuda.context import Context, Stream, blocks
from vstrt.backends.cuda.convnet.launches import Launches
from vstrt.backends.cuda.convnet.shapes import candidates, quickest
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.models.architectures.layers import ConvLayer, emit_layers
from vstrt.models.lowering import program as lowered
from vstrt.models.lowering.program import WIDEST, Operation, Program, Result, Sum, Tensor, Term, Values, View
from vstrt.models.onnx.builder import GraphBuilder

_NARROW = 32
"""The widest inner tensor at which conv.cu beats TensorRT. At 64 it is much slower."""
_MOST_INPUTS = {1: 72, 2: 40}
"""By stride: what fits 48 KiB of shared memory."""
_LEAST_LOWERED_PIXELS = 2**20
"""Of a stack's input. Below it a chain's blocks get so few rows that conv.cu is faster."""


@dataclass(frozen=True)
class StackRun:
    """A stack in one stream. `run` takes the kernels' `Input` struct."""

    run: Callable[[bytes], None]
    output: Buffer


def open_stack(
    context: Context, label: str, layers: Sequence[ConvLayer], size: tuple[int, int], source: str, defines: Defines
) -> Callable[[Stream], StackRun]:
    """`layers` come from `arrange`. `source` is the header that defines their `Input`, and `defines` are for it."""
    narrow = all(layer.outputs <= _NARROW for layer in layers[:-1])
    fits = all(layer.weight.shape[1] <= _MOST_INPUTS[layer.axes[0].stride] for layer in layers)
    first = {**defines, **_input_defines(source, layers[0], size)}
    return (_own_stack if fits and narrow else _engine_stack)(context, label, layers, size, first)


def _input_defines(source: str, layer: ConvLayer, size: tuple[int, int]) -> Defines:
    return {"INPUT": f'"{source}"', "IN_W": size[0], "IN_H": size[1], "CHUNKS": layer.weight.shape[1] // 8}


def stack_graph(layers: Sequence[ConvLayer], size: tuple[int, int]) -> onnx.ModelProto:
    g = GraphBuilder(np.float16)
    x = g.op("Transpose", g.input("input", [1, size[1], size[0], layers[0].weight.shape[1]]), perm=[0, 3, 1, 2])
    y = g.op("Transpose", emit_layers(g, x, layers), perm=[0, 2, 3, 1])
    stride = math.prod(layer.axes[0].stride for layer in layers)
    return g.model({"output": (y, [1, size[1] // stride, size[0] // stride, layers[-1].outputs])})


def _engine_stack(
    context: Context, label: str, layers: Sequence[ConvLayer], size: tuple[int, int], defines: Defines
) -> Callable[[Stream], StackRun]:
    engine, gather = context.engine(stack_graph(layers, size), label), context.kernel("gather.cu", "gather", defines)
    grid = blocks(*size)

    def in_stream(stream: Stream) -> StackRun:
        execution = stream.execution(engine, engine.input_shapes()[0])

        def run(source: bytes) -> None:
            stream.launch(gather, grid, source, execution.input)
            execution.run()

        return StackRun(run, execution.output)

    return in_stream


class _Conv:
    """One layer on conv.cu. `size` is its result's."""

    def __init__(self, context: Context, layer: ConvLayer, size: tuple[int, int], defines: Defines) -> None:
        group = 16 if layer.outputs % 32 else 32
        shape = {"STRIDE": layer.axes[0].stride, "OUT_CHANNELS": layer.outputs, "GROUP": group}
        self._kernel = context.kernel("conv.cu", "conv", {**defines, **shape})
        self._grid = blocks(*size, each=(32 // layer.axes[0].stride, 8))
        bias_slope = np.stack([layer.bias, _slopes(layer)], axis=1).astype(np.float32)
        self._tables = context.gpu.constant(_fragments(layer.weight, group)), context.gpu.constant(bias_slope)
        self.bytes = 2 * size[0] * size[1] * layer.outputs

    def run(self, stream: Stream, source: bytes | Buffer, target: Buffer) -> None:
        stream.launch(self._kernel, self._grid, source, *self._tables, target)


class _Body:
    """Layers of one size as a lowered program, in the fewest launches. Its memory has room for its input."""

    def __init__(self, context: Context, layers: Sequence[ConvLayer], size: tuple[int, int]) -> None:
        source = view = View(Tensor(layers[0].weight.shape[1], size))
        steps = []
        for layer in layers:
            total = Sum((Term(view, layer.weight),), layer.bias)
            view = View(Tensor(layer.outputs, size))
            epilogue = total if layer.slope is None else Operation("leaky", (total, Values(_slopes(layer))))
            steps.append(lowered.Layer(view, epilogue))
        program = Program(size, tuple(steps), Result(view.tensor, 1, view.tensor.channels, 0, 0, size))
        chains = candidates(program, context.gpu.shared_bytes, precise=True)
        self.launches = Launches(context, quickest(program, chains, lambda _: 1), {view.tensor})
        self.source, self.result = (self.launches.offsets[each.tensor] for each in (source, view))


def _slopes(layer: ConvLayer) -> NDArray[np.float32]:
    return np.broadcast_to(np.asarray(1 if layer.slope is None else layer.slope, np.float32), layer.outputs)


def _own_stack(
    context: Context, label: str, layers: Sequence[ConvLayer], size: tuple[int, int], defines: Defines
) -> Callable[[Stream], StackRun]:
    """conv.cu takes the first layer, those with a stride and a wide last one. In a large stack the rest are lowered."""
    stages: list[_Conv | _Body] = []
    is_large = size[0] * size[1] >= _LEAST_LOWERED_PIXELS

    def is_lowered(layer: ConvLayer) -> bool:
        return is_large and layer is not layers[0] and layer.axes[0].stride == 1 and layer.outputs <= WIDEST

    for lowers, group in groupby(layers, is_lowered):
        if lowers:
            stages.append(_Body(context, [*group], size))
        for layer in () if lowers else group:
            if stages:
                defines = _input_defines("input_tensor.cuh", layer, size)
            size = size[0] // layer.axes[0].stride, size[1] // layer.axes[0].stride
            stages.append(_Conv(context, layer, size, defines))

    def in_stream(stream: Stream) -> StackRun:
        memories = {stage: context.gpu.allocate(stage.launches.size) for stage in stages if isinstance(stage, _Body)}
        targets, steps = list[Buffer](), list[Callable[[], None]]()
        for stage, following in zip_longest(stages, stages[1:]):
            if isinstance(stage, _Body):
                targets.append(memories[stage].after(stage.result))
                steps.append(stage.launches.bind(stream, memories[stage]))
                continue
            if isinstance(following, _Body):
                targets.append(memories[following].after(following.source))
            else:
                targets.append(context.gpu.allocate(stage.bytes))
            if len(targets) == 1:
                first = partial(stage.run, stream, target=targets[0])
            else:
                steps.append(partial(stage.run, stream, *targets[-2:]))

        def rest() -> None:
            for step in steps:
                step()

        replay = stream.capture(rest)

        def run(source: bytes) -> None:
            first(source)
            replay()

        return StackRun(run, targets[-1])

    return in_stream


def _fragments(weight: NDArray[Any], group: int) -> NDArray[np.float16]:
    """Weights as [group][step][n][lane][4], which is the order in which `mma` wants its B matrices.

    Column 2j + e of matrix n is the group's channel 2Nj + 2n + e, where N matrices make a group.
    """
    matrix = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
    matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 16)))
    # Rows are [group][j][n][e], and columns [step][half][lane % 4][2].
    parts = matrix.reshape(len(weight) // group, 4, group // 8, 2, -1, 2, 4, 2)
    with np.errstate(over="ignore"):  # The check against the reference finds it.
        return parts.transpose(0, 4, 2, 1, 3, 6, 5, 7).astype(np.float16)
