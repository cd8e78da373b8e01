"""Runs a graph on the CPU over all tiles in step, so that each of its means is of the whole picture.

The graph is cut at its means. Each piece runs on every tile, and what later pieces need of it is put aside.
"""

import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper

from vstrt.cache import cache_folder
from vstrt.errors import VstrtError
from vstrt.frames.format import Image
from vstrt.models.onnx.analysis.reach import NORMS, Side, reach_of, reduced_axes
from vstrt.models.onnx.analysis.trace import Tracer
from vstrt.models.onnx.edit import attribute, needs, upstream
from vstrt.models.onnx.ends import declared_dims
from vstrt.models.onnx.session import CpuSession
from vstrt.stages.tiles import TilePlan

_MOST_BYTES_IN_MEMORY = 1 << 28
"""Of one tensor for all tiles. A larger one is mapped from a file."""

type Tiles = NDArray[Any]
"""A tensor for each tile: rows x columns x the tensor's own axes."""


class _Piece(NamedTuple):
    """The nodes up to a mean, or to the output."""

    session: CpuSession | None
    """None if there are none."""
    inputs: list[str]
    outputs: list[str]
    later: set[str]
    """The tensors that are read after these nodes."""
    mean: NodeProto | None


class SharedMeans:
    """`graph` is static, for one tile of the plan."""

    def __init__(self, graph: onnx.ModelProto, plan: TilePlan, name: str) -> None:
        self._graph, self._plan, self._name = graph, plan, name
        self._trace = trace = Tracer(graph).trace(declared_dims(graph.graph.input[0])[1] or 0, *plan.size)
        self._means = reach_of(trace).means
        self._pieces: list[_Piece] = []
        waiting = trace.nodes
        for mean in (*(node for node in trace.nodes if node.output[0] in self._means), None):
            own = upstream(waiting, [mean.input[0] if mean else "output"])
            done = {node.output[0] for node in (*own, mean) if node}
            waiting = [node for node in waiting if node.output[0] not in done]
            later = {"output", *(name for node in (*waiting, mean) if node for name in needs(node))}
            self._pieces.append(self._piece(own, later, mean))

    def _piece(self, nodes: list[NodeProto], later: set[str], mean: NodeProto | None) -> _Piece:
        tensors, made = self._trace.tensors, [name for node in nodes for name in node.output]
        taken = dict.fromkeys(name for node in nodes for name in needs(node) if name not in made)
        inputs = [name for name in taken if tensors[name].value is None]
        outputs = [name for name in made if name in later]
        given, made_here = (
            [helper.make_tensor_value_info(name, tensors[name].element_type, tensors[name].shape) for name in names]
            for names in (inputs, outputs)
        )
        values = [onnx.numpy_helper.from_array(v, name) for name in taken if (v := tensors[name].value) is not None]
        graph = helper.make_graph(nodes, "piece", given, made_here, values)
        model = helper.make_model(graph, opset_imports=self._graph.opset_import, ir_version=self._graph.ir_version)
        session = CpuSession(model, self._name, keeps_memory=False) if nodes else None
        return _Piece(session, inputs, outputs, later, mean)

    def __call__(self, tile: Callable[[int, int], Image]) -> Tiles:
        """The results of all tiles. `tile` gives the input at a row and a column of the plan."""
        kept = {"input": self._room("input")}
        for place in self._places():
            kept["input"][place] = tile(*place)
        for piece in self._pieces:
            kept |= {name: self._room(name) for name in piece.outputs}
            for place in self._places():
                feeds = {name: np.asarray(kept[name][place]) for name in piece.inputs}
                for name, value in zip(piece.outputs, piece.session.feed(feeds) if piece.session else (), strict=True):
                    kept[name][place] = value
            kept = {name: tiles for name, tiles in kept.items() if name in piece.later}
            if mean := piece.mean:
                work_out = self._normalised if mean.op_type in NORMS else self._pooled
                kept[mean.output[0]] = work_out(mean, kept[mean.input[0]])
        return kept["output"]

    def _places(self) -> Iterator[tuple[int, int]]:
        return product(range(len(self._plan.y.starts)), range(len(self._plan.x.starts)))

    def _room(self, name: str) -> Tiles:
        tensor = self._trace.tensors[name]
        shape = len(self._plan.y.starts), len(self._plan.x.starts), *tensor.dims
        kind = helper.tensor_dtype_to_np_dtype(tensor.element_type)
        if (size := math.prod(shape) * kind.itemsize) <= _MOST_BYTES_IN_MEMORY:
            return np.empty(shape, kind)
        if size > shutil.disk_usage(folder := cache_folder("tiles")).free:
            raise VstrtError(
                f"{self._name} needs {size >> 20} MiB more in {folder} for a frame in tiles; "
                "free some, or set VSTRT_CACHE to a folder on a larger disk"
            )
        with tempfile.TemporaryFile(dir=folder) as file:
            return np.memmap(file, kind, "w+", shape=shape)

    def _shares(self, node: NodeProto, tiles: Tiles) -> Iterator[tuple[list[tuple[int, int]], Iterator[Image]]]:
        """The tiles that have a mean in common, and what belongs to each of them alone."""
        sides, groups = self._means[node.output[0]], defaultdict(list)
        for row, column in self._places():
            groups[row * (1 not in sides), column * (0 not in sides)].append((row, column))
        for places in groups.values():
            yield places, (self._own_part(tiles[place], place, sides) for place in places)

    def _own_part(self, x: Image, place: tuple[int, int], sides: dict[int, Side]) -> Image:
        masks: dict[int, Any] = defaultdict(lambda: True)
        for index, side in sides.items():
            own = (self._plan.x, self._plan.y)[index].owned(place[1 - index], side.cells, side.step)
            cells = np.arange(x.shape[side.axis]) // side.inner % side.cells
            masks[side.axis] &= (own.start <= cells) & (cells < own.stop)
        for axis, mask in masks.items():
            x = x.compress(mask, axis)
        return x

    def _pooled(self, node: NodeProto, tiles: Tiles) -> Tiles:
        """A sum is that of a tile's area, as the graph may go on to divide by that."""
        result, axes, operator = self._room(node.output[0]), tuple(reduced_axes(node, self._trace)), node.op_type
        area = math.prod(tiles.shape[axis] for axis in axes)
        for places, parts in self._shares(node, tiles):
            if "Max" in operator:
                value = np.max([part.max(axes, initial=-np.inf) for part in parts], axis=0)
            elif operator == "ReduceMin":
                value = np.min([part.min(axes, initial=np.inf) for part in parts], axis=0)
            else:
                mean, square = _moments(parts, axes)
                sums = {"ReduceSum": area * mean, "ReduceSumSquare": area * square, "ReduceL2": np.sqrt(area * square)}
                value = sums.get(operator, mean)
            for place in places:
                result[place] = value.reshape(result.shape[2:])
        return result

    def _normalised(self, node: NodeProto, tiles: Tiles) -> Tiles:
        result, (batch, channels, *rest) = self._room(node.output[0]), tiles.shape[2:]
        groups, axes = attribute(node, "num_groups", channels), tuple(reduced_axes(node, self._trace))
        scale, shift = (np.asarray(self._trace.tensors[name].value) for name in node.input[1:])
        for places, parts in self._shares(node, tiles):
            mean, square = (each.reshape(batch, groups, -1).mean(axis=2) for each in _moments(parts, axes))
            inverse = 1 / np.sqrt(np.maximum(square - mean**2, 0) + attribute(node, "epsilon", 1e-5))
            centre, unit, gain, bias = (
                each.repeat(channels // each.shape[-1], -1).reshape(-1, channels, *[1] * len(rest)).astype(np.float32)
                for each in (mean, inverse, scale, shift)
            )
            for place in places:
                result[place] = (tiles[place] - centre) * (unit * gain) + bias
        return result


def _moments(parts: Iterator[Image], axes: tuple[int, ...]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Along these axes of all the parts together, the mean and the mean square."""
    total, squares, count = np.zeros(()), np.zeros(()), 0
    for part in parts:
        total = total + part.sum(axes, np.float64)
        squares = squares + np.square(part).sum(axes, np.float64)
        count += math.prod(part.shape[axis] for axis in axes)
    return total / count, squares / count
