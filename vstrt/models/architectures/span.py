"""SPAN, at any width, depth and scale, with each re-parameterised convolution merged into one."""

import math

import numpy as np

from vstrt.models.architectures.layers import ConvLayer, LayerReader, Mismatch, Tensors
from vstrt.models.architectures.native import NativeNetwork
from vstrt.models.description import Description
from vstrt.models.onnx.builder import GraphBuilder

_MEAN, _RANGE = (0.4488, 0.4371, 0.4040), 255.0
"""Checkpoints do not hold these. They are the published defaults."""


def is_span(tensors: Tensors) -> bool:
    return "conv_cat.weight" in tensors and any(name.startswith("block_1.c3_r.") for name in tensors)


class SpanNetwork(NativeNetwork):
    """A tensor named `no_norm` says that the input is taken as it is."""

    def __init__(self, tensors: Tensors) -> None:
        self._normalises = "no_norm" not in tensors
        reader = LayerReader({name: value for name, value in tensors.items() if name != "no_norm"})
        self._first = _merged(reader, "conv_1", None, None)
        width, channels = self._first.weight.shape[:2]
        count = max(reader.count(f"block_{{}}.c1_r.{part}.weight", 1) for part in ("sk", "eval_conv"))
        self._blocks = [
            [_merged(reader, f"block_{index + 1}.c{n}_r", width, width) for n in (1, 2, 3)]
            for index in range(max(count, 1))
        ]
        self._last = _merged(reader, "conv_2", width, width)
        self._join = reader.tensor("conv_cat.weight", width, 4 * width, 1, 1), reader.tensor("conv_cat.bias", width)
        self._upsampler = reader.conv("upsampler.0", width)
        reader.finish()

        self._scale = math.isqrt(self._upsampler.outputs // channels)
        if channels * self._scale**2 != self._upsampler.outputs:
            raise Mismatch(f"its {self._upsampler.outputs} outputs are not {channels} channels at any scale")
        if self._normalises and channels != len(_MEAN):
            raise Mismatch(f"it takes off the mean of RGB, and has {channels} channels")
        super().__init__(
            Description(
                architecture="SPAN", kind="image", in_channels=channels, out_channels=channels, scale=self._scale
            )
        )

    def emit(self, g: GraphBuilder, x: str, size: tuple[int, int] | None) -> str:
        if self._normalises:
            x = g.times(g.op("Sub", x, g.constant(np.reshape(_MEAN, (1, -1, 1, 1)))), _RANGE)
        results = [self._first.emit(g, x)]
        for index, (first, second, third) in enumerate(self._blocks, 1):
            g.scope = f"block_{index}"
            early = _silu(g, first.emit(g, results[-1]))
            y = third.emit(g, _silu(g, second.emit(g, early)))
            gate = g.op("Sub", g.op("Sigmoid", y), g.constant(0.5))
            results.append(g.op("Mul", g.op("Add", y, results[-1]), gate))
        g.scope = "upsampler"
        # The published SiLU works in place, so the last block hands on its first result after it, not before.
        joined = g.concat([results[0], self._last.emit(g, results[-1]), results[1], early])
        x = g.op("Conv", joined, *map(g.constant, self._join), kernel_shape=[1, 1], strides=[1, 1])
        return g.pixel_shuffle(self._upsampler.emit(g, x), self._scale)


def _silu(g: GraphBuilder, x: str) -> str:
    return g.op("Mul", x, g.op("Sigmoid", x))


def _merged(reader: LayerReader, name: str, inputs: int | None, outputs: int | None) -> ConvLayer:
    """1x1, 3x3 and 1x1 in a row, beside a 1x1. `eval_conv` is their merge, but may be stale, so it is a last resort."""
    if f"{name}.sk.weight" not in reader:
        return reader.conv(f"{name}.eval_conv", inputs, outputs)
    skip = reader.tensor(f"{name}.sk.weight", outputs, inputs, 1, 1)[:, :, 0, 0]
    outputs, inputs = skip.shape
    if f"{name}.eval_conv.weight" in reader:
        reader.conv(f"{name}.eval_conv", inputs, outputs)
    before = reader.tensor(f"{name}.conv.0.weight", None, inputs, 1, 1)[:, :, 0, 0].astype(np.float64)
    middle = reader.conv(f"{name}.conv.1", len(before))
    after = reader.tensor(f"{name}.conv.2.weight", outputs, middle.outputs, 1, 1)[:, :, 0, 0].astype(np.float64)
    weight = np.einsum("om,mnyx,ni->oiyx", after, middle.weight, before, optimize=True)
    weight[:, :, 1, 1] += skip
    bias = after @ (middle.weight.sum(axis=(2, 3)) @ reader.tensor(f"{name}.conv.0.bias", len(before)) + middle.bias)
    bias += reader.tensor(f"{name}.conv.2.bias", outputs) + reader.tensor(f"{name}.sk.bias", outputs)
    return ConvLayer(weight=weight.astype(np.float32), bias=bias.astype(np.float32))
