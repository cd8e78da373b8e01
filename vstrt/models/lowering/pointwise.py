"""The operators that work on each value alone. A new activation is one row of `POINTWISE`."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from vstrt.models.lowering import nodes
from vstrt.models.lowering.nodes import SOFTPLUS, Floats, Node, Scalar, Unsupported, affine, apply, select
from vstrt.models.onnx.edit import attribute

_GELUS = {
    "none": Scalar("0.5f * x * (1 + erff(0.70710678f * x))"),
    "tanh": Scalar("__fdividef(x, 1 + __expf(-1.5957691f * (x + 0.044715f * x * x * x)))"),
}

type _Operand = Node | Floats


def _widened(x: Node, values: Floats) -> Node:
    return select([x], np.arange(max(x.channels, len(values))) % x.channels)


def _sigmoid(x: Node) -> Node:
    return affine(apply("tanh", affine(x, 0.5)), 0.5, 0.5)


def _held(node: _Operand, function: str) -> Node | None:
    """What a node is the `max` or the `min` of, with zero."""
    match node:
        case nodes.Apply(function=own, sources=(x, nodes.Constant(values=bound))) if own == function:
            return None if bound.any() else x
    return None


def _max(a: _Operand, b: _Operand) -> Node:
    """`max(x, x * slope)` is a PReLU, as graphs for TensorRT spell it."""
    if isinstance(b, nodes.Affine) and b.source is a and not b.shift.any() and (b.scale <= 1).all():
        return apply("leaky", a, b.scale)
    return apply("max", a, b)


def _add(a: _Operand, b: _Operand) -> _Operand:
    """`max(x, 0) + min(x, 0) * slope` is a PReLU too."""
    if isinstance(b, nodes.Affine) and (x := _held(a, "max")) and x is _held(b.source, "min") and not b.shift.any():
        return apply("leaky", x, b.scale)
    if isinstance(a, Node):
        return apply("add", a, b) if isinstance(b, Node) else affine(_widened(a, b), 1, b)
    return _add(b, a) if isinstance(b, Node) else a + b


def _mul(a: _Operand, b: _Operand) -> _Operand:
    if isinstance(a, Node):
        return apply("mul", a, b) if isinstance(b, Node) else affine(_widened(a, b), b)
    return _mul(b, a) if isinstance(b, Node) else a * b


def _div(a: _Operand, b: _Operand) -> _Operand:
    if isinstance(b, Node):
        return apply(Scalar("__fdividef(x, y)"), a, b)
    if not b.all():
        raise Unsupported("it divides by zero")
    return _mul(a, np.reciprocal(b))


def root_of(x: Node) -> Node | None:
    """What a node is the square of."""
    whole, start = nodes.uncropped(x)
    is_square = isinstance(whole, nodes.Apply) and whole.function == "mul" and whole.source is whole.sources[1]
    return nodes.region(whole.source, *start, x.size) if is_square else None


def mean_square(x: Node) -> Node:
    """Of each pixel's channels."""
    root = nodes.root_mean_square(x)
    return apply("mul", root, root)


def _root(x: Node, function: str = "quick_sqrt") -> Node:
    """A variance and its epsilon lie outside FP16's range, so `a * y * y + b` is worked out with its root."""
    whole, start = nodes.uncropped(x)
    is_affine = isinstance(whole, nodes.Affine) and not np.ptp(whole.scale) and not np.ptp(whole.shift)
    square, a, b = (whole.source, whole.scale[0], whole.shift[0]) if is_affine else (whole, 1, 0)  # type: ignore[attr-defined]
    if not (y := root_of(square)):
        return apply(Scalar(f"{function}(x)"), x)
    return nodes.region(apply(Scalar(f"{function}({a:.9e}f * x * x + {b:.9e}f)"), y), *start, x.size)


def _power(x: _Operand, exponent: _Operand) -> Node:
    match exponent.tolist() if isinstance(x, Node) and not isinstance(exponent, Node) else None:
        case [2]:
            return apply("mul", x, x)
        case [3]:
            return apply(Scalar("x * x * x"), x)
        case [0.5 | -0.5 as half] if isinstance(x, Node):
            return _root(x, "quick_sqrt" if half > 0 else "rsqrtf")
    raise Unsupported("it is no square, cube or square root")


def _clip(x: Node, low: Any, high: Any) -> Node:
    x = x if low is None else apply("max", x, low)
    return x if high is None else apply("min", x, high)


POINTWISE: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: _add(a, b),
    "Sum": lambda _, *operands: reduce(_add, operands),
    "Sub": lambda _, a, b: _add(a, _mul(b, np.array([-1], np.float32))),
    "Mul": lambda _, a, b: _mul(a, b),
    "Div": lambda _, a, b: _div(a, b),
    "Pow": lambda _, x, exponent: _power(x, exponent),
    "Sqrt": lambda _, x: _root(x),
    "Exp": lambda _, x: apply(Scalar("__expf(x)"), x),
    "Log": lambda _, x: apply(Scalar("__logf(x)"), x),
    "Reciprocal": lambda _, x: apply(Scalar("__fdividef(1, x)"), x),
    "Neg": lambda _, x: affine(x, -1),
    "Abs": lambda _, x: apply("leaky", x, -1),
    "Max": lambda _, *operands: reduce(_max, sorted(operands, key=np.ndim)),
    "Min": lambda _, *operands: reduce(lambda a, b: apply("min", a, b), sorted(operands, key=np.ndim)),
    "Clip": lambda op, x, low=None, high=None: _clip(x, attribute(op, "min", low), attribute(op, "max", high)),
    "Relu": lambda _, x: apply("max", x, 0),
    "LeakyRelu": lambda op, x: apply("leaky", x, attribute(op, "alpha", 0.01)),
    "PRelu": lambda _, x, slope: apply("leaky", x, slope),
    "Tanh": lambda _, x: apply("tanh", x),
    "Sigmoid": lambda _, x: _sigmoid(x),
    "Swish": lambda op, x: apply("mul", x, _sigmoid(affine(x, attribute(op, "alpha", 1.0)))),
    "Softplus": lambda _, x: apply(SOFTPLUS, x),
    "Mish": lambda _, x: apply("mul", x, apply("tanh", apply(SOFTPLUS, x))),
    "Erf": lambda _, x: apply(Scalar("erff(x)"), x),
    "Gelu": lambda op, x: apply(_GELUS[attribute(op, "approximate", "none")], x),
    "Elu": lambda op, x: apply(Scalar("x < 0 ? y * (__expf(x) - 1) : x"), x, attribute(op, "alpha", 1.0)),
    "Softsign": lambda _, x: apply(Scalar("__fdividef(x, 1 + fabsf(x))"), x),
    "HardSigmoid": lambda op, x: _clip(affine(x, attribute(op, "alpha", 0.2), attribute(op, "beta", 0.5)), 0, 1),
    "HardSwish": lambda _, x: apply("mul", x, _clip(affine(x, 1 / 6, 0.5), 0, 1)),
}
