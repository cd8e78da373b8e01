"""Skip connections, `conv(x) + x`, whose kernel in TensorRT-RTX can race with the one that writes `x`.

`RawStream.forbid_early_starts` prevents that here, at a small cost. An engine with no skip is deterministic in any
program.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from vstrt.models.onnx.edit import attribute, needs, rebuilt
from vstrt.models.onnx.half import stored_tensors


def is_chain(model: ModelProto) -> bool:
    """Whether it is sure to have no skip."""
    return all(node.op_type in ("Conv", "LeakyRelu", "Transpose") for node in model.graph.node)


def fold_skips(model: ModelProto) -> ModelProto:
    """The same function, with skips in the weights. A constant factor before the sum, as in RIFE, goes there too."""
    stored = stored_tensors(model)
    nodes = [node for node in model.graph.node if not node.output or node.output[0] not in stored]
    readers = Counter(name for node in nodes for name in needs(node))
    makers = {name: node for node in nodes for name in node.output if readers[name] == 1}
    for index, node in enumerate(nodes):
        for branch, skip in (node.input, node.input[::-1]) if node.op_type == "Add" else ():
            conv, factor = makers.get(branch), np.ones(1)
            if conv and conv.op_type == "Mul":
                value, constant = sorted(conv.input, key=stored.__contains__)
                if constant not in stored:
                    continue
                conv, factor = makers.get(value), numpy_helper.to_array(stored[constant])
            if conv and conv.op_type == "Conv" and conv.input[0] == skip and _can_fold(conv, factor.shape, stored):
                nodes[index] = _folded(conv, factor.ravel(), node.output[0], stored)
                break
    return rebuilt(model, nodes, stored.values())


def _can_fold(conv: NodeProto, factor_shape: tuple[int, ...], stored: Mapping[str, TensorProto]) -> bool:
    """Whether the centre tap lies on the output's own pixel, and the factor is the same all over a channel."""
    if not all(name in stored for name in conv.input[1:] if name):
        return False
    outputs, inputs, *kernel = stored[conv.input[1]].dims
    centres = [
        (side - 1) * step / 2
        for side, step in zip(kernel, attribute(conv, "dilations", [1] * len(kernel)), strict=True)
    ]
    return (
        len(kernel) == 2
        and all(side % 2 for side in kernel)
        and outputs == inputs * attribute(conv, "group", 1)
        and attribute(conv, "strides", [1, 1]) == [1, 1]
        and attribute(conv, "auto_pad", "NOTSET") == "NOTSET"
        and attribute(conv, "pads", [0] * 4) == centres * 2
        and (1,) * (4 - len(factor_shape)) + factor_shape in ((1, 1, 1, 1), (1, outputs, 1, 1))
    )


def _folded(conv: NodeProto, factor: np.ndarray, output: str, stored: dict[str, TensorProto]) -> NodeProto:
    """Its new weight and bias are added to `stored`."""
    node = NodeProto()
    node.CopyFrom(conv)
    node.output[0] = output
    for slot, name in enumerate(filter(None, conv.input[1:]), 1):
        old = numpy_helper.to_array(stored[name])
        values = (old.T * factor).T
        if slot == 1:
            outputs, inputs, height, width = values.shape
            values[np.arange(outputs), np.arange(outputs) % inputs, height // 2, width // 2] += 1
        node.input[slot] = f"{output}/folded_{slot}"
        stored[node.input[slot]] = numpy_helper.from_array(values.astype(old.dtype), node.input[slot])
    return node
