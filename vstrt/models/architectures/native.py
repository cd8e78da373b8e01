"""The base of the architectures that vstrt writes itself. Their description is measured on their graph."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vstrt.errors import VstrtError
from vstrt.models.description import Description, Network
from vstrt.models.onnx.builder import GraphBuilder, Operator

if TYPE_CHECKING:
    import onnx


class NativeNetwork(Network):
    def __init__(self, outline: Description) -> None:
        """Complete `outline` with what can be measured. The subclass must be ready to `emit`."""
        g = GraphBuilder()
        output = self.emit(g, "input", (2 * outline.multiple,) * 2)
        maps = {"input": _Map(outline.in_channels)}
        for node in g.nodes:
            maps[node.output] = _result(g, node, [maps[name] for name in node.inputs if name in maps])
        largest = max(maps, key=lambda name: maps[name].volume)
        reach = maps[output].reach
        self.description = replace(
            outline,
            receptive_field=math.ceil(reach) if math.isfinite(reach) else None,
            largest_tensor="output" if largest == output else largest,
            volume_per_pixel=maps[largest].volume,
            live_per_pixel=_peak(g.nodes, maps),
        )

    @abstractmethod
    def emit(self, g: GraphBuilder, x: str, size: tuple[int, int] | None) -> str:
        """Write the network from the tensor `x` on, and return its result."""

    def graph(self, size: tuple[int, int] | None) -> "onnx.ModelProto":
        about = self.description
        if size and (size[0] % about.multiple or size[1] % about.multiple):
            raise VstrtError(
                f"{about.architecture} needs sides that are multiples of {about.multiple}, not {size[0]}x{size[1]}"
            )
        g = GraphBuilder()
        sides = size[::-1] if size else ("height", "width")
        scaled = [side * about.scale if isinstance(side, int) else f"output_{side}" for side in sides]
        output = self.emit(g, g.input("input", [1, about.in_channels, *sides]), size)
        return g.model({"output": (output, [1, about.out_channels, *scaled])})


@dataclass(frozen=True)
class _Map:
    """A tensor whose size follows the input's."""

    channels: int
    step: float = 1
    """Input pixels from one sample to the next."""
    reach: float = 0
    """How many input pixels away its values still depend on the input."""

    @property
    def volume(self) -> float:
        return self.channels / self.step**2


def _result(g: GraphBuilder, node: Operator, inputs: list[_Map]) -> _Map:
    channels, step, reach = inputs[0].channels, inputs[0].step, max(each.reach for each in inputs)
    block = node.attributes.get("blocksize", 1)
    match node.op_type:
        case "Conv":
            reach += step * (node.attributes["kernel_shape"][0] // 2)
            return _Map(len(g.constants[node.inputs[2]]), step * node.attributes["strides"][0], reach)
        case "ConvTranspose":
            return _Map(len(g.constants[node.inputs[2]]), step / 2, reach + step)
        case "DepthToSpace":
            return _Map(channels // block**2, step / block, reach)
        case "SpaceToDepth":
            return _Map(channels * block**2, step * block, reach + step * (block - 1))
        case "Resize":
            factor = float(g.constants[node.inputs[2]][-1])
            return _Map(channels, step / factor, reach + (step if node.attributes["mode"] == "linear" else 0))
        case "Slice":
            return _Map(int(g.constants[node.inputs[2]][0] - g.constants[node.inputs[1]][0]), step, reach)
        case "Concat":
            return _Map(sum(each.channels for each in inputs), step, reach)
        case "GridSample":
            return _Map(channels, step, math.inf)
        case "ReduceMax":
            return _Map(0, step, math.inf)
        case _:
            return _Map(max(each.channels for each in inputs), step, reach)


def _peak(nodes: list[Operator], maps: dict[str, _Map]) -> float:
    """The most elements alive at once, when nodes run in order and a tensor is freed after its last use."""
    last_use = {name: node for node in nodes for name in node.inputs if name in maps}
    live = peak = maps["input"].volume
    for node in nodes:
        live += maps[node.output].volume
        peak = max(peak, live)
        live -= sum(maps[name].volume for name in set(node.inputs) if last_use.get(name) is node)
    return peak
