"""Turns nodes into layers.

A layer asks a node for the channels and pixels that it needs, and the node asks its sources in turn. So shuffles,
selections and concats end as the order of a convolution's weights, and activations, gates and skips as its expression.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from vstrt.models.description import Network
from vstrt.models.lowering import nodes
from vstrt.models.lowering.demand import Demand
from vstrt.models.lowering.nodes import Floats, Ints, Node, Padding, Unsupported
from vstrt.models.lowering.program import (
    WIDEST,
    Expression,
    InputLayer,
    Layer,
    Moment,
    Moments,
    Operation,
    Program,
    Result,
    Step,
    Sum,
    Tensor,
    Term,
    Values,
    View,
    parts,
)
from vstrt.models.lowering.reader import GraphReader

MOST_WORK = 9 * 20
"""Of one layer's sum: the weights of eight outputs must fit a warp's registers."""
_MOST_CHUNKS = 32
_MOST_READS = 6
"""The rows that a layer's sum and its expression read must fit 64 KiB of shared memory."""
_MOST_CONV_CHANNELS = 256
"""Wider convolutions would pass through memory in so many pieces that an engine is faster."""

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
    lowering = _Lowering(result)
    for node in _to_store(result):
        lowering.store(node)
    picture = lowering.finish(result)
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
        if isinstance(node, nodes.Conv | nodes.Normalise | nodes.Nearest):
            wanted.add(node.source)
        if isinstance(node, nodes.Select | nodes.Unshuffle | nodes.Region):
            wanted.update(node.sources if node in wanted or len(node.sources) > 1 else ())
        elif (node in wanted or len(owners[node]) > 1) and node.sources and not Demand.of(node).input_layer(node):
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
        self._entries: dict[object, Tensor] = {}
        self._expressions: dict[object, Expression] = {}

    def store(self, node: Node) -> None:
        """A node after a shuffle is filled by several layers, each of which makes one pixel of every square."""
        if node in self._stored:
            return
        if isinstance(node, nodes.Region):
            raise Unsupported("only the input can be padded, or a convolution's by 1, and only the result cut", node)
        zoom, places = self._grid(node)[0], []
        if node.size[0] % zoom or node.size[1] % zoom:
            raise Unsupported("a convolution reads it after it was cut", node)
        for rows in _pieces(node.channels):
            tensor = Tensor(len(rows), node.size)
            for y, x in product(range(zoom), repeat=2):
                expression = self._expression(node, Demand.of(node, zoom, x, y).rows(rows))
                self._add_layer(View(tensor, zoom, x, y), expression)
            places += [(tensor, channel) for channel in range(len(rows))]
        self._stored[node] = places

    def finish(self, node: Node) -> Result:
        """The last shuffle and cut are left to whoever reads the result."""
        zoom, left, top, size = self._grid(node)
        if node.channels > WIDEST:
            raise Unsupported(f"it gives more than {WIDEST} channels", node)
        if node.channels * zoom**2 > WIDEST:
            for inner in nodes.upstream(node):
                if isinstance(inner, nodes.Shuffle | nodes.Nearest) and not Demand.of(inner).input_layer(inner):
                    self.store(inner)
            zoom, left, top, size = self._grid(node)
        dy, dx, c = np.indices((zoom, zoom, node.channels)).reshape(3, -1)
        tensor = Tensor(len(c), size)
        self._add_layer(View(tensor), self._expression(node, Demand(size, zoom, c, dy - top, dx - left)))
        return Result(tensor, zoom, node.channels, left, top, node.size)

    def _grid(self, node: Node) -> tuple[int, int, int, tuple[int, int]]:
        """The convolution that the node comes from: how many times coarser it is, the node's place in it, its size."""
        if node in self._stored or not node.sources or isinstance(node, nodes.Conv | nodes.Normalise):
            return 1, 0, 0, node.size
        if Demand.of(node).input_layer(node):
            return 1, 0, 0, node.size
        grids = [self._grid(source) for source in dict.fromkeys(node.sources)]
        zoom, left, top, size = max(grids, key=lambda grid: (grid[0], grid[3]))
        match node:
            case nodes.Shuffle(factor=n) | nodes.Nearest(factor=n):
                return zoom * n, left * n, top * n, size
            case nodes.Region():
                return zoom, left + node.left, top + node.top, size
            case nodes.Unshuffle(factor=n):
                return (zoom // n, 0, 0, size) if zoom % n == 0 else (1, 0, 0, node.size)
        return zoom, left, top, size

    def _places(self, node: Node, demand: Demand) -> list[_Place]:
        """Where in memory the values are. What is not there yet is put there."""
        if node in self._stored:
            if not demand.covers(node):
                raise Unsupported("it is used after it was cut", node)
            rows = zip(demand.c, demand.dx.tolist(), demand.dy.tolist(), strict=True)
            return [(View(self._stored[node][c][0], demand.zoom, x, y), self._stored[node][c][1]) for c, x, y in rows]
        if entry := demand.input_layer(node):
            return self._enter(entry)
        if moved := demand.through(node):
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
                if node.function == "add" and len(sums) == 2 and unshared:
                    return Sum(sums[0].terms + sums[1].terms, sums[0].bias + sums[1].bias)
                return Operation(node.function, operands)
            case nodes.Conv() if demand.zoom == 1 and demand.covers(node):
                if node.source.channels > _MOST_CONV_CHANNELS and node.convolution.weight[..., 0, :].any():
                    raise Unsupported(f"it takes more than {_MOST_CONV_CHANNELS} channels", node)
                places = self._places(node.source, Demand.of(node.source))
                return Sum(_terms(places, node.convolution.weight[c], node.padding), node.convolution.bias[c])
            case nodes.Normalise() if demand.key == Demand.of(node).key or node.channels > WIDEST:
                return self._normalised(node)
        moved = demand.through(node)
        return self._expression(node.source, moved) if moved else None

    def _normalised(self, node: nodes.Normalise) -> Expression:
        if node.channels > WIDEST:
            raise Unsupported(f"it normalises more than {WIDEST} channels", node)
        x = _read(self._places(node.source, Demand.of(node)))
        if not isinstance(x, View) or x.zoom > 1:
            x = self._add_layer(View(Tensor(node.channels, node.size)), x)
        self.steps.append(moments := Moments(x.tensor, node.groups, node.epsilon))
        return Operation("mul", (Operation("add", (x, Moment(moments, 0))), Moment(moments, 1)))

    def _add_layer(self, target: View, expression: Expression) -> View:
        """All sums but the largest become layers of their own, and so does what is too much for one layer."""
        size = Layer(target, expression).size

        def aside(part: Expression) -> View:
            return self._add_layer(View(Tensor(target.tensor.channels, size)), part)

        sums = sorted((part for part in parts(expression) if isinstance(part, Sum)), key=lambda part: part.work)
        new: dict[Expression, Expression] = {part: aside(part) for part in sums[:-1]}
        for own in sums[-1:]:
            if cut := _first_of_last_share(own.terms):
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


def _reads(expression: Expression) -> int:
    return sum(isinstance(part, View) for part in parts(expression))


def _first_of_last_share(terms: tuple[Term, ...]) -> int:
    """Where the last of a few even shares starts, each of which one layer can do. 0 if there is only one."""
    loads = [max(term.work / MOST_WORK, (term.view.tensor.chunks | 1) / (_MOST_CHUNKS + 4)) for term in terms]
    share = sum(loads) / max(1, np.ceil(sum(loads) - 1e-9))
    taken = np.cumsum(loads[::-1])
    return len(terms) - max(min(1, len(terms)), int(np.sum(taken <= min(1, 1.15 * share) + 1e-9)))


def _terms(places: list[_Place], weight: Floats, padding: Padding) -> tuple[Term, ...]:
    """A convolution's weights, dealt out to the tensors that hold its input."""
    weights = {view: np.zeros((len(weight), view.tensor.channels, 3, 3), np.float32) for view in dict(places)}
    for column, (view, channel) in enumerate(places):
        weights[view][:, channel] += weight[:, column]
    terms = [Term(view, own) for view, own in weights.items() if own.any()]
    return tuple(Term(replace(term.view, padding=padding), term.weight) if term.reach else term for term in terms)


def _read(places: list[_Place]) -> Expression:
    """Channels in another order than their tensor's are picked by a 1x1 convolution of ones, which is exact."""
    view, count = places[0][0], len(places)
    if places == [(view, channel) for channel in range(view.tensor.channels)]:
        return view
    ones = np.zeros((count, count, 3, 3), np.float32)
    ones[:, :, 1, 1] = np.eye(count)
    return Sum(_terms(places, ones, "zero"), np.zeros(count, np.float32))
