"""Turns nodes into layers.

A layer asks a node for the channels and pixels that it needs, and the node asks its sources in turn. So shuffles,
selections and concats end as the order of a convolution's weights, and activations, gates and skips as its epilogue.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from vstrt.models.convolution import Convolution, Geometry
from vstrt.models.description import Network
from vstrt.models.lowering import nodes
from vstrt.models.lowering.compose import composed
from vstrt.models.lowering.demand import Demand
from vstrt.models.lowering.frames import FRAME_CHANNELS, single_frame_work
from vstrt.models.lowering.nodes import Floats, Ints, Node, Padding, Unsupported
from vstrt.models.lowering.pixels import PixelLayerBuilder
from vstrt.models.lowering.program import (
    THREE_BY_THREE,
    WIDEST,
    Expression,
    FrameEnd,
    InputLayer,
    Layer,
    Moments,
    Operation,
    Place,
    Program,
    Result,
    Step,
    Sum,
    Tensor,
    Term,
    Values,
    Vector,
    View,
    inputs,
    outputs,
    parts,
)
from vstrt.models.lowering.reading.reader import GraphReader
from vstrt.models.lowering.split import split_channels
from vstrt.models.lowering.storage import READERS, Storage

MOST_WORK = 9 * 20
"""Of one layer's sum: the weights of eight outputs must fit a warp's registers."""
_MOST_CHUNKS = 32
_MOST_READS = 6
"""The rows that a layer's sum and its epilogue read must fit 64 KiB of shared memory."""
_LEAST_SAVING = 3
"""What is made of one frame is kept if making it moves so many times its size. Fetching it moves twice that size."""


def lower(network: Network, size: tuple[int, int]) -> Program:
    """The network's program for an input of this size. `Unsupported` names the ONNX node that is in the way."""
    reader = GraphReader(network.graph(size))
    result, origins = split_channels(reader.read())
    try:
        return _program(result, size, network.description.window)
    except Unsupported as error:
        serial = origins[error.node].serial if error.node in origins else 0
        named = min(reader.labels, key=lambda node: (node.serial < serial, abs(node.serial - serial)))
        raise Unsupported(f"{reader.labels[named]}: {error}") from None


def _program(result: Node, size: tuple[int, int], frames: int) -> Program:
    whole, (left, top) = nodes.uncropped(result)
    first, given = _frame_steps(whole, frames) if frames > 1 else ([], {})
    lowering = _Lowering([whole], given)
    tensor, zoom = lowering.finish(whole)
    rest = composed(lowering.steps, lambda own: not _first_of_last_share(own.terms))
    steps = sorted([*first, *rest], key=lambda step: not isinstance(step, InputLayer))
    return Program(size, tuple(steps), Result(tensor, zoom, result.channels, left, top, result.size))


def _frame_steps(result: Node, frames: int) -> tuple[list[Step], dict[Node, list[tuple[Tensor, int]]]]:
    """The steps on each frame alone, and where they leave their nodes; nothing unless that is worth keeping."""
    if not (work := single_frame_work(result)):
        return [], {}
    steps: list[Step] = []
    given: dict[Node, list[tuple[Tensor, int]]] = {}
    models = [*dict.fromkeys(model for model, _ in work.values())]
    for frame in range(frames):
        lowering = _Lowering(models, {}, frame)
        for model in models:
            lowering.store(model)
        tensors = tuple(dict.fromkeys(tensor for model in models for tensor, _ in lowering.stored[model]))
        moved = [tensor for step in lowering.steps for tensor in (*inputs(step), *outputs(step))]
        if _volume(moved) < _LEAST_SAVING * _volume(tensors):
            return [], {}
        entries = tuple(step for step in lowering.steps if isinstance(step, InputLayer))
        steps += [*lowering.steps, FrameEnd(entries, tensors)]
        given |= {node: lowering.stored[model] for node, (model, own) in work.items() if own == frame}
    return steps, given


def _volume(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.chunks * tensor.size[0] * tensor.size[1] for tensor in tensors)


def _pieces(count: int) -> list[Ints]:
    """Rows for as few tensors as possible, of about one width."""
    width = -(-count // -(-count // WIDEST))
    return np.split(np.arange(count), range(0, count, width + -width % 16)[1:])


class _Lowering:
    """The steps that lead to some nodes, all but for what is left to `store` or `finish`."""

    def __init__(
        self, results: Sequence[Node], given: Mapping[Node, list[tuple[Tensor, int]]], frame: int | None = None
    ) -> None:
        """`given` nodes are in memory already. With a `frame`, that stands for whichever frame the nodes read."""
        self.steps: list[Step] = []
        self.stored = dict(given)
        """For each channel of a node, its tensor and its channel in that."""
        self._storage, self._frame = Storage(results, given), frame
        self._moments: dict[object, Moments] = {}
        self._entries: dict[object, Tensor] = {}
        self._expressions: dict[object, Expression] = {}
        for node in self._storage.stored:
            self.store(node)

    def store(self, node: Node) -> None:
        """A node after a shuffle is filled by several layers, each of which makes one pixel of every square."""
        if node in self.stored:
            return
        if isinstance(node, nodes.Statistic):
            self._store_statistic(node)
            return
        zoom, places = self._zoom(node), []
        for rows in _pieces(node.channels):
            tensor = Tensor(len(rows), node.size)
            for y, x in product(range(zoom), repeat=2):
                self._fill(View(tensor, zoom, x, y), node, Demand.of(node, zoom, x, y).rows(rows))
            places += [(tensor, channel) for channel in range(len(rows))]
        self.stored[node] = places

    def _fill(self, target: View, node: Node, demand: Demand) -> None:
        if self._needs_pixel_layer(node):
            builder = PixelLayerBuilder(self._places, self.stored, self._storage.coordinates)
            self.steps.append(builder.layer(target, node, demand))
        else:
            self._add_layer(target, self._expression(node, demand))

    def _needs_pixel_layer(self, node: Node) -> bool:
        if node in self.stored or isinstance(node, READERS | nodes.Broadcast):
            return False
        is_own = isinstance(node, nodes.Sample | nodes.Table) or node in self._storage.packed
        return is_own or any(map(self._needs_pixel_layer, set(node.sources)))

    def _store_statistic(self, node: nodes.Statistic) -> None:
        self.stored[node], each = [], node.channels // node.groups
        for source in self._tensors(node.source):
            if source.channels % each:
                raise Unsupported(f"its groups do not fit into tensors of {source.channels} channels", node)
            key = source, source.channels // each, node.box, node.epsilon
            if key not in self._moments:
                mean, inverse = (Tensor(source.channels, (1, 1)) for _ in range(2))
                self._moments[key] = Moments(*key, mean, inverse, nodes.step_of(node.source))
                self.steps.append(self._moments[key])
            own = self._moments[key].mean if node.is_mean else self._moments[key].inverse_deviation
            self.stored[node] += [(own, channel) for channel in range(own.channels)]

    def _tensors(self, node: Node) -> list[Tensor]:
        """Those that hold just the node's channels, in order."""
        places = self._places(node, Demand.of(node))
        tensors = [*dict.fromkeys(view.tensor for view, _ in places)]
        if places == [(View(tensor), channel) for tensor in tensors for channel in range(tensor.channels)]:
            return tensors
        self.store(node)
        return self._tensors(node)

    def finish(self, node: Node) -> tuple[Tensor, int]:
        """The result, and the factor of the last shuffle, which is left to whoever reads it."""
        if node.channels > WIDEST:
            raise Unsupported(f"it gives more than {WIDEST} channels", node)
        if node.channels * self._zoom(node) ** 2 > WIDEST:
            for inner in nodes.upstream([node], self.stored):
                if isinstance(inner, nodes.Shuffle | nodes.Nearest) and not Demand.of(inner).input_layer(inner):
                    self.store(inner)
        zoom = self._zoom(node)
        dy, dx, c = np.indices((zoom, zoom, node.channels)).reshape(3, -1)
        tensor = Tensor(len(c), (node.size[0] // zoom, node.size[1] // zoom))
        self._fill(View(tensor), node, Demand(tensor.size, zoom, c, dy, dx))
        return tensor, zoom

    def _zoom(self, node: Node) -> int:
        """How many times coarser than the node the convolution is that it comes from."""
        if node in self.stored or not node.sources or isinstance(node, READERS | nodes.Broadcast):
            return 1
        if Demand.of(node).input_layer(node):
            return 1
        aligned = node.sources[1:] if isinstance(node, nodes.Sample) else node.sources  # A sample lies as its grid.
        zoom = max(map(self._zoom, set(aligned)))
        match node:
            case nodes.Shuffle(factor=n) | nodes.Nearest(factor=n):
                return zoom * n
            case nodes.Unshuffle(factor=n):
                return 1 if zoom % n else zoom // n
        return zoom

    def _places(self, node: Node, demand: Demand) -> list[Place]:
        """Where in memory the values are. What is not there yet is put there."""
        if node in self.stored:
            rows = zip(demand.c, demand.dx.tolist(), demand.dy.tolist(), strict=True)
            return [(View(self.stored[node][c][0], demand.zoom, x, y), self.stored[node][c][1]) for c, x, y in rows]
        if entry := demand.input_layer(node):
            return self._enter(entry)
        if not isinstance(node, nodes.Region) and (moved := demand.through(node)):
            return self._places(node.source, moved)
        if isinstance(node, nodes.Select):
            return demand.from_sources(node, self._places)
        self.store(node)
        return self._places(node, demand)

    def _enter(self, entry: InputLayer) -> list[Place]:
        if self._frame is not None:
            channels = FRAME_CHANNELS * self._frame + entry.places[:, 0] % FRAME_CHANNELS
            entry = replace(entry, places=np.column_stack([channels, entry.places[:, 1:]]))
        table = np.column_stack([entry.places, entry.scale, entry.shift, entry.outside])
        _, distinct, order = np.unique(table, axis=0, return_index=True, return_inverse=True)
        places: list[Place] = []
        for rows in (distinct[piece] for piece in _pieces(len(distinct))):
            key = entry.target.size, entry.zoom, entry.padding, entry.repeat, table[rows].tobytes()
            if key not in self._entries:
                tensor = self._entries[key] = Tensor(len(rows), entry.target.size)
                numbers = entry.places[rows], entry.scale[rows], entry.shift[rows]
                self.steps.append(
                    InputLayer(tensor, entry.zoom, *numbers, entry.padding, entry.outside[rows], entry.repeat)
                )
            places += [(View(self._entries[key]), channel) for channel in range(len(rows))]
        return [places[row] for row in order]

    def _expression(self, node: Node, demand: Demand) -> Expression:
        key = node, node in self.stored, demand.key
        if key not in self._expressions:
            self._expressions[key] = self._worked_out(node, demand) or _read(self._places(node, demand))
        return self._expressions[key]

    def _worked_out(self, node: Node, demand: Demand) -> Expression | None:
        """None if the values have to be read from memory."""
        c = demand.c
        if node in self.stored or demand.input_layer(node):
            return None
        match node:
            case nodes.Constant():
                return Values(node.values[c])
            case nodes.Affine():
                x, scale, shift = self._expression(node.source, demand), Values(node.scale[c]), Values(node.shift[c])
                if not shift.values.any():
                    return Operation("mul", (x, scale))
                return (
                    Operation("add", (x, shift)) if (scale.values == 1).all() else Operation("fma", (x, scale, shift))
                )
            case nodes.Apply():
                operands = tuple(self._expression(source, demand) for source in node.sources)
                sums = [each for each in operands if isinstance(each, Sum)]
                unshared = all(len(self._storage.users[each]) == 1 or each in self.stored for each in node.sources)
                alike = all(term.axes == THREE_BY_THREE for each in sums for term in each.terms)
                if node.function == "add" and len(sums) == 2 and unshared and alike:
                    return Sum(sums[0].terms + sums[1].terms, sums[0].bias + sums[1].bias)
                return Operation(node.function, operands)
            case nodes.Conv() if demand.zoom == 1:
                if node.grouped:
                    self._tensors(node.source)
                return self._sum(node.source, node.convolution, c, node.padding)
            case nodes.Region():
                return self._sum(node.source, _shift(node), c, node.padding or "zero") if demand.zoom == 1 else None
            case nodes.Broadcast():
                x = self._expression(node.source, Demand((1, 1), 1, c, 0 * c, 0 * c))
                if not isinstance(x, View) or x.zoom > 1:
                    x = self._add_layer(View(Tensor(len(c), (1, 1))), x)
                return Vector(x.tensor)
            case nodes.RootMeanSquare() if not np.ptp(demand.dx) and not np.ptp(demand.dy):
                place = demand.zoom, int(demand.dx[0]), int(demand.dy[0])
                return Operation("rms", tuple(View(tensor, *place) for tensor in self._tensors(node.source)))
        moved = demand.through(node)
        return self._expression(node.source, moved) if moved else None

    def _sum(self, source: Node, own: Convolution, c: Ints, padding: Padding) -> Sum:
        return Sum(_terms(self._places(source, Demand.of(source)), own.weight[c], own.axes, padding), own.bias[c])

    def _add_layer(self, target: View, expression: Expression) -> View:
        """All sums but the largest become layers of their own, and so does what is too much for one layer."""
        whole = Layer(target, expression)

        def aside(part: Expression) -> View:
            return self._add_layer(View(Tensor(target.tensor.channels, whole.size)), part)

        sums = sorted((part for part in parts(expression) if isinstance(part, Sum)), key=lambda part: part.work)
        new: dict[Expression, Expression] = {part: aside(part) for part in sums[:-1]}
        for own in sums[-1:]:
            if not own.is_plain:  # Only a chain has all of a pixel's channels at hand.
                if whole.norms:
                    new[own] = aside(own)
            elif cut := _first_of_last_share(own.terms):
                earlier = aside(Sum(own.terms[:cut], np.zeros_like(own.bias)))
                new[own] = Operation("add", (Sum(own.terms[cut:], own.bias), earlier))
        for part in parts(expression):
            if isinstance(part, Operation):
                operands = [new.get(operand, operand) for operand in part.operands]
                while _reads(Operation(part.function, tuple(operands))) > _MOST_READS:
                    busiest = max(operands, key=_reads)
                    operands[operands.index(busiest)] = aside(busiest)
                new[part] = Operation(part.function, tuple(operands))
        self.steps.append(Layer(target, new.get(expression, expression)))
        return target


def _shift(node: nodes.Region) -> Convolution:
    """The convolution that copies a region."""
    across, down = (
        Geometry(1, 1, 1, -start, length + start - given)
        for start, length, given in zip((node.left, node.top), node.size, node.source.size, strict=True)
    )
    ones = np.eye(node.channels, dtype=np.float32)[..., None, None]
    return Convolution(ones, np.zeros(node.channels, np.float32), (across, down))


def _reads(expression: Expression) -> int:
    return sum(isinstance(part, View) for part in parts(expression))


def _first_of_last_share(terms: tuple[Term, ...]) -> int:
    """Where the last of a few even shares starts, each of which one layer can do. 0 if there is only one."""
    loads = [max(term.work / MOST_WORK, (term.view.tensor.chunks | 1) / (_MOST_CHUNKS + 4)) for term in terms]
    share = sum(loads) / max(1, np.ceil(sum(loads) - 1e-9))
    taken = np.cumsum(loads[::-1])
    return len(terms) - max(min(1, len(terms)), int(np.sum(taken <= min(1, 1.15 * share) + 1e-9)))


def _terms(places: list[Place], weight: Floats, axes: tuple[Geometry, Geometry], padding: Padding) -> tuple[Term, ...]:
    """A convolution's weights, dealt out to the tensors that hold its input."""
    weights = {
        view: np.zeros((len(weight), view.tensor.channels, *weight.shape[2:]), np.float32) for view in dict(places)
    }
    for column, (view, channel) in enumerate(places):
        weights[view][:, channel] += weight[:, column]
    terms = [Term(view, own, axes) for view, own in weights.items() if own.any()]
    return tuple(replace(term, view=replace(term.view, padding=padding)) if term.reach else term for term in terms)


def _read(places: list[Place]) -> Expression:
    """Channels in another order than their tensor's are picked by a 1x1 convolution of ones, which is exact."""
    view, count = places[0][0], len(places)
    if places == [(view, channel) for channel in range(view.tensor.channels)]:
        return view
    ones = np.zeros((count, count, 3, 3), np.float32)
    ones[:, :, 1, 1] = np.eye(count)
    return Sum(_terms(places, ones, THREE_BY_THREE, "zero"), np.zeros(count, np.float32))
