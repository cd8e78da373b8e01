"""Follows a node's values through reshapes and transposes, to the shuffles and selections that these add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from vstrt.models.lowering.nodes import Ints, Node, Unsupported, select, shuffle, unshuffle

_SCRAMBLED = "it rearranges values in a way that is no shuffle or choice of channels"


class Digit(NamedTuple):
    """A digit of an index. It counts to `length`, and each count is `stride` along one of the node's axes."""

    axis: Literal["c", "y", "x"]
    stride: int
    length: int


@dataclass(frozen=True)
class Arrangement:
    """A tensor of any rank that holds values of `node`. Each axis is a list of digits, the slowest first."""

    node: Node
    axes: tuple[tuple[Digit, ...], ...]
    first_channel: int = 0

    @staticmethod
    def of(node: Node) -> "Arrangement":
        digits = Digit("c", 1, node.channels), Digit("y", 1, node.size[1]), Digit("x", 1, node.size[0])
        return Arrangement(node, ((), *((digit,) * (digit.length > 1) for digit in digits)))

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(map(_length, self.axes))

    @property
    def channel_axis(self) -> int | None:
        """The axis that runs along all the node's channels, and along nothing else."""
        digits = [(digit,) for axis in self.axes for digit in axis if digit.axis == "c"]
        if digits == [(Digit("c", 1, self.node.channels),)] and digits[0] in self.axes:
            return self.axes.index(digits[0])
        whole = Arrangement.of(self.node).axes
        if sorted(self.axes) != sorted(whole):
            return None
        return self.axes.index(whole[1], 1) if whole[1] in self.axes[1:] else None

    def is_like(self, other: "Arrangement") -> bool:
        """Whether the other has its pixels in the same places, with as many channels or with one."""
        if other.node.channels == 1 and self.channel_axis is not None:
            return self.node.size == other.node.size and self.holding(other.node) == other
        same_shape = (self.node.channels, self.node.size) == (other.node.channels, other.node.size)
        return same_shape and replace(other, node=self.node) == self

    def holding(self, node: Node) -> "Arrangement":
        """Another node of this size, with its channels on the `channel_axis`."""
        own, axis = Arrangement.of(node).axes[1], self.channel_axis
        return Arrangement(node, tuple(own if index == axis else each for index, each in enumerate(self.axes)))

    def repeated(self, dims: Sequence[int]) -> "Arrangement":
        """Each axis several times over, to these lengths."""
        axes = ((),) * (len(dims) - len(self.axes)) + self.axes
        counts = (length // _length(axis) for length, axis in zip(dims, axes, strict=True))
        return replace(
            self, axes=tuple((Digit("c", 0, n),) * (n > 1) + own for n, own in zip(counts, axes, strict=True))
        )

    def reshaped(self, dims: Sequence[int]) -> "Arrangement":
        digits: list[Digit] = []
        for digit in (digit for axis in self.axes for digit in axis):
            if digits and digits[-1][:2] == (digit.axis, digit.stride * digit.length):
                digit = digit._replace(length=digit.length * digits.pop().length)
            digits.append(digit)
        axes = []
        for left in dims:
            axis = []
            while left > 1:
                digit = digits.pop(0)
                if left % digit.length:
                    if digit.length % left:
                        raise Unsupported(_SCRAMBLED)
                    digits.insert(0, digit._replace(length=digit.length // left))
                    digit = Digit(digit.axis, digit.stride * digits[0].length, left)
                axis.append(digit)
                left //= digit.length
            axes.append(tuple(axis))
        return replace(self, axes=tuple(axes))

    def transposed(self, order: Sequence[int]) -> "Arrangement":
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    def sliced(self, axis: int, kept: range) -> "Arrangement":
        """Of an axis that runs along channels."""
        if kept == range(self.dims[axis]):
            return self
        if [digit.axis for digit in self.axes[axis]] != ["c"] or not kept:
            raise Unsupported(_SCRAMBLED)
        stride = self.axes[axis][0].stride
        digits = (Digit("c", stride * kept.step, len(kept)),) * (len(kept) > 1)
        axes = (*self.axes[:axis], digits, *self.axes[axis + 1 :])
        return Arrangement(self.node, axes, self.first_channel + stride * kept.start)

    def settled(self) -> Node:
        """The node that this tensor is, as 1 x channels x height x width."""
        if len(self.axes) != 4 or self.axes[0]:
            raise Unsupported(f"it works on a tensor of {list(self.dims)}, not of 1 x channels x height x width")
        _, channels, rows, columns = self.reshaped(self.dims).axes
        down, other = (_length([digit for digit in channels if digit.axis == axis]) for axis in "yx")
        fine = []
        for axis, digits, length in ("y", rows, self.node.size[1]), ("x", columns, self.node.size[0]):
            coarse = tuple(digit for digit in digits if digit.axis != "c")
            if coarse != ((axis, down, length // down),) * (length > down) or digits[: len(coarse)] != coarse:
                raise Unsupported(_SCRAMBLED)
            fine.append(digits[len(coarse) :])
        if down != other or _length(fine[0]) != _length(fine[1]):
            raise Unsupported(_SCRAMBLED)
        picks: Ints = np.array(self.first_channel * down**2)
        for digit in (*channels, *fine[0], *fine[1]):
            step = digit.stride * {"c": down**2, "y": down, "x": 1}[digit.axis]
            picks = picks[..., None] + step * np.arange(digit.length)
        return shuffle(select([unshuffle(self.node, down)], picks), _length(fine[0]))


def _length(digits: Sequence[Digit]) -> int:
    return math.prod(digit.length for digit in digits)
