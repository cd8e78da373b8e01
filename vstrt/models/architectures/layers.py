"""Convolution layers: taken from a checkpoint's tensors with their shapes checked, and written to a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from vstrt.models.convolution import Convolution, Geometry
from vstrt.models.onnx.builder import GraphBuilder

type Tensors = Mapping[str, NDArray[Any]]


class Mismatch(Exception):
    """The tensors are not those of the architecture that they resemble. The message says how."""


@dataclass(frozen=True, eq=False)
class ConvLayer(Convolution):
    """`activation(conv(x) + x)` if `residual`, else `activation(conv(x))`."""

    residual: bool = False
    slope: float | NDArray[Any] | None = None
    """Of the activation below zero: one number, one per channel (PReLU), or None for no activation."""

    def emit(self, g: GraphBuilder, x: str) -> str:
        y = g.op(
            "ConvTranspose" if self.transposed else "Conv",
            x,
            g.constant(self.weight),
            g.constant(self.bias),
            kernel_shape=self.weight.shape[2:],
            strides=[self.axes[0].stride] * 2,
            pads=[self.axes[0].before] * 4,
            group=self.groups,
        )
        if self.residual:
            y = g.op("Add", y, x)
        if self.slope is None:
            return y
        if isinstance(self.slope, float):
            return g.op("LeakyRelu", y, alpha=self.slope)
        # TensorRT runs PRelu as a kernel of its own. It fuses these forms into the convolution, the first for free.
        slope = g.constant(self.slope.reshape(1, -1, 1, 1))
        if (self.slope <= 1).all():
            return g.op("Max", y, g.op("Mul", y, slope))
        return g.op("Add", g.op("Relu", y), g.op("Mul", g.op("Min", y, g.constant(0)), slope))


def emit_layers(g: GraphBuilder, x: str, layers: Iterable[ConvLayer]) -> str:
    for layer in layers:
        x = layer.emit(g, x)
    return x


class LayerReader:
    """Hands out a checkpoint's tensors, and raises `Mismatch` for one that is missing, misshapen or left over."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        self._unread = dict.fromkeys(tensors)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def count(self, pattern: str, start: int = 0) -> int:
        """How many tensors in a row there are, from `pattern.format(start)` on."""
        stop = start
        while pattern.format(stop) in self:
            stop += 1
        return stop - start

    def tensor(self, name: str, *shape: int | None) -> NDArray[Any]:
        """The tensor of this name and shape. None in `shape` is any length."""
        if name not in self:
            raise Mismatch(f"the tensor {name} is missing")
        value = self._tensors[name]
        fits = value.ndim == len(shape) and all(want in (None, n) for want, n in zip(shape, value.shape, strict=True))
        if not fits or not value.size:
            expected = ", ".join("n" if length is None else str(length) for length in shape)
            raise Mismatch(f"the tensor {name} has the shape {list(value.shape)}, not [{expected}]")
        self._unread.pop(name, None)
        return value

    def conv(
        self, name: str, inputs: int | None, outputs: int | None = None, stride: int = 1, **options: Any
    ) -> ConvLayer:
        """A 3x3 convolution. `options` are further fields of `ConvLayer`."""
        weight = self.tensor(f"{name}.weight", outputs, inputs, 3, 3)
        return ConvLayer(
            weight=weight, bias=self.tensor(f"{name}.bias", len(weight)), axes=(Geometry(3, stride),) * 2, **options
        )

    def deconv(self, name: str, inputs: int) -> ConvLayer:
        """A 4x4 transposed convolution that doubles the size."""
        weight = self.tensor(f"{name}.weight", inputs, None, 4, 4)
        return ConvLayer(weight, self.tensor(f"{name}.bias", weight.shape[1]), (Geometry(4, 2),) * 2, transposed=True)

    def finish(self) -> None:
        """A tensor that no layer took means another architecture, which would run and give a wrong picture."""
        if self._unread:
            raise Mismatch(f"the tensor {next(iter(self._unread))} has no place in it")
