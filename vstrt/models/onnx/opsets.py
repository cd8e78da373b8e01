"""Brings a graph to an opset that runtimes take, and its nodes to the spelling of that opset."""

import numpy as np
import onnx.version_converter
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from vstrt.errors import VstrtError, one_line
from vstrt.models.onnx.edit import STANDARD_DOMAINS, all_graphs, attribute, in_order, label, opset, tensor_types

OLDEST_RUNNABLE = 7
_TARGET = 13
_STAND_INS = 1, 3, 384
"""For a free batch, channel count and side."""


def upgraded(model: ModelProto, file: str) -> ModelProto:
    """The model at opset 13 or later. `file` is for messages."""
    if opset(model) >= _TARGET:
        return model
    source = in_order(model)
    if opset(model) < OLDEST_RUNNABLE:
        for item in source.graph.input:  # The converter passes these opsets' arithmetic only where it knows the shapes.
            for axis, dim in enumerate(item.type.tensor_type.shape.dim):
                dim.dim_value = max(dim.dim_value, 0) or _STAND_INS[min(axis, 2)]
        source = _with_plain_broadcasts(source)
    for item in source.graph.output:
        item.type.tensor_type.ClearField("shape")  # Exporters get it wrong, and the converter would object.
    try:
        result = onnx.version_converter.convert_version(source, _TARGET)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        reason = one_line(str(error).rpartition("failed:")[2])[:200]
        raise VstrtError(
            f"{file} has opset {opset(model)}, which ONNX cannot upgrade ({reason}); export it with opset 18"
        ) from error
    for field in "input", "output", "value_info":
        result.graph.ClearField(field)
    result.graph.input.extend(model.graph.input)
    result.graph.output.extend(model.graph.output)
    return result


def mend_attributes(model: ModelProto, file: str) -> None:
    """Tools that change the opset's number alone leave attributes of another opset, which runtimes refuse."""
    version = opset(model)
    for graph in all_graphs(model.graph):
        for node in graph.node:
            if node.domain not in STANDARD_DOMAINS or not onnx.defs.has(node.op_type, version):
                continue
            schema = onnx.defs.get_schema(node.op_type, version)
            for stale in [each for each in node.attribute if each.name not in schema.attributes]:
                slots = [index for index, each in enumerate(schema.inputs) if each.name == stale.name]
                if slots:
                    _to_input(graph, node, slots[0], helper.get_attribute_value(stale))
                elif not _is_default(node.op_type, stale):
                    raise VstrtError(
                        f"{file} has opset {version}, in which its {label(node)} has no attribute '{stale.name}'; "
                        "export it again"
                    )
                node.attribute.remove(stale)


def _to_input(graph: GraphProto, node: NodeProto, slot: int, value: object) -> None:
    node.input.extend([""] * (slot + 1 - len(node.input)))
    if not node.input[slot]:
        node.input[slot], values = f"{node.output[0]}/input_{slot}", np.asarray(value)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        graph.initializer.append(numpy_helper.from_array(values, node.input[slot]))


def _is_default(operator: str, stale: onnx.AttributeProto) -> bool:
    """Whether an opset that has this attribute would do the same without it."""
    schemas = (each for each in onnx.defs.get_all_schemas_with_history() if each.name == operator)
    defaults = (each.attributes[stale.name].default_value for each in schemas if stale.name in each.attributes)
    return any(each.type and helper.get_attribute_value(each) == helper.get_attribute_value(stale) for each in defaults)


def _with_plain_broadcasts(model: ModelProto) -> ModelProto:
    """Up to opset 6 an operand lines up with `axis`, and a slope with the channels. The converter misplaces both."""
    ranks = {name: len(kind.shape.dim) for name, kind in tensor_types(model).items()}
    for node in list(model.graph.node):
        if node.op_type == "PRelu" and ranks[node.input[1]] == 1:
            axis = 1
        elif attribute(node, "broadcast") is not None:
            axis = attribute(node, "axis")
            for old in [each for each in node.attribute if each.name in ("axis", "broadcast")]:
                node.attribute.remove(old)
        else:
            continue
        rank, own = ranks[node.input[0]] or 4, ranks[node.input[1]]
        if axis is not None and (axes := list(range(own, rank - axis % rank))):
            aligned = f"{node.output[0]}/aligned"
            model.graph.node.append(helper.make_node("Unsqueeze", [node.input[1]], [aligned], axes=axes))
            node.input[1] = aligned
    return in_order(model)
