"""What a program means, in NumPy and FP32. It holds the lowering to ONNX Runtime with no kernel."""

import math
import re

import numpy as np

from vstrt.models.lowering.nodes import Floats, Padding, Scalar
from vstrt.models.lowering.program import (
    Expression,
    InputLayer,
    Layer,
    Moments,
    Operation,
    Program,
    Sum,
    Tensor,
    Vector,
    View,
)

_FUNCTIONS = {
    "add": np.add,
    "mul": np.multiply,
    "fma": lambda x, scale, shift: x * scale + shift,
    "max": np.maximum,
    "min": np.minimum,
    "leaky": lambda x, slope: np.where(x < 0, x * slope, x),
    "tanh": np.tanh,
}
_CUDA = {"__logf": np.log, "__expf": np.exp, "__fdividef": np.divide, "where": np.where}
_CUDA |= {"quick_sqrt": np.sqrt, "rsqrtf": lambda x: x**-0.5, "fabsf": np.abs, "erff": np.vectorize(math.erf, "f")}


def scalar(code, x, y=None):
    code = re.sub(r"(.*) \? (.*) : (.*)", r"where(\1, \2, \3)", re.sub(r"(?<=\d)f\b", "", code))
    with np.errstate(over="ignore"):
        return eval(code, _CUDA | {"x": x, "y": y})


def interpret(program: Program, image: Floats) -> Floats:
    """From channels x height x width to the same."""
    return _Interpreter().run(program, image)


class _Interpreter:
    def __init__(self):
        self._memory: dict[Tensor | Moments, Floats] = {}

    def run(self, program: Program, image: Floats) -> Floats:
        memory = self._memory
        for step in program.steps:
            if isinstance(step, InputLayer):
                memory[step.target] = self._enter(step, image)
            elif isinstance(step, Layer):
                tensor = step.target.tensor
                memory.setdefault(tensor, np.full((tensor.channels, *tensor.size[::-1]), np.nan, np.float32))
                values: dict[Expression, Floats] = {}
                for part in step.parts:
                    values[part] = self._value(part, values)
                self._seen(step.target)[:] = values[step.epilogue]
            else:
                left, top, width, height = step.box
                groups = memory[step.source][:, top : top + height, left : left + width].reshape(step.groups, -1)
                moments = groups.mean(axis=1), 1 / np.sqrt(groups.var(axis=1) + step.epsilon)
                for tensor, values in zip((step.mean, step.inverse_deviation), moments, strict=True):
                    memory[tensor] = np.repeat(values, tensor.channels // step.groups)[:, None, None]
        result = program.result
        (width, height), zoom = result.tensor.size, result.zoom
        squares = memory[result.tensor].reshape(zoom, zoom, -1, height, width).transpose(2, 3, 0, 4, 1)
        picture = squares.reshape(-1, height * zoom, width * zoom)
        return picture[:, result.top : result.top + result.size[1], result.left : result.left + result.size[0]]

    def _enter(self, entry: InputLayer, image: Floats) -> Floats:
        (width, height), zoom = entry.target.size, entry.zoom
        image = image.repeat(entry.repeat, axis=1).repeat(entry.repeat, axis=2)
        beyond = max(0, width * zoom - image.shape[2], height * zoom - image.shape[1])
        margin = int(np.abs(entry.places[:, 1:]).max()) + beyond
        source, inside = (_padded(each, margin, entry.padding) for each in (image, np.ones_like(image)))
        planes = []
        for index, (c, dy, dx) in enumerate(entry.places):
            at = np.s_[c, margin + dy :: zoom, margin + dx :: zoom]
            plane = np.where(inside[at], entry.scale[index] * source[at] + entry.shift[index], entry.outside[index])
            planes.append(plane[:height, :width])
        return np.stack(planes)

    def _seen(self, view: View) -> Floats:
        return self._memory[view.tensor][:, view.y :: view.zoom, view.x :: view.zoom]

    def _value(self, part: Expression, values: dict[Expression, Floats]):
        match part:
            case View():
                return self._seen(part)
            case Operation(function="rms"):
                return np.sqrt(np.square(np.concatenate([values[each] for each in part.operands])).mean(0))
            case Operation(function=Scalar(code)):
                return scalar(code, *(values[operand] for operand in part.operands))
            case Operation():
                return _FUNCTIONS[part.function](*(values[operand] for operand in part.operands))
            case Vector():
                return self._memory[part.tensor]
            case Sum():
                return self._sum(part)
        return part.values[:, None, None]

    def _sum(self, part: Sum) -> Floats:
        total = part.bias[:, None, None]
        for term in part.terms:
            (across, down), source = term.axes, self._seen(term.view)
            margin = max(0, *across[3:], *down[3:])
            source = _padded(source, margin, term.view.padding)
            for y, x in (divmod(tap, across.taps) for tap in term.taps):
                rows, columns = (
                    slice(
                        margin - a.before + i * a.dilation, n - margin + a.after - a.span + 1 + i * a.dilation, a.stride
                    )
                    for a, i, n in ((down, y, source.shape[1]), (across, x, source.shape[2]))
                )
                total = np.add(total, np.tensordot(term.weight[:, :, y, x], source[:, rows, columns], 1))
        return total


def _padded(values: Floats, margin: int, padding: Padding) -> Floats:
    margins = (0, 0), (margin, margin), (margin, margin)
    return np.pad(values, margins) if padding == "zero" else np.pad(values, margins, padding)
