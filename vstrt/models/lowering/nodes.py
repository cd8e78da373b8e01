"""A small description of convolutions and what lies between them. Every node is channels x height x width."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vstrt.models.convolution import Convolution

type Floats = NDArray[np.float32]
type Ints = NDArray[np.int64]
type Padding = Literal["zero", "reflect", "edge"]
type Function = Literal["add", "mul", "fma", "max", "min", "leaky", "tanh"] | Scalar
"""Those with a name work on two halves at once. `leaky(x, slope)` is `x * slope` below zero, and else `x`."""

_serials = count()


class Scalar(NamedTuple):
    """A function that is worked out in FP32: CUDA's expression of `x`, and of `y` if it has two operands."""

    code: str


class Unsupported(Exception):
    """The lowering does not cover a node. The message says why."""

    def __init__(self, reason: str, node: "Node | None" = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True, eq=False)
class Node:
    sources: tuple["Node", ...] = field(repr=False)
    channels: int
    size: tuple[int, int]
    serial: int = field(default_factory=lambda: next(_serials), init=False)
    """Larger than that of any of its sources."""

    @property
    def source(self) -> "Node":
        return self.sources[0]


class GraphInput(Node):
    pass


@dataclass(frozen=True, eq=False)
class Constant(Node):
    values: Floats
    """One for each channel."""


@dataclass(frozen=True, eq=False)
class Conv(Node):
    convolution: Convolution
    """Dense and 3x3. A 1x1 convolution has only the centre."""
    padding: Padding


@dataclass(frozen=True, eq=False)
class Affine(Node):
    scale: Floats
    shift: Floats


@dataclass(frozen=True, eq=False)
class Apply(Node):
    function: Function


@dataclass(frozen=True, eq=False)
class Select(Node):
    """Some channels of the sources' concatenation."""

    picks: Ints


@dataclass(frozen=True, eq=False)
class Shuffle(Node):
    """PyTorch's pixel shuffle."""

    factor: int


@dataclass(frozen=True, eq=False)
class Unshuffle(Node):
    """Its inverse."""

    factor: int


@dataclass(frozen=True, eq=False)
class Nearest(Node):
    factor: int


@dataclass(frozen=True, eq=False)
class Region(Node):
    """A crop, or with `padding` a window that reaches past its source."""

    left: int
    top: int
    padding: Padding | None


@dataclass(frozen=True, eq=False)
class Normalise(Node):
    """Each group of channels gets a mean of 0 and a variance of 1 over the picture."""

    groups: int
    epsilon: float


def upstream(result: Node) -> list[Node]:
    """The node and all that it depends on, each after its sources."""
    found, waiting = {result}, [result]
    while waiting:
        new = set(waiting.pop().sources) - found
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.serial)


def _each(values: ArrayLike, channels: int) -> Floats:
    return np.broadcast_to(np.asarray(values, np.float32), channels)


def affine(x: Node, scale: ArrayLike = 1, shift: ArrayLike = 0) -> Node:
    times, plus = _each(scale, x.channels), _each(shift, x.channels)
    if isinstance(x, Affine):
        return affine(x.source, x.scale * times, x.shift * times + plus)
    return x if (times == 1).all() and not plus.any() else Affine((x,), x.channels, x.size, times, plus)


def apply(function: Function, *operands: Node | ArrayLike) -> Node:
    """An operand that is no node is one number, or one for each channel. A node of one channel is repeated."""
    maps = [each for each in operands if isinstance(each, Node)]
    channels = max(each.channels if isinstance(each, Node) else np.size(each) for each in operands)
    size = maps[0].size
    if any(each.size != size for each in maps):
        raise Unsupported("its operands differ in size")
    sources = tuple(
        select([each], np.arange(channels) % each.channels)
        if isinstance(each, Node)
        else Constant((), channels, size, _each(each, channels))
        for each in operands
    )
    return Apply(sources, channels, size, function)


def select(sources: Sequence[Node], picks: ArrayLike) -> Node:
    indices = np.asarray(picks, np.int64).ravel()
    if len(sources) == 1 and np.array_equal(indices, np.arange(sources[0].channels)):
        return sources[0]
    return Select(tuple(sources), len(indices), sources[0].size, indices)


def shuffle(x: Node, factor: int) -> Node:
    size = x.size[0] * factor, x.size[1] * factor
    return x if factor == 1 else Shuffle((x,), x.channels // factor**2, size, factor)


def unshuffle(x: Node, factor: int) -> Node:
    size = x.size[0] // factor, x.size[1] // factor
    return x if factor == 1 else Unshuffle((x,), x.channels * factor**2, size, factor)


def nearest(x: Node, factor: int) -> Node:
    return x if factor == 1 else Nearest((x,), x.channels, (x.size[0] * factor, x.size[1] * factor), factor)


def region(x: Node, left: int, top: int, size: tuple[int, int], padding: Padding | None = None) -> Node:
    return x if (left, top, size) == (0, 0, x.size) else Region((x,), x.channels, size, left, top, padding)


def conv(x: Node, own: Convolution, padding: Padding = "zero") -> Node:
    """After a nearest resize several taps read the same pixel, so it is done before it, with those taps added up."""
    if not isinstance(x, Nearest):
        return Conv((x,), own.outputs, x.size, own, padding)
    read = (np.arange(x.factor)[:, None] + np.arange(-1, 2)) // x.factor + 1
    merge = np.eye(3, dtype=np.float32)[read]
    phases = np.einsum("oiab,yac,xbd->oyxicd", own.weight, merge, merge, optimize=True).reshape(-1, x.channels, 3, 3)
    small = conv(
        x.source, Convolution(phases, np.repeat(own.bias, x.factor**2)), "zero" if padding == "zero" else "edge"
    )
    return shuffle(small, x.factor)
