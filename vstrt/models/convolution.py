"""The one description of a convolution, and the exact rewrites of it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Geometry(NamedTuple):
    """How a kernel slides along one axis. `before` and `after` are its padding."""

    taps: int = 3
    stride: int = 1
    dilation: int = 1
    before: int = 1
    after: int = 1

    @staticmethod
    def centred(taps: int) -> "Geometry":
        return Geometry(taps, 1, 1, taps // 2, taps // 2)

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def is_centred(self) -> bool:
        """Whether the size is kept, and the middle tap lies on the result's own pixel."""
        return self.stride == self.taps % 2 == 1 and self.before == self.after == self.span // 2


@dataclass(frozen=True, eq=False)
class Convolution:
    weight: NDArray[Any]
    """outputs x inputs / groups x rows x columns, or if `transposed` inputs x outputs / groups x rows x columns."""
    bias: NDArray[Any]
    axes: tuple[Geometry, Geometry] = (Geometry(), Geometry())
    """Across and down."""
    groups: int = 1
    transposed: bool = False

    @property
    def outputs(self) -> int:
        return len(self.bias)

    def scaled(self, factor: NDArray[Any]) -> Self:
        """`conv(x) * factor`, for one factor or one for each output. It must not be transposed."""
        return replace(self, weight=self.weight * factor.reshape(-1, 1, 1, 1), bias=self.bias * factor.ravel())

    def with_skip(self) -> Self:
        """`conv(x) + x`. It must be centred, with as many outputs as inputs."""
        weight, (outputs, inputs, rows, columns) = self.weight.copy(), self.weight.shape
        weight[np.arange(outputs), np.arange(outputs) % inputs, rows // 2, columns // 2] += 1
        return replace(self, weight=weight)

    def dense(self) -> Self:
        """With no groups, and not transposed.

        One that was stays at its input's size, for a pixel shuffle to follow: at a stride of s, its output
        (c * s + y) * s + x is point (x, y) of channel c.
        """
        blocks = self.weight.reshape(self.groups, -1, *self.weight.shape[1:])
        weight = np.zeros((self.groups, blocks.shape[1], self.groups, *blocks.shape[2:]), np.float32)
        weight[range(self.groups), :, range(self.groups)] = blocks
        weight = weight.reshape(len(self.weight), -1, *self.weight.shape[2:])
        if not self.transposed:
            return replace(self, weight=weight, groups=1)
        across, down = map(_phases, self.axes)
        weight = np.einsum("ioab,yca,xdb->oyxicd", weight, down, across, optimize=True)
        axes = Geometry.centred(across.shape[1]), Geometry.centred(down.shape[1])
        bias = np.repeat(self.bias, len(across) * len(down))
        return replace(
            self, weight=weight.reshape(len(bias), *weight.shape[3:]), bias=bias, axes=axes, groups=1, transposed=False
        )


def _phases(axis: Geometry) -> NDArray[np.float32]:
    """Of a transposed convolution, phase x neighbour x tap: 1 where that phase reads that neighbour by that tap."""
    reach = max(axis.span - 1 - axis.before, axis.stride - 1 + axis.before) // axis.stride
    places = np.arange(axis.stride)[:, None] + axis.before - axis.stride * np.arange(-reach, reach + 1)
    return np.equal.outer(places, axis.dilation * np.arange(axis.taps)).astype(np.float32)
