"""Which layers one launch of chain.cu runs, and when each of its rows is loaded, made and stored. It needs no GPU."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from vstrt.models.lowering.program import Layer, Step, Tensor, View, inputs

_REGISTERS_A_QUARTER = 512
"""For each thread, of all the warps on one quarter of a multiprocessor."""
RESERVED_SHARED = 1024
"""Bytes for each block."""
_OTHER_REGISTERS = 50
"""For addresses, counters and the matrices in flight."""
_WINOGRAD_REGISTERS = 40
"""The same, with the pixel that is being finished."""
_SPARE_REGISTERS = 16


@dataclass(frozen=True)
class BlockShape:
    """How a block of threads is made up; see layer.cuh."""

    run: int
    split: int
    segments: int
    groups: int
    """Of warps, each with its own layers."""
    blocks: int
    """On each multiprocessor."""
    ahead: int
    """Rows that are on their way from memory."""
    precise: bool = False
    """Sums and tanh in FP32, not in FP16 and by the GPU's approximation."""
    rows: int = 1
    """That a step makes. Two are made by winograd.cuh."""

    @property
    def runs(self) -> int:
        """In a strip."""
        return 16 // self.rows * self.segments

    @property
    def warps(self) -> int:
        return self.split * self.segments * self.groups

    @property
    def producers(self) -> int:
        """The threads that load, and those that store."""
        return 16 * self.warps if self.warps >= 8 and self.warps % 2 == 0 else 32 * self.warps

    @property
    def registers(self) -> int:
        return min(255, _REGISTERS_A_QUARTER // -(-self.warps * self.blocks // 4) // 8 * 8)

    def registers_for(self, layers: Sequence[Layer]) -> int:
        """About how many a group of these layers needs."""
        if self.rows == 2:
            own = (layer.target.tensor.chunks * (layer.terms[0].work // 3 + 2) for layer in layers)
            return sum(own) + _WINOGRAD_REGISTERS
        kept, passing = 0, 0
        for layer in layers:
            share = -(-layer.target.tensor.chunks // self.split)
            halves, counts = reaches(layer)
            rows = [(2 * self.run * (1 + self.precise), halves), (4 * self.run, counts)]
            words = sum(term.work for term in layer.terms) + (counts < 0) + len(layer.constants)
            words += 4 * (counts >= 0) + 2 * len(eight_bit_operands(layer)) + 2 * bool(layer.target.tensor.levels)
            kept += share * (words + sum(2 * row for row, far in rows if far > 0))
            passing = max(passing, share * sum(row for row, far in rows if far >= 0))
        return kept + passing + _OTHER_REGISTERS


@dataclass
class RowRing:
    """A view's latest rows in shared memory. They are counted upwards from the cursor: a larger lag is older."""

    view: View
    maker: Layer | None
    """None if it is loaded."""
    lag: int = 0
    oldest: int = 0
    """The lag of the oldest row that is read."""
    need: int = 0
    """Rows beyond the strip's ends."""
    halo: int = -1
    """Pixels at each side of the strip that are wrong."""
    zero_outside: bool = False
    stored: bool = False


@dataclass(frozen=True, eq=False)
class Chain:
    shape: BlockShape
    groups: tuple[tuple[Layer, ...], ...]
    read_later: frozenset[Tensor]

    @cached_property
    def layers(self) -> list[Layer]:
        return [layer for group in self.groups for layer in group]

    @cached_property
    def rings(self) -> dict[View, RowRing]:
        rings: dict[View, RowRing] = {}
        rows = self.shape.rows
        for layer in self.layers:
            own = RowRing(layer.target, layer, halo=0, stored=layer.target.tensor in self.read_later)
            for view, far in layer.reads:
                source = rings.setdefault(view, RowRing(view, None, lag=1 << 30))
                own.halo = max(own.halo, source.halo + far)
                own.lag = max(own.lag, source.lag + rows * (1 + far) if source.maker else 0)
            # Winograd's results go straight to memory, so their ring has no rows unless the chain reads it.
            own.oldest = own.lag + (own.stored if rows == 1 else -rows)
            rings[layer.target] = own
        for layer in reversed(self.layers):
            own = rings[layer.target]
            for view, far in layer.reads:
                source = rings[view]
                source.need = max(source.need, own.need + far)
                source.zero_outside |= bool(far)
                oldest = own.lag - far if rows == 1 else own.lag + far  # layer.cuh reads each row once.
                if not source.maker:
                    source.oldest = oldest if source.lag == 1 << 30 else source.oldest
                    source.lag = min(source.lag, own.lag - far - rows * self.shape.ahead)
                source.oldest = max(source.oldest, oldest)
        return rings

    @property
    def halo(self) -> int:
        return max(ring.halo for ring in self.rings.values())

    @property
    def stride(self) -> int:
        """Pixels from one strip to the next."""
        return self.shape.run * self.shape.runs - 2 * self.halo

    @property
    def tensors(self) -> set[Tensor]:
        """Those that it has in memory."""
        return {view.tensor for view, ring in self.rings.items() if ring.stored or not ring.maker}.union(
            *(layer.vectors for layer in self.layers)
        )

    def depth(self, ring: RowRing) -> int:
        return ring.oldest - ring.lag + self.shape.rows

    def ring_chunks(self, ring: RowRing) -> int:
        run = self.shape.run
        return self.depth(ring) * run * (self.shape.runs + (run + 1) // run) * (ring.view.tensor.pitch | 1)

    @property
    def is_cramped(self) -> bool:
        """Whether Winograd's weights leave so few registers that the compiler would spill addresses; see chain.cu."""
        most = max(map(self.shape.registers_for, self.groups))
        return self.shape.rows == 2 and most + _SPARE_REGISTERS > self.shape.registers

    @property
    def exchange_chunks(self) -> int:
        """Of one pixel's sums, as four warps of winograd.cuh exchange them."""
        return 32 * max(each.target.tensor.chunks for each in self.layers) if self.shape.rows == 2 else 0

    @property
    def shared_bytes(self) -> int:
        exchange = 2 * (self.shape.warps // 4) * self.exchange_chunks
        return 16 * (sum(map(self.ring_chunks, self.rings.values())) + exchange)


def reach(layer: Layer) -> int:
    return max((term.reach for term in layer.terms), default=0)


def reaches(layer: Layer) -> tuple[int, int]:
    """Of its terms in halves, and of those in bytes; -1 if it has none. A layer with no terms counts as in halves."""
    counts = max((term.reach for term in layer.terms if term.levels), default=-1)
    return max((term.reach for term in layer.terms if not term.levels), default=-(counts >= 0)), counts


def eight_bit_operands(layer: Layer) -> list[View]:
    """The views in bytes that its epilogue reads."""
    return [part for part in layer.parts if isinstance(part, View) and part.tensor.levels]


def chain_of(
    steps: Sequence[Step], start: int, last_read: dict[Tensor, int], shape: BlockShape, counts: Sequence[int]
) -> Chain:
    """The chain from `start` on whose groups have so many layers each."""
    end = start + sum(counts)
    layers = [step for step in steps[start:end] if isinstance(step, Layer)]
    groups = tuple(tuple(layers[first:last]) for first, last in pairwise(accumulate(counts, initial=0)))
    made = (layer.target.tensor for layer in layers)
    return Chain(shape, groups, frozenset(tensor for tensor in made if last_read.get(tensor, 0) >= end))


def longest_chain(
    steps: Sequence[Step],
    start: int,
    last_read: dict[Tensor, int],
    shape: BlockShape,
    shared_bytes: int,
    most: int,
    winograd: Container[Layer] = (),
) -> Chain | None:
    """As many layers from `start` on as fit this shape and a multiprocessor's shared memory, if no group is idle.

    A shape of two rows takes the layers that are in `winograd`, and any other shape those that are not.
    """
    layers: list[Layer] = []
    counts: list[int] = []
    for layer in steps[start : start + most]:
        if not isinstance(layer, Layer) or not _can_follow(layers, layer):
            break
        if (shape.rows == 2) != (layer in winograd):
            break
        layers.append(layer)
        if counts and shape.registers_for(layers[-counts[-1] - 1 :]) <= shape.registers:
            counts[-1] += 1
        elif len(counts) < shape.groups and shape.registers_for([layer]) <= shape.registers:
            counts.append(1)
        else:
            break
    while len(counts) == shape.groups and counts[-1]:
        chain = chain_of(steps, start, last_read, shape, counts)
        fits = shape.blocks * (chain.shared_bytes + RESERVED_SHARED) <= shared_bytes
        movable = all(shape.producers >= shape.run * view.tensor.pitch for view in chain.rings)
        if fits and movable and chain.stride > 8 // shape.rows * shape.run:
            return chain
        counts[-1] -= 1
    return None


def _can_follow(earlier: Sequence[Layer], layer: Layer) -> bool:
    """A ring holds only what its maker wrote, with zeros round it."""
    made = {each.target for each in earlier}
    tensors = {view.tensor for view in made}
    same_grid = not earlier or earlier[0].size == layer.size
    is_free = layer.is_plain and tensors.isdisjoint(layer.vectors)
    return is_free and same_grid and all(view in made or view.tensor not in tensors for view, _ in layer.reads)


def last_reads(steps: Sequence[Step], result: Tensor) -> dict[Tensor, int]:
    return {tensor: index for index, step in enumerate(steps) for tensor in inputs(step)} | {result: len(steps)}
