"""Turns RIFE's layers into plain 3x3 convolutions, with their channels in the order that its kernels want."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vstrt.models.architectures.layers import ConvLayer

ZERO = -1
"""In a list of channels: one that is always zero."""


def padded(channels: Sequence[int], multiple: int) -> list[int]:
    return [*channels, *[ZERO] * (-len(channels) % multiple)]


def arrange(layers: Sequence[ConvLayer], inputs: Sequence[int], outputs: Sequence[int]) -> list[ConvLayer]:
    """Plain layers that take and give the listed channels, padded to multiples of 8 and then of 16."""
    arranged = []
    taken = padded(inputs, 8)
    for index, layer in enumerate(layers, 1):
        layer = (layer.with_skip() if layer.residual else layer).dense()
        given = padded(outputs if index == len(layers) else range(layer.outputs), 16)
        weight = np.pad(layer.weight, ((0, 1), (0, 1), (0, 0), (0, 0)))[given][:, taken]
        arranged.append(replace(layer, weight=weight, bias=np.pad(layer.bias, (0, 1))[given], residual=False))
        taken = given
    return arranged
