"""The operators that work on each value alone. A new activation is one row of `POINTWISE`."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from vstrt.models.lowering.nodes import Floats, Node, Scalar, Unsupported, affine, apply, select
from vstrt.models.onnx.edit import attribute

_SOFTPLUS = Scalar("x > 16 ? x : __logf(1 + __expf(x))")

type _Operand = Node | Floats


def _widened(x: Node, values: Floats) -> Node:
    return select([x], np.arange(max(x.channels, len(values))) % x.channels)


def _sigmoid(x: Node) -> Node:
    return affine(apply("tanh", affine(x, 0.5)), 0.5, 0.5)


def _add(a: _Operand, b: _Operand) -> _Operand:
    if isinstance(a, Node):
        return apply("add", a, b) if isinstance(b, Node) else affine(_widened(a, b), 1, b)
    return _add(b, a) if isinstance(b, Node) else a + b


def _mul(a: _Operand, b: _Operand) -> _Operand:
    if isinstance(a, Node):
        return apply("mul", a, b) if isinstance(b, Node) else affine(_widened(a, b), b)
    return _mul(b, a) if isinstance(b, Node) else a * b


def _div(a: _Operand, b: _Operand) -> _Operand:
    if isinstance(b, Node) or not b.all():
        raise Unsupported("it divides by the picture, or by zero")
    return _mul(a, np.reciprocal(b))


def _clip(x: Node, low: Any, high: Any) -> Node:
    x = x if low is None else apply("max", x, low)
    return x if high is None else apply("min", x, high)


POINTWISE: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: _add(a, b),
    "Sum": lambda _, *operands: reduce(_add, operands),
    "Sub": lambda _, a, b: _add(a, _mul(b, np.array([-1], np.float32))),
    "Mul": lambda _, a, b: _mul(a, b),
    "Div": lambda _, a, b: _div(a, b),
    "Neg": lambda _, x: affine(x, -1),
    "Abs": lambda _, x: apply("leaky", x, -1),
    "Max": lambda _, *operands: reduce(lambda a, b: apply("max", a, b), sorted(operands, key=np.ndim)),
    "Min": lambda _, *operands: reduce(lambda a, b: apply("min", a, b), sorted(operands, key=np.ndim)),
    "Clip": lambda op, x, low=None, high=None: _clip(x, attribute(op, "min", low), attribute(op, "max", high)),
    "Relu": lambda _, x: apply("max", x, 0),
    "LeakyRelu": lambda op, x: apply("leaky", x, attribute(op, "alpha", 0.01)),
    "PRelu": lambda _, x, slope: apply("leaky", x, slope),
    "Tanh": lambda _, x: apply("tanh", x),
    "Sigmoid": lambda _, x: _sigmoid(x),
    "Swish": lambda op, x: apply("mul", x, _sigmoid(affine(x, attribute(op, "alpha", 1.0)))),
    "Softplus": lambda _, x: apply(_SOFTPLUS, x),
    "Mish": lambda _, x: apply("mul", x, apply("tanh", apply(_SOFTPLUS, x))),
    "HardSigmoid": lambda op, x: _clip(affine(x, attribute(op, "alpha", 0.2), attribute(op, "beta", 0.5)), 0, 1),
    "HardSwish": lambda _, x: apply("mul", x, _clip(affine(x, 1 / 6, 0.5), 0, 1)),
}
