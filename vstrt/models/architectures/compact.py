"""Compact (Real-ESRGAN's SRVGGNetCompact), at any width, depth and scale."""

import math
from dataclasses import replace

from vstrt.models.architectures.layers import ConvLayer, LayerReader, Mismatch, Tensors, emit_layers
from vstrt.models.architectures.native import NativeNetwork
from vstrt.models.description import Description
from vstrt.models.onnx.builder import GraphBuilder


def is_compact(tensors: Tensors) -> bool:
    return "body.0.weight" in tensors and "body.1.weight" in tensors


class CompactNetwork(NativeNetwork):
    """`pixel_shuffle(layers(x)) + nearest(x)`, with a PReLU after every layer but the last."""

    def __init__(self, tensors: Tensors) -> None:
        reader = LayerReader(tensors)
        layers: list[ConvLayer] = []
        count = reader.count("body.{}.weight") // 2
        for index in range(count):
            layer = reader.conv(f"body.{2 * index}", layers[-1].outputs if layers else None)
            layers.append(replace(layer, slope=reader.tensor(f"body.{2 * index + 1}.weight", layer.outputs)))
        self.layers = (*layers, reader.conv(f"body.{2 * count}", layers[-1].outputs))
        reader.finish()

        channels, outputs = self.layers[0].weight.shape[1], self.layers[-1].outputs
        self.scale = math.isqrt(outputs // channels)
        if channels * self.scale**2 != outputs:
            raise Mismatch(f"its {outputs} outputs are not {channels} channels at any scale")
        super().__init__(
            Description(
                architecture="Compact", kind="image", in_channels=channels, out_channels=channels, scale=self.scale
            )
        )

    def emit(self, g: GraphBuilder, x: str, size: tuple[int, int] | None) -> str:
        g.scope = "body"
        detail = g.pixel_shuffle(emit_layers(g, x, self.layers), self.scale)
        return g.op("Add", detail, g.nearest(x, self.scale))
