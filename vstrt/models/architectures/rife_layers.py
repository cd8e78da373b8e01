"""What a RIFE 4.x checkpoint holds: its structure, and the convolution stacks without the warps between them."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from vstrt.models.architectures.layers import ConvLayer, LayerReader, Mismatch, Tensors, emit_layers
from vstrt.models.onnx.builder import GraphBuilder

SLOPE = 0.2


@dataclass(frozen=True, kw_only=True)
class RifeSpec:
    """One of the 17 published architectures, or any other built from the same parts.

    Block i sees the frames at 1 / `scales[i]` of their size. Its input channels are, in order:

        first block:  RGB A, RGB B, features A, features B, timestep
        later blocks: the same with A and B warped, then mask, `carried` channels, flow / scales[i]

    Its output channels are flow to A (x, y), flow to B (x, y), mask, and `carried` more. Any beyond
    those are unused. The flow is in pixels of that output, and is added to the flow so far.
    """

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    """Convolutions in each block's body."""
    scales: tuple[int, ...]
    body: Literal["prelu", "plain", "residual"]
    """4.0 has PReLU and one skip around the body, 4.2 has no skip, and from 4.5 each layer has its own."""
    groups: int
    encoder: Literal["none", "linear", "deep"]
    features: int
    """Channels that the encoder gives for each frame."""
    carried: int
    """Channels that one block hands to the next."""

    @property
    def shuffled(self) -> bool:
        """Whether a block ends in a pixel shuffle. If not, its output has half the size of its input."""
        return self.body == "residual"

    @property
    def mask_accumulates(self) -> bool:
        """Whether a block's mask is added to the one before (up to 4.6), or replaces it."""
        return not self.features and not self.carried

    @property
    def retries(self) -> bool:
        """Whether the network starts again at half the scale when it finds large motion, as 4.0 does."""
        return self.body == "prelu" and len(self.scales) > 1

    def multiple(self, flow_scale: float) -> int:
        """Each side must be a multiple of this, as a block halves its input twice."""
        return max(1, round((8 if self.retries else 4) * self.scales[0] / flow_scale))


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What is done round the network, which differs from export to export. The defaults are for checkpoints."""

    clamps_pictures: bool = False
    """To [0, 1], as with the next two."""
    clamps_features: bool = True
    """The pictures that the encoder reads."""
    clamps_result: bool = False
    padding: str = "constant"
    """The mode of ONNX's Pad, where the graph pads its pictures by itself."""
    zero_pads_timestep: bool = False


@dataclass(frozen=True, kw_only=True)
class Block:
    stem: tuple[ConvLayer, ...]
    """Two convolutions of stride 2."""
    body: tuple[ConvLayer, ...]
    """The checkpoint's `beta` is already multiplied into weight and bias."""
    skip: bool
    """Whether the body's input is added to its output."""
    head: ConvLayer
    """A transposed convolution."""

    def emit(self, g: GraphBuilder, x: str) -> str:
        """From the block's input to the head's output, before any pixel shuffle."""
        x = emit_layers(g, x, self.stem)
        y = emit_layers(g, x, self.body)
        return self.head.emit(g, g.op("Add", y, x) if self.skip else y)


def is_rife(tensors: Tensors) -> bool:
    return "block0.conv0.0.0.weight" in tensors


def read_rife(tensors: Tensors) -> tuple[RifeSpec, tuple[ConvLayer, ...], tuple[Block, ...]]:
    """The structure, the encoder's layers and the blocks. Tensors used only in training are passed over."""
    reader = LayerReader({name: value for name, value in tensors.items() if re.match(r"(block\d+|encode)\.", name)})
    encoder = _encoder(reader)
    features = encoder[-1].outputs if encoder else 0
    residual, prelu = "block0.convblock.0.beta" in reader, "block0.conv0.0.1.weight" in reader
    count = reader.count("block{}.conv0.0.0.weight")
    blocks = tuple(_block(reader, f"block{index}", residual, prelu) for index in range(count))
    reader.finish()

    first = 7 + 2 * features
    carried = max(0, blocks[-1].stem[0].weight.shape[1] - first - 5)
    for index, block in enumerate(blocks):
        inputs = first + 5 + carried if index else first
        reader.tensor(f"block{index}.conv0.0.0.weight", None, inputs, 3, 3)
        outputs, rest = divmod(block.head.outputs, 4 if residual else 1)
        if rest or outputs < 5 + (carried if index < count - 1 else 0):
            raise Mismatch(f"block{index} has {block.head.outputs} outputs, which do not fit the next block")

    widths = tuple(block.stem[-1].outputs for block in blocks)
    # Only its last width tells 4.25.lite, which looks at coarser pictures, from 4.25.
    scales = (32, 16, 8, 4, 1) if widths == (192, 128, 96, 64, 24) else tuple(2**n for n in reversed(range(count)))
    spec = RifeSpec(
        widths=widths,
        depths=tuple(len(block.body) for block in blocks),
        scales=scales,
        body="residual" if residual else "prelu" if prelu else "plain",
        groups=max((layer.groups for block in blocks for layer in block.body), default=1),
        encoder="none" if not encoder else "linear" if len(encoder) == 2 else "deep",
        features=features,
        carried=carried,
    )
    return spec, encoder, blocks


def _encoder(reader: LayerReader) -> tuple[ConvLayer, ...]:
    names = [f"encode.cnn{n}" for n in range(reader.count("encode.cnn{}.weight"))]
    names = names or [f"encode.{n}" for n in range(7) if f"encode.{n}.weight" in reader]
    if not names:
        return ()
    slope = None if "encode.1" in names else SLOPE
    layers = [reader.conv(names[0], 3, stride=2, slope=slope)]
    for name in names[1:-1]:
        layers.append(reader.conv(name, layers[-1].outputs, slope=slope))
    return (*layers, reader.deconv(names[-1], layers[-1].outputs))


def _block(reader: LayerReader, prefix: str, residual: bool, prelu: bool) -> Block:
    def plain(name: str, inputs: int | None, outputs: int | None, stride: int) -> ConvLayer:
        layer = reader.conv(f"{name}.0", inputs, outputs, stride=stride)
        return replace(layer, slope=reader.tensor(f"{name}.1.weight", layer.outputs) if prelu else SLOPE)

    first = plain(f"{prefix}.conv0.0", None, None, 2)
    second = plain(f"{prefix}.conv0.1", first.outputs, None, 2)
    width = second.outputs
    depth = reader.count(prefix + (".convblock.{}.beta" if residual else ".convblock.{}.0.weight"))
    names = [f"{prefix}.convblock.{n}" for n in range(depth)]
    return Block(
        stem=(first, second),
        body=tuple(_residual(reader, name, width) if residual else plain(name, width, width, 1) for name in names),
        skip=prelu,
        head=reader.deconv(f"{prefix}.lastconv.0" if residual else f"{prefix}.lastconv", width),
    )


def _residual(reader: LayerReader, name: str, width: int) -> ConvLayer:
    layer = reader.conv(f"{name}.conv", None, width, residual=True, slope=SLOPE)
    groups, rest = divmod(width, layer.weight.shape[1])
    if rest:
        raise Mismatch(f"{name}.conv takes {layer.weight.shape[1]} channels, but the block has {width}")
    beta = reader.tensor(f"{name}.beta", 1, width, 1, 1)
    return replace(layer.scaled(beta), groups=groups)
