"""Exact rewrites that turn any layer into a plain 3x3 convolution with its channels in an order of our choice."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from vstrt.models.architectures.layers import Layer

ZERO = -1
"""In a list of channels: one that is always zero."""


def plain(layer: Layer) -> Layer:
    """With no groups, no residual and no transposition.

    A transposed layer stays at its input's size: output channel 4c + 2y + x is point (x, y) of channel c.
    """
    weight, bias = layer.weight.astype(np.float32), layer.bias
    if layer.transposed:
        dense = np.zeros((layer.outputs, 2, 2, len(weight), 3, 3), np.float32)
        for y, x, row, column in product(range(2), range(2), range(3), range(3)):
            if 0 <= (j := y + 3 - 2 * row) < 4 and 0 <= (i := x + 3 - 2 * column) < 4:
                dense[:, y, x, :, row, column] = weight[:, :, j, i].T
        return Layer(weight=dense.reshape(-1, len(weight), 3, 3), bias=np.repeat(bias, 4), slope=layer.slope)
    outputs, inputs = layer.outputs // layer.groups, weight.shape[1]
    dense = np.zeros((layer.outputs, inputs * layer.groups, 3, 3), np.float32)
    for group in range(layer.groups):
        own = slice(group * outputs, (group + 1) * outputs)
        dense[own, group * inputs : (group + 1) * inputs] = weight[own]
    if layer.residual:
        dense[:, :, 1, 1] += np.eye(layer.outputs, dtype=np.float32)
    return Layer(weight=dense, bias=bias, stride=layer.stride, slope=layer.slope)


def with_gentle_slopes(layers: Sequence[Layer]) -> list[Layer]:
    """Plain layers in which no inner PReLU has a slope above 1, by `prelu(y, a) = -prelu(-a * y, 1 / a)`."""
    layers = list(layers)
    for index in range(len(layers) - 1):
        layer, following = layers[index : index + 2]
        if isinstance(layer.slope, np.ndarray):
            gain = np.where(layer.slope > 1, -layer.slope, 1).astype(np.float32)
            weight = layer.weight * gain[:, None, None, None]
            layers[index] = replace(layer, weight=weight, bias=layer.bias * gain, slope=layer.slope / gain**2)
            layers[index + 1] = replace(following, weight=following.weight * np.sign(gain)[:, None, None])
    return layers


def padded(channels: Sequence[int], multiple: int) -> list[int]:
    return [*channels, *[ZERO] * (-len(channels) % multiple)]


def arrange(layers: Sequence[Layer], inputs: Sequence[int], outputs: Sequence[int]) -> list[Layer]:
    """Plain layers that take and give the listed channels, padded to multiples of 8 and then of 16."""
    arranged = []
    taken = padded(inputs, 8)
    for index, layer in enumerate(with_gentle_slopes([*map(plain, layers)]), 1):
        given = padded(outputs if index == len(layers) else range(layer.outputs), 16)
        weight = np.pad(layer.weight, ((0, 1), (0, 1), (0, 0), (0, 0)))[given][:, taken]
        slope = np.pad(layer.slope, (0, 1))[given] if isinstance(layer.slope, np.ndarray) else layer.slope
        arranged.append(replace(layer, weight=weight, bias=np.pad(layer.bias, (0, 1))[given], slope=slope))
        taken = given
    return arranged
