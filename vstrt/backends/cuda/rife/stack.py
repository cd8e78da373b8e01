"""One of RIFE's stacks of convolutions as a lowered program, whose first layer computes its own input."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vstrt.backends.cuda.convnet.gemm import Gemm
from vstrt.backends.cuda.convnet.launches import Launch
from vstrt.backends.cuda.convnet.shapes import candidates, quickest
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.models.architectures.layers import ConvLayer
from vstrt.models.lowering.program import Layer, Operation, Program, Result, Sum, Tensor, Term, Values, View

ZERO = -1
"""In a list of channels: one that is always zero."""
_LEAST_CHAINED_PIXELS = 2**18
"""Below it a chain's blocks get so few rows that gemm.cu is faster."""


def padded(channels: Sequence[int], multiple: int) -> list[int]:
    return [*channels, *[ZERO] * (-len(channels) % multiple)]


def stack_program(
    layers: Sequence[ConvLayer], inputs: Sequence[int], outputs: Sequence[int], size: tuple[int, int]
) -> Program:
    """It takes and gives the listed channels. The last layer's are those of `Convolution.dense`, not yet shuffled."""
    taken, steps = padded(inputs, 8), []
    view = View(Tensor(len(taken), size))
    for layer in layers:
        plain = (layer.with_skip() if layer.residual else layer).dense()
        given = padded(outputs if layer is layers[-1] else range(plain.outputs), 16)
        weight = np.pad(plain.weight, ((0, 1), (0, 1), (0, 0), (0, 0)))[given][:, taken]
        total = Sum((Term(view, weight, plain.axes),), np.pad(plain.bias, (0, 1))[given])
        (width, height), stride = view.tensor.size, plain.axes[0].stride
        view, taken = View(Tensor(len(given), (width // stride, height // stride))), given
        slopes = None if layer.slope is None else Values(np.full(len(given), layer.slope, np.float32))
        steps.append(Layer(view, Operation("leaky", (total, slopes)) if slopes else total))
    return Program(size, tuple(steps), Result(view.tensor, 1, view.tensor.channels, 0, 0, view.tensor.size))


def stack_launches(program: Program, computed: Defines, shared_bytes: int, *, precise: bool) -> list[Launch]:
    """The fewest, with no timing. `computed` is for the first; see `Gemm`."""
    chains = candidates(program, shared_bytes, precise=precise, least_pixels=_LEAST_CHAINED_PIXELS)
    first, *rest = quickest(program, chains, lambda _: 1)
    assert isinstance(first, Gemm)
    return [replace(first, computed=computed), *rest]
