"""Gives a graph one `input` and one `output`, both 1xCxHxW, whatever layout its own have."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from vstrt.errors import VstrtError
from vstrt.models.onnx.edit import ELEMENTWISE, attribute, rename
from vstrt.models.onnx.opsets import upgraded

type Dims = list[int | None]
type PairKind = Literal["timestep", "midpoint"]

OTHER_INPUTS = (
    "export it with all planes along the channels of one input, or as two or three frames and a timestep. A model that "
    "carries state from frame to frame cannot run, as no frame could be made alone after a seek or a fault"
)
"""What to tell the user of a file whose inputs are no pair of frames."""

_MOST_CHANNELS_LAST = 4
_NEAREST = 2.0**-9
"""A timestep of 1 has no picture, and FP16 would round a nearer one to that."""
_PAIR_KEY, _FREE_FRAMES_KEY = "vstrt.pair", "vstrt.free_frames"
_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_SWAP_FRAMES_AND_COLOURS = [0, 2, 1, 3, 4]


def declared_dims(item: ValueInfoProto) -> Dims:
    """Each axis's length, or None where it is free. An undeclared shape is four free axes."""
    kind = item.type.tensor_type
    return (
        [dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim]
        if kind.HasField("shape")
        else [None] * 4
    )


def declare(item: ValueInfoProto, name: str, dims: Sequence[int | str | None] | None) -> None:
    item.CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, dims))


def pair_of(model: ModelProto) -> PairKind | None:
    """For a file that took two pictures apart: whether a timestep went with them, or it gives their midpoint."""
    found = {note.value for note in model.metadata_props if note.key == _PAIR_KEY}
    return "timestep" if "timestep" in found else "midpoint" if found else None


def has_free_frame_axis(model: ModelProto) -> bool:
    return any(note.key == _FREE_FRAMES_KEY for note in model.metadata_props)


class Wrapper:
    """Adds nodes round a graph. They need opset 13, but for Transpose, and come in no order."""

    def __init__(self, graph: GraphProto, prefix: str) -> None:
        self._graph, self._prefix = graph, prefix

    def op(self, operator: str, *inputs: str | float | Sequence[int], to: str = "", **attributes: Any) -> str:
        """An input is a tensor's name, a float, or integers. `to` names the result."""
        name, names = f"{self._prefix}/{operator}_{len(self._graph.node)}", []
        for slot, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{name}/{slot}")
            if not isinstance(given, str):
                values = np.array(given, np.float32 if isinstance(given, float) else np.int64)
                self._graph.initializer.append(numpy_helper.from_array(values, names[-1]))
        self._graph.node.append(helper.make_node(operator, names, [to or name], name, **attributes))
        return to or name


def with_plain_ends(model: ModelProto, file: str) -> ModelProto:
    """Separate frames are joined as an interpolator's planes, and a frame axis joins the channels."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name in weights:
            del model.graph.input[index]
    _check(model.graph, file)
    if len(model.graph.input) > 1 or any(
        len(declared_dims(end)) == 5 for end in (*model.graph.input, *model.graph.output)
    ):
        model = upgraded(model, file)
    graph = model.graph
    source, result = declared_dims(graph.input[0]), declared_dims(graph.output[0])
    namesakes = {"input": "input/inner", "output": "output/inner"}
    if len(graph.input) == 1 and len(source) == len(result) == 4 and not _channels_last(source):
        rename(graph, namesakes | {graph.input[0].name: "input", graph.output[0].name: "output"})
        return model

    rename(graph, namesakes)
    wrap, first = Wrapper(graph, "ends"), next(filter(_is_picture, graph.input), graph.input[0])
    source, inner = declared_dims(first), graph.output[0].name
    is_last, colours_first = _channels_last(source), len(source) == 5 and _colours_first(graph, first.name, source)
    if len(graph.input) > 1:
        model.metadata_props.add(key=_PAIR_KEY, value="timestep" if len(graph.input) > 2 else "midpoint")
        shape = _join_pair(wrap, graph.input, is_last)
    elif len(source) == 5:
        frames = wrap.op("Reshape", wrap.op("Unsqueeze", "input", [2]), [0, -1, 3, 0, 0])
        _turn(wrap, frames, first.name, _SWAP_FRAMES_AND_COLOURS if colours_first else None)
        if not (count := source[2 if colours_first else 1]):
            model.metadata_props.add(key=_FREE_FRAMES_KEY)
        shape = [source[0], count and 3 * count, *source[3:]]
    else:
        _turn(wrap, "input", first.name, _TO_LAST if is_last else None)
        shape = [source[axis] for axis in _TO_FIRST] if is_last else source
    if len(result) == 5:
        if result[1:3].count(3) == 1:
            colours_first = result[1] == 3
        frames = wrap.op("Transpose", inner, perm=_SWAP_FRAMES_AND_COLOURS) if colours_first else inner
        wrap.op("Squeeze", wrap.op("Reshape", frames, [0, -1, 1, 0, 0]), [2], to="output")
    else:
        _turn(wrap, inner, "output", _TO_FIRST if is_last else None)
    del graph.input[1:]
    declare(graph.input[0], "input", shape)
    declare(graph.output[0], "output", None)
    return model


def _check(graph: GraphProto, file: str) -> None:
    inputs, outputs = (", ".join(item.name for item in items) for items in (graph.input, graph.output))
    counts = len(graph.input), sum(map(_is_picture, graph.input)), len(graph.output)
    is_pair = counts in ((2, 2, 1), (3, 2, 1), (4, 3, 1))
    if len(graph.input) != 1 and not is_pair:
        raise VstrtError(f"{file} has {len(graph.input)} inputs ({inputs}); {OTHER_INPUTS}")
    if len(graph.output) != 1:
        raise VstrtError(
            f"{file} has {len(graph.output)} outputs ({outputs}); export it with all planes along one's channels"
        )
    for role, item in [*(("input", item) for item in graph.input), ("output", graph.output[0])]:
        dims = declared_dims(item)
        if is_pair and role == "input":
            fits = _is_picture(item) or _is_plane(dims) or set(dims) <= {1, None}
        else:
            fits = len(dims) == 4 or (len(dims) == 5 and (role == "output" or 3 in dims[1:3]))
        if item.type.tensor_type.elem_type != TensorProto.FLOAT or not fits:
            raise VstrtError(
                f"the {role} of {file} is {helper.printable_type(item.type)}; "
                "export a model from pictures to pictures, as floats from 0 to 1 in the shape 1xCxHxW or 1xTx3xHxW"
            )


def _channels_last(dims: Dims) -> bool:
    """Whether it is 1xHxWxC, as in graphs from TensorFlow."""
    return (
        len(dims) == 4 and 0 < (dims[3] or 0) <= _MOST_CHANNELS_LAST and not 0 < (dims[1] or 0) <= _MOST_CHANNELS_LAST
    )


def _is_picture(item: ValueInfoProto) -> bool:
    dims = declared_dims(item)
    return len(dims) == 4 and dims[3 if _channels_last(dims) else 1] in (3, None)


def _is_plane(dims: Dims) -> bool:
    return len(dims) == 4 and dims[3 if _channels_last(dims) else 1] == 1 and dims[2] != 1


def _turn(wrap: Wrapper, source: str, target: str, order: list[int] | None) -> None:
    if order:
        wrap.op("Transpose", source, to=target, perm=order)
    else:
        wrap.op("Identity", source, to=target)


def _join_pair(wrap: Wrapper, inputs: Sequence[ValueInfoProto], is_last: bool) -> Dims:
    """Feeds the inputs from RGB, RGB, the timestep and any third RGB, and returns the shape of those."""
    pictures, order = [item for item in inputs if _is_picture(item)], _TO_LAST if is_last else None
    frames = [wrap.op("Slice", "input", [start], [start + 3], [1]) for start in (0, 3, 7)[: len(pictures)]]
    timestep = wrap.op("Slice", "input", [6], [7], [1])
    if len(frames) == 3:
        frames, timestep = _in_order_of_time(wrap, frames, timestep)
    for frame, item in zip(frames, pictures, strict=True):
        _turn(wrap, frame, item.name, order)
    for item in inputs:
        if _is_picture(item):
            continue
        if _is_plane(dims := declared_dims(item)):
            _turn(wrap, timestep, item.name, order)
        else:
            wrap.op("Reshape", wrap.op("Slice", timestep, [0, 0], [1, 1], [2, 3]), [1] * len(dims), to=item.name)
    dims = declared_dims(pictures[0])
    return [dims[0], 3 * len(pictures) + 1, *(dims[1:3] if is_last else dims[2:])]


def _in_order_of_time(wrap: Wrapper, frames: list[str], timestep: str) -> tuple[list[str], str]:
    """As DistilDRBA takes them: the nearer of the pair in the middle, and a timestep from 0.5 to 1.5 that is 1 there.

    The third frame is the one before the pair in the first half of the way, and the one after it in the second.
    """
    left, right, third = frames
    early = wrap.op("Less", timestep, 0.5)
    ordered = [wrap.op("Where", early, *each) for each in ((third, left), (left, right), (right, third))]
    timestep = wrap.op("Clip", timestep, _NEAREST, 1 - _NEAREST)
    return ordered, wrap.op("Where", early, wrap.op("Add", timestep, 1.0), timestep)


def _colours_first(graph: GraphProto, name: str, dims: Dims) -> bool:
    """Whether five axes are 1x3xTxHxW. With three frames, only what the graph first does with them can tell."""
    if dims[1:3] != [3, 3]:
        return dims[1] == 3
    axes = [0, 1, 2, 3, 4]
    for node in graph.node:
        if name not in node.input:
            continue
        if node.op_type == "Conv":
            return axes[1] == 1
        if node.op_type == "Reshape":
            return axes[2] == 1
        if node.op_type in ("Gather", "Split"):
            return bool(axes[attribute(node, "axis", 0)] == 2)
        if node.op_type == "Transpose":
            axes = [axes[axis] for axis in attribute(node, "perm", range(4, -1, -1))]
        if node.op_type in ELEMENTWISE | {"Cast", "Identity", "Pad", "Transpose"}:
            name = node.output[0]
    return False
