"""One of RIFE's stacks of convolutions: a first layer that computes its own input, and a lowered program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vstrt.backends.cuda.context import Context, Stream
from vstrt.backends.cuda.convnet.launches import Launch, Launches, kernels_of, tensor_bytes
from vstrt.backends.cuda.convnet.shapes import candidates, quickest
from vstrt.backends.cuda.device.driver import Buffer
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.backends.cuda.rife.stem import WARPS, Stem
from vstrt.models.architectures.layers import ConvLayer
from vstrt.models.convolution import Geometry
from vstrt.models.lowering.program import Layer, Operation, Program, Result, Sum, Tensor, Term, Values, View

ZERO = -1
"""In a list of channels: one that is always zero."""
_LEAST_CHAINED_PIXELS = 2**18
"""Below it a chain's blocks get so few rows that gemm.cu is faster."""


def padded(channels: Sequence[int], multiple: int) -> list[int]:
    return [*channels, *[ZERO] * (-len(channels) % multiple)]


def staggered(head: ConvLayer) -> ConvLayer:
    """A transposed 4x4 of stride 2 as a plain 2x2, with under half the multiplications of its `dense` form.

    Output (c * 2 + y) * 2 + x of pixel (i, j) is point (2i - 1 + x, 2j - 1 + y) of channel c, so each side gains one.
    """
    inputs, outputs, _, _ = head.weight.shape
    weight = head.weight.reshape(inputs, outputs, 2, 2, 2, 2)[:, :, ::-1, :, ::-1].transpose(1, 3, 5, 0, 2, 4)
    return ConvLayer(weight.reshape(-1, inputs, 2, 2), np.repeat(head.bias, 4), (Geometry(2),) * 2)


@dataclass(frozen=True)
class StackPlan:
    """A stack's launches for one size. It needs no GPU."""

    stem: Stem
    launches: list[Launch]
    result: Tensor

    @property
    def kernels(self) -> list[tuple[str, Defines]]:
        others = ((file, defines) for launch in self.launches for file, _, defines in kernels_of(launch))
        return [("stem.cu", self.stem.defines), *others]


def plan_stack(
    layers: Sequence[ConvLayer],
    channels: tuple[Sequence[int], Sequence[int]],
    size: tuple[int, int],
    computed: Defines,
    shared_bytes: int,
    *,
    precise: bool,
) -> StackPlan:
    """The fewest launches, with no timing. `computed` is as in `Stem`.

    It takes and gives the listed `channels`. The last layer's are those of `Convolution.dense`, not yet shuffled.
    """
    taken, stem, steps = padded(channels[0], 8), None, list[Layer]()
    view = View(Tensor(len(taken), size))
    for layer in layers:
        plain = (layer.with_skip() if layer.residual else layer).dense()
        given = padded(channels[1] if layer is layers[-1] else range(plain.outputs), 16)
        weight = np.pad(plain.weight, ((0, 1), (0, 1), (0, 0), (0, 0)))[given][:, taken]
        total = Sum((Term(view, weight, plain.axes),), np.pad(plain.bias, (0, 1))[given])
        axis = plain.axes[0]
        width, height = (
            (length + axis.before + axis.after - axis.span) // axis.stride + 1 for length in view.tensor.size
        )
        view, taken = View(Tensor(len(given), (width, height))), given
        slope = 1.0 if layer.slope is None else float(layer.slope)
        if stem is None:
            stem = Stem(weight, total.bias, slope, view.tensor, precise, computed)
        else:
            slopes = Values(np.full(len(given), slope, np.float32))
            steps.append(Layer(view, total if slope == 1 else Operation("leaky", (total, slopes))))
    assert stem
    program = Program(size, tuple(steps), Result(view.tensor, 1, view.tensor.channels, 0, 0, view.tensor.size))
    chains = candidates(program, shared_bytes, precise=precise, least_pixels=_LEAST_CHAINED_PIXELS)
    return StackPlan(stem, quickest(program, chains, lambda _: 1), view.tensor)


class Stack:
    """What all streams share: kernels and weights. It works in `size` bytes, and `kept` of those hold its result."""

    def __init__(self, context: Context, plan: StackPlan) -> None:
        self._plan, self._launches = plan, Launches(context, plan.launches, {plan.result})
        self._kernel = context.kernel("stem.cu", "stem", plan.stem.defines)
        self._table = context.gpu.constant(plan.stem.table)
        self.size, self.kept = self._launches.size, self._launches.offsets[plan.result] + tensor_bytes(plan.result)

    def result(self, memory: Buffer) -> Buffer:
        return memory.after(self._launches.offsets[self._plan.result])

    def bind(self, stream: Stream, memory: Buffer, computed: bytes) -> Callable[[], None]:
        """It keeps `memory` alive. `computed` is the first layer's `Input`."""
        stem, rest = self._plan.stem, self._launches.bind(stream, memory)
        arguments = stem.arguments(self._table, memory.after(self._launches.offsets[stem.target])), computed
        first = stream.raw.bind(self._kernel, stem.grid, arguments, WARPS, stem.shared_bytes)

        def run(_alive: object = self._table) -> None:
            first()
            rest()

        return run
