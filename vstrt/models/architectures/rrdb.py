"""RRDB, in the tensor names of Real-ESRGAN, BSRGAN and the first ESRGAN."""

import re
from dataclasses import replace

from vstrt.models.architectures.layers import ConvLayer, LayerReader, Mismatch, Tensors, emit_layers
from vstrt.models.architectures.native import NativeNetwork
from vstrt.models.description import Description
from vstrt.models.onnx.builder import GraphBuilder

SLOPE = 0.2
RESIDUAL_GAIN = 0.2

_DENSE = re.compile(r"(?:body|RRDB_trunk|model\.1\.sub)\.(\d+)\.(?:rdb|RDB)(\d)\.(conv\d)(?:\.0)?")
_BSRGAN = {"trunk_conv": "conv_body", "HRconv": "conv_hr"} | {f"upconv{n}": f"conv_up{n}" for n in (1, 2, 3)}


def is_rrdb(tensors: Tensors) -> bool:
    return any(_DENSE.match(name) for name in tensors)


class RrdbNetwork(NativeNetwork):
    def __init__(self, tensors: Tensors) -> None:
        reader = LayerReader(_in_real_esrgan_names(tensors))
        first = reader.conv("conv_first", None)
        width = first.outputs
        self._blocks = [
            [_dense_layers(reader, f"body.{index}.rdb{n}", width) for n in (1, 2, 3)]
            for index in range(reader.count("body.{}.rdb1.conv1.weight"))
        ]
        self._trunk = reader.conv("conv_body", width, width)
        doublings = reader.count("conv_up{}.weight", 1)
        self._ups = [reader.conv(f"conv_up{n + 1}", width, width, slope=SLOPE) for n in range(doublings)]
        self._tail = [reader.conv("conv_hr", width, width, slope=SLOPE), reader.conv("conv_last", width)]
        reader.finish()

        # x2plus and its kin are 4x networks that begin with a pixel unshuffle.
        inputs, outputs = first.weight.shape[1], self._tail[-1].outputs
        self._unshuffle = {4 * outputs: 2, 16 * outputs: 4}.get(inputs, 1) if doublings >= 2 else 1
        channels = inputs // self._unshuffle**2
        if channels > 4:
            raise Mismatch(f"it takes {inputs} channels and gives {outputs}")
        # SpaceToDepth orders its channels by position first, and PyTorch by colour first.
        weight = first.weight.reshape(width, channels, -1, 3, 3).swapaxes(1, 2).reshape(first.weight.shape)
        self._first = replace(first, weight=weight)
        super().__init__(
            Description(
                architecture="RRDB",
                kind="image",
                in_channels=channels,
                out_channels=outputs,
                scale=2**doublings // self._unshuffle,
                multiple=self._unshuffle,
            )
        )

    def emit(self, g: GraphBuilder, x: str, size: tuple[int, int] | None) -> str:
        if self._unshuffle > 1:
            x = g.op("SpaceToDepth", x, blocksize=self._unshuffle)
        x = shallow = self._first.emit(g, x)
        for index, block in enumerate(self._blocks):
            g.scope = f"body{index}"
            y = x
            for layers in block:
                y = _emit_dense(g, y, layers)
            x = g.op("Add", g.times(y, RESIDUAL_GAIN), x)
        g.scope = "upsample"
        x = g.op("Add", self._trunk.emit(g, x), shallow)
        for layer in self._ups:
            x = layer.emit(g, g.nearest(x, 2))
        return emit_layers(g, x, self._tail)


def _dense_layers(reader: LayerReader, prefix: str, width: int) -> list[ConvLayer]:
    layers = []
    inputs = width
    for n in range(1, 5):
        layers.append(reader.conv(f"{prefix}.conv{n}", inputs, slope=SLOPE))
        inputs += layers[-1].outputs
    return [*layers, reader.conv(f"{prefix}.conv5", inputs, width)]


def _emit_dense(g: GraphBuilder, x: str, layers: list[ConvLayer]) -> str:
    parts = [x]
    for layer in layers:
        parts.append(layer.emit(g, g.concat(parts)))
    return g.op("Add", g.times(parts[-1], RESIDUAL_GAIN), x)


def _in_real_esrgan_names(tensors: Tensors) -> Tensors:
    # The first ESRGAN numbers its layers: 0 is the first, then come the upsamplers and the last two.
    numbered = sorted(int(found[1]) for name in tensors if (found := re.fullmatch(r"model\.(\d{1,3})\.weight", name)))
    roles = ["conv_first", *(f"conv_up{n}" for n in range(1, len(numbered) - 2)), "conv_hr", "conv_last"]
    renames = _BSRGAN | {f"model.{number}": role for number, role in zip(numbered, roles, strict=False)}

    def rename(name: str) -> str:
        layer, dot, kind = name.rpartition(".")
        if dense := _DENSE.fullmatch(layer):
            layer = "body.{}.rdb{}.{}".format(*dense.groups())
        elif re.fullmatch(r"model\.1\.sub\.\d+", layer):
            layer = "conv_body"
        return renames.get(layer, layer) + dot + kind

    return {rename(name): value for name, value in tensors.items()}
