"""Turns nodes into layers.

A layer asks a node for the channels and pixels that it needs, and the node asks its sources in turn. So shuffles,
selections and concats end as the order of a convolution's weights, and activations, gates and skips as its epilogue.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from vstrt.models.convolution import Convolution, Geometry
from vstrt.models.description import Network
from vstrt.models.lowering import nodes
from vstrt.models.lowering.demand import Demand
from vstrt.models.lowering.nodes import Floats, Ints, Node, Padding, Unsupported
from vstrt.models.lowering.program import (
    THREE_BY_THREE,
    WIDEST,
    Expression,
    InputLayer,
    Layer,
    Moments,
    Operation,
    Program,
    Result,
    Step,
    Sum,
    Tensor,
    Term,
    Values,
    Vector,
    View,
    parts,
)
from vstrt.models.lowering.reader import GraphReader

MOST_WORK = 9 * 20
"""Of one layer's sum: the weights of eight outputs must fit a warp's registers."""
_MOST_CHUNKS = 32
_MOST_READS = 6
"""The rows that a layer's sum and its epilogue read must fit 64 KiB of shared memory."""
_MOST_NORMALISED = 4 * WIDEST
_READERS = nodes.Conv | nodes.Region | nodes.Statistic | nodes.RootMeanSquare
"""They read their source from memory."""

type _Place = tuple[View, int]
"""A view and one of its channels."""


def lower(network: Network, size: tuple[int, int]) -> Program:
    """The network's program for an input of this size. `Unsupported` names the ONNX node that is in the way."""
    reader = GraphReader(network.graph(size))
    result = reader.read()
    try:
        return lower_nodes(result, size)
    except Unsupported as error:
        serial = error.node.serial if error.node else 0
        named = min((node for node in reader.labels if node.serial >= serial), key=lambda node: node.serial)
        raise Unsupported(f"{reader.labels[named]}: {error}") from None


def lower_nodes(result: Node, size: tuple[int, int]) -> Program:
    whole, (left, top) = nodes.uncropped(result)
    lowering = _Lowering(whole)
    for node in _to_store(whole):
        lowering.store(node)
    tensor, zoom = lowering.finish(whole)
    picture = Result(tensor, zoom, result.channels, left, top, result.size)
    return Program(size, tuple(sorted(lowering.steps, key=lambda step: not isinstance(step, InputLayer))), picture)


def _users(result: Node) -> dict[Node, list[Node]]:
    users = defaultdict(list)
    for node in nodes.upstream(result):
        for source in node.sources:
            users[source].append(node)
    return users


def _to_store(result: Node) -> list[Node]:
    """The nodes that become tensors, in order: those that convolutions read, and those that several layers share."""
    users, stored = _users(result), []
    wanted: set[Node] = set()
    owners: dict[Node, set[Node]] = {}
    for node in reversed(nodes.upstream(result)):
        owners[node] = set().union(*(owners[user] for user in users[node])) or {node}
        if isinstance(node, _READERS | nodes.Nearest):
            wanted.add(node.source)
        is_shared = len(owners[node]) > 1 and not isinstance(node, nodes.Broadcast)
        is_grouped = isinstance(node, nodes.Conv) and node.grouped and node.channels == node.source.channels
        if isinstance(node, nodes.Select | nodes.Unshuffle):
            wanted.update(node.sources if node in wanted or len(node.sources) > 1 else ())
        elif (node in wanted or is_shared or is_grouped) and node.sources and not Demand.of(node).input_layer(node):
            stored.append(node)
            owners[node] = {node}
    return stored[::-1]


def _pieces(count: int) -> list[Ints]:
    """Rows for as few tensors as possible, of about one width."""
    width = -(-count // -(-count // WIDEST))
    return np.split(np.arange(count), range(0, count, width + -width % 16)[1:])


class _Lowering:
    def __init__(self, result: Node) -> None:
        self.steps: list[Step] = []
        self._users = _users(result)
        self._stored: dict[Node, list[tuple[Tensor, int]]] = {}
        self._moments: dict[object, Moments] = {}
        self._entries: dict[object, Tensor] = {}
        self._expressions: dict[object, Expression] = {}

    def store(self, node: Node) -> None:
        """A node after a shuffle is filled by several layers, each of which makes one pixel of every square."""
        if node in self._stored:
            return
        if isinstance(node, nodes.Statistic):
            self._store_statistic(node)
            return
        zoom, places = self._zoom(node), []
        for rows in _pieces(node.channels):
            tensor = Tensor(len(rows), node.size)
            for y, x in product(range(zoom), repeat=2):
                expression = self._expression(node, Demand.of(node, zoom, x, y).rows(rows))
                self._add_layer(View(tensor, zoom, x, y), expression)
            places += [(tensor, channel) for channel in range(len(rows))]
        self._stored[node] = places

    def _store_statistic(self, node: nodes.Statistic) -> None:
        self._stored[node], each = [], node.channels // node.groups
        for source in self._tensors(node.source):
            if source.channels % each:
                raise Unsupported(f"its groups do not fit into tensors of {source.channels} channels", node)
            key = source, source.channels // each, node.box, node.epsilon
            if key not in self._moments:
                self._moments[key] = Moments(*key, *(Tensor(source.channels, (1, 1)) for _ in range(2)))
                self.steps.append(self._moments[key])
            own = self._moments[key].mean if node.is_mean else self._moments[key].inverse_deviation
            self._stored[node] += [(own, channel) for channel in range(own.channels)]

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
            for inner in nodes.upstream(node):
                if isinstance(inner, nodes.Shuffle | nodes.Nearest) and not Demand.of(inner).input_layer(inner):
                    self.store(inner)
        zoom = self._zoom(node)
        dy, dx, c = np.indices((zoom, zoom, node.channels)).reshape(3, -1)
        tensor = Tensor(len(c), (node.size[0] // zoom, node.size[1] // zoom))
        self._add_layer(View(tensor), self._expression(node, Demand(tensor.size, zoom, c, dy, dx)))
        return tensor, zoom

    def _zoom(self, node: Node) -> int:
        """How many times coarser than the node the convolution is that it comes from."""
        if node in self._stored or not node.sources or isinstance(node, _READERS | nodes.Broadcast):
            return 1
        if Demand.of(node).input_layer(node):
            return 1
        zoom = max(map(self._zoom, set(node.sources)))
        match node:
            case nodes.Shuffle(factor=n) | nodes.Nearest(factor=n):
                return zoom * n
            case nodes.Unshuffle(factor=n):
                return 1 if zoom % n else zoom // n
        return zoom

    def _places(self, node: Node, demand: Demand) -> list[_Place]:
        """Where in memory the values are. What is not there yet is put there."""
        if node in self._stored:
            rows = zip(demand.c, demand.dx.tolist(), demand.dy.tolist(), strict=True)
            return [(View(self._stored[node][c][0], demand.zoom, x, y), self._stored[node][c][1]) for c, x, y in rows]
        if entry := demand.input_layer(node):
            return self._enter(entry)
        if not isinstance(node, nodes.Region) and (moved := demand.through(node)):
            return self._places(node.source, moved)
        if not isinstance(node, nodes.Select):
            self.store(node)
            return self._places(node, demand)
        found: dict[int, _Place] = {}
        picks = node.picks[demand.c]
        for source in node.sources:
            if len(own := np.flatnonzero((picks >= 0) & (picks < source.channels))):
                found |= zip(own.tolist(), self._places(source, replace(demand, c=picks).rows(own)), strict=True)
            picks = picks - source.channels
        return [found[row] for row in range(len(picks))]

    def _enter(self, entry: InputLayer) -> list[_Place]:
        table = np.column_stack([entry.places, entry.scale, entry.shift, entry.outside])
        _, distinct, order = np.unique(table, axis=0, return_index=True, return_inverse=True)
        places: list[_Place] = []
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
        key = node, node in self._stored, demand.key
        if key not in self._expressions:
            self._expressions[key] = self._worked_out(node, demand) or _read(self._places(node, demand))
        return self._expressions[key]

    def _worked_out(self, node: Node, demand: Demand) -> Expression | None:
        """None if the values have to be read from memory."""
        c = demand.c
        if node in self._stored or demand.input_layer(node):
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
                unshared = all(len(self._users[each]) == 1 or each in self._stored for each in node.sources)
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
                if node.source.channels > _MOST_NORMALISED:
                    raise Unsupported(f"it takes more than {_MOST_NORMALISED} channels", node)
                place = demand.zoom, int(demand.dx[0]), int(demand.dy[0])
                return Operation("rms", tuple(View(tensor, *place) for tensor in self._tensors(node.source)))
        moved = demand.through(node)
        return self._expression(node.source, moved) if moved else None

    def _sum(self, source: Node, own: Convolution, c: Ints, padding: Padding) -> Sum:
        return Sum(_terms(self._places(source, Demand.of(source)), own.weight[c], own.axes, padding), own.bias[c])

    def _add_layer(self, target: View, expression: Expression) -> View:
        """All sums but the largest become layers of their own, and so does what is too much for one layer."""
        size = Layer(target, expression).size

        def aside(part: Expression) -> View:
            return self._add_layer(View(Tensor(target.tensor.channels, size)), part)

        sums = sorted((part for part in parts(expression) if isinstance(part, Sum)), key=lambda part: part.work)
        new: dict[Expression, Expression] = {part: aside(part) for part in sums[:-1]}
        for own in sums[-1:]:
            if not own.is_plain:  # Only a chain has all of a pixel's channels at hand.
                if any(isinstance(part, Operation) and part.function == "rms" for part in parts(expression)):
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


def _terms(places: list[_Place], weight: Floats, axes: tuple[Geometry, Geometry], padding: Padding) -> tuple[Term, ...]:
    """A convolution's weights, dealt out to the tensors that hold its input."""
    weights = {
        view: np.zeros((len(weight), view.tensor.channels, *weight.shape[2:]), np.float32) for view in dict(places)
    }
    for column, (view, channel) in enumerate(places):
        weights[view][:, channel] += weight[:, column]
    terms = [Term(view, own, axes) for view, own in weights.items() if own.any()]
    return tuple(replace(term, view=replace(term.view, padding=padding)) if term.reach else term for term in terms)


def _read(places: list[_Place]) -> Expression:
    """Channels in another order than their tensor's are picked by a 1x1 convolution of ones, which is exact."""
    view, count = places[0][0], len(places)
    if places == [(view, channel) for channel in range(view.tensor.channels)]:
        return view
    ones = np.zeros((count, count, 3, 3), np.float32)
    ones[:, :, 1, 1] = np.eye(count)
    return Sum(_terms(places, ones, THREE_BY_THREE, "zero"), np.zeros(count, np.float32))
