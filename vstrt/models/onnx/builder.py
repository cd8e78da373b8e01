"""A small helper for writing ONNX graphs. ONNX itself is imported only when a graph is finished."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

if TYPE_CHECKING:
    import onnx

OPSET = 18
IR_VERSION = 8

type DeclaredShape = Sequence[int | str]


@dataclass(frozen=True)
class Operator:
    op_type: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


class GraphBuilder:
    """A graph in the making. Tensors are names: each method adds nodes and returns the name of the result.

    Weights, factors, inputs and outputs are FP32.
    """

    def __init__(self) -> None:
        self.nodes: list[Operator] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self.scope = ""
        """Goes before the names of new tensors, so that a report can say where one lies."""
        self._inputs: dict[str, DeclaredShape] = {}

    def input(self, name: str, shape: DeclaredShape) -> str:
        self._inputs[name] = shape
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype)
        return name

    def ints(self, value: ArrayLike) -> str:
        return self.constant(value, np.int64)

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Any operator with one output."""
        output = f"{self.scope}/{op_type}_{len(self.nodes)}".removeprefix("/")
        self.nodes.append(Operator(op_type, inputs, output, attributes))
        return output

    def times(self, x: str, factor: float) -> str:
        return x if factor == 1 else self.op("Mul", x, self.constant(factor))

    def channels(self, x: str, start: int, stop: int) -> str:
        return self.op("Slice", x, self.ints([start]), self.ints([stop]), self.ints([1]))

    def concat(self, parts: Sequence[str]) -> str:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=1)

    def pixel_shuffle(self, x: str, factor: int) -> str:
        """PyTorch's order of channels."""
        return x if factor == 1 else self.op("DepthToSpace", x, blocksize=factor, mode="CRD")

    def bilinear(self, x: str, factor: float) -> str:
        """PyTorch's `interpolate`, with no antialiasing and `align_corners=False`."""
        return self._resize(x, factor, mode="linear", coordinate_transformation_mode="half_pixel")

    def nearest(self, x: str, factor: int) -> str:
        return self._resize(
            x, factor, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )

    def _resize(self, x: str, factor: float, **attributes: str) -> str:
        if factor == 1:
            return x
        return self.op("Resize", x, "", self.constant([1, 1, factor, factor]), **attributes)

    def model(self, outputs: Mapping[str, tuple[str, DeclaredShape]]) -> "onnx.ModelProto":
        """Finish the graph. `outputs` maps each output's name to its tensor and its shape."""
        from onnx import TensorProto, helper, numpy_helper

        names = {tensor: name for name, (tensor, _) in outputs.items()}
        nodes = [
            helper.make_node(
                node.op_type,
                [names.get(tensor, tensor) for tensor in node.inputs],
                [names.get(node.output, node.output)],
                node.output,
                **node.attributes,
            )
            for node in self.nodes
        ]
        graph = helper.make_graph(
            nodes,
            "vstrt",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in self._inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="vstrt")
