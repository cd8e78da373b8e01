"""Reads anybody's ONNX file into one shape: FP32, in order, from `input` to `output`, with all its data inside."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from vstrt.errors import VstrtError, one_line, reading
from vstrt.models.onnx.edit import STANDARD_DOMAINS, all_graphs, in_order, opset
from vstrt.models.onnx.ends import with_plain_ends
from vstrt.models.onnx.ints import unify_ints
from vstrt.models.onnx.opsets import OLDEST_RUNNABLE, mend_attributes, upgraded

_OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_IR_VERSIONS = 7, 10
"""Older files must list weights as inputs, and runtimes refuse newer ones by the number alone."""
_MOST_BYTES = 2**31 - 2**24
_MALFORMED = (
    ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError,
    onnx.checker.ValidationError, onnx.shape_inference.InferenceError,
)  # fmt: skip


def read_onnx(path: Path, content: bytes | None = None) -> tuple[ModelProto, list[Path]]:
    """The model, and the files that its external data came from. Custom operators are left in.

    With `content`, the path is only its name.
    """
    try:
        with reading(path, "check the path"):
            model = ModelProto.FromString(path.read_bytes() if content is None else content)
    except DecodeError:
        model = ModelProto()
    if not model.graph.node or not opset(model):
        raise VstrtError(f"{path.name} is not an ONNX model, or is cut short; download or export it again")
    if not 0 < opset(model) <= onnx.defs.onnx_opset_version():
        raise VstrtError(f"{path.name} has opset {opset(model)}, which vstrt does not take; export it with opset 18")
    model.ir_version = min(max(model.ir_version, _IR_VERSIONS[0]), _IR_VERSIONS[1])
    with blaming(path.name):
        files = _load_external_data(model, path)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        _widen_floats(model.graph)
        if opset(model) >= OLDEST_RUNNABLE:
            mend_attributes(model, path.name)
        model = in_order(with_plain_ends(model, path.name))
        return unify_ints(upgraded(model, path.name) if opset(model) < OLDEST_RUNNABLE else model), files


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """A malformed graph can trip any step that reads it. Say so in one line; the traceback stays as the cause."""
    try:
        yield
    except _MALFORMED as error:
        raise VstrtError(f"{file} is damaged ({one_line(error)[:200]}); export it again") from error


def custom_operators(model: ModelProto) -> list[NodeProto]:
    """Nodes that the model's ONNX opset does not define."""
    version = opset(model)
    return [
        node
        for graph in all_graphs(model.graph)
        for node in graph.node
        if node.domain not in STANDARD_DOMAINS or not onnx.defs.has(str(node.op_type), version)
    ]


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    for part in all_graphs(graph):
        yield from part.initializer
        yield from (a.t for node in part.node for a in node.attribute if a.type == onnx.AttributeProto.TENSOR)


def _load_external_data(model: ModelProto, path: Path) -> list[Path]:
    files, total, folder = set(), 0, path.parent.resolve()
    for tensor in _tensors(model.graph):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        subject = f"{path.name} keeps its tensor '{tensor.name}' in {location!r}"
        try:
            file = (folder / location).resolve()
            if not file.is_relative_to(folder):
                raise VstrtError(f"{subject}, outside the model's folder; save the model with its data beside it")
            if not file.is_file():
                raise VstrtError(f"{subject}, which is missing; put that file in {folder}")
            offset, size = int(entries.get("offset", 0)), file.stat().st_size
            length = int(entries.get("length", size - offset))
            if not 0 <= offset <= offset + length <= size:
                raise VstrtError(f"{subject}, which is cut short; download that file again")
            total += length
            if total > _MOST_BYTES:
                raise VstrtError(f"{path.name} has over 2 GB of weights, which is the limit; use a smaller model")
            with file.open("rb") as data:
                data.seek(offset)
                tensor.raw_data = data.read(length)
        except (OSError, ValueError) as error:
            raise VstrtError(f"{subject}, which cannot be read ({error}); save the model again") from error
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        files.add(file)
    return sorted(files)


def _widen_floats(graph: GraphProto) -> None:
    """Make every float FP32. That is the reference, and conversion to FP16 starts from it and picks its own islands."""
    for tensor in _tensors(graph):
        values = numpy_helper.to_array(tensor)  # This also checks that the data fills the shape.
        if tensor.data_type in _OTHER_FLOATS:
            with np.errstate(over="ignore"):
                tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))
    for part in all_graphs(graph):
        part.ClearField("value_info")
        for item in (*part.input, *part.output):
            if item.type.tensor_type.elem_type in _OTHER_FLOATS:
                item.type.tensor_type.elem_type = TensorProto.FLOAT
        for node in part.node:
            for a in node.attribute:
                if a.name in ("to", "dtype") and a.i in _OTHER_FLOATS:
                    a.i = TensorProto.FLOAT
