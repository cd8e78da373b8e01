"""What a program means, in NumPy and FP32. Kernels are held to it, and it is held to ONNX Runtime."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vstrt.models.lowering.nodes import Floats, Padding
from vstrt.models.lowering.program import (
    Call,
    Entry,
    Formula,
    Layer,
    Moment,
    Moments,
    Program,
    Sum,
    Tensor,
    View,
    inputs,
)

_SMALL_SIDE = 24
_TANH_ERROR, _SATURATED = 2**-11, 4
"""PTX's bound for tanh.approx, taken as a bias up to where FP16 rounds the result to 1."""
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "mul": np.multiply,
    "fma": lambda x, scale, shift: x * scale + shift,
    "max": np.maximum,
    "min": np.minimum,
    "leaky": lambda x, slope: np.where(x < 0, x * slope, x),
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(x, 0),
}


def interpret(program: Program, image: Floats) -> Floats:
    """From channels x height x width to the same."""
    return _Interpreter(lambda tensor: tensor.size, quick=False).run(program, image)


def quick_maths_db(program: Program) -> float:
    """The PSNR that sums in FP16 and the GPU's approximate tanh leave, on a small picture."""
    tensors = {tensor for step in program.steps for tensor in inputs(step)} | {program.result.tensor}
    units = [math.gcd(*(tensor.size[axis] for tensor in tensors)) for axis in (0, 1)]

    def small(tensor: Tensor) -> tuple[int, int]:
        return tensor.size[0] // units[0] * _SMALL_SIDE, tensor.size[1] // units[1] * _SMALL_SIDE

    entries = [step for step in program.steps if isinstance(step, Entry)]
    side = max(small(entry.target)[0] * entry.zoom // entry.repeat for entry in entries)
    image = _natural_picture(1 + max(int(entry.places[:, 0].max()) for entry in entries), side)
    with np.errstate(all="ignore"):
        exact, rounded = (_Interpreter(small, quick=quick).run(program, image) for quick in (False, True))
        error = np.mean(np.square(rounded - exact, dtype=np.float64))
        return float(10 * np.log10(max(1.0, float(np.abs(exact).max())) ** 2 / error))


def _natural_picture(channels: int, side: int) -> Floats:
    """Muted colours, some texture and an edge. A test pattern would drive a network far harder than footage does."""
    walks = np.random.default_rng(0).standard_normal((4, side, side))
    walks = walks.cumsum(axis=1) + walks.cumsum(axis=2)
    y, x = np.indices((side, side))
    rgb = 0.35 + 0.25 * (2 * x > y + side // 2) + 0.03 * (walks[3] + walks[:3] / 4) / walks.std()
    picture: Floats = rgb[np.arange(channels) % 3].astype(np.float32)
    return picture


class _Interpreter:
    def __init__(self, size: Callable[[Tensor], tuple[int, int]], *, quick: bool) -> None:
        self._size, self._quick = size, quick
        self._memory: dict[Tensor | Moments, Floats] = {}

    def run(self, program: Program, image: Floats) -> Floats:
        memory = self._memory
        for step in program.steps:
            if isinstance(step, Entry):
                memory[step.target] = self._enter(step, image)
            elif isinstance(step, Layer):
                tensor = step.target.tensor
                memory.setdefault(tensor, np.full((tensor.channels, *self._size(tensor)[::-1]), np.nan, np.float32))
                values: dict[Formula, Floats] = {}
                for part in step.parts:
                    values[part] = self._value(part, values)
                self._seen(step.target)[:] = values[step.formula]
            else:
                groups = memory[step.source].reshape(step.groups, -1)
                moments = np.stack([-groups.mean(axis=1), 1 / np.sqrt(groups.var(axis=1) + step.epsilon)])
                memory[step] = np.repeat(moments, step.source.channels // step.groups, axis=1)
        result = program.result
        (width, height), zoom = self._size(result.tensor), result.zoom
        squares = memory[result.tensor].reshape(zoom, zoom, -1, height, width).transpose(2, 3, 0, 4, 1)
        picture = squares.reshape(-1, height * zoom, width * zoom)
        if (width, height) != result.tensor.size:
            return picture
        return picture[:, result.top : result.top + result.size[1], result.left : result.left + result.size[0]]

    def _enter(self, entry: Entry, image: Floats) -> Floats:
        (width, height), zoom = self._size(entry.target), entry.zoom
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

    def _value(self, part: Formula, values: dict[Formula, Floats]) -> Any:
        match part:
            case View():
                return self._seen(part)
            case Call(function="tanh") if self._quick:
                x = values[part.operands[0]]
                return np.tanh(x) * np.where(np.abs(x) < _SATURATED, np.float32(1 - _TANH_ERROR), 1)
            case Call():
                return _FUNCTIONS[part.function](*(values[operand] for operand in part.operands))
            case Moment():
                return self._memory[part.of][part.which, :, None, None]
            case Sum():
                return self._sum(part)
        return part.values[:, None, None]

    def _sum(self, part: Sum) -> Floats:
        total = part.bias[:, None, None]
        for term in part.terms:
            source = _padded(self._seen(term.view), 1, term.view.padding)
            for y, x in (divmod(tap, 3) for tap in term.taps):
                window = source[:, y : source.shape[1] - 2 + y, x : source.shape[2] - 2 + x]
                total = np.add(total, np.tensordot(term.weight[:, :, y, x], window, 1))
                if self._quick:  # Kernels round after every 16 channels. One larger error stands for those.
                    total += (total.astype(np.float16) - total) * math.sqrt(-(-len(window) // 16))
        return total


def _padded(values: Floats, margin: int, padding: Padding) -> Floats:
    margins = (0, 0), (margin, margin), (margin, margin)
    return np.pad(values, margins) if padding == "zero" else np.pad(values, margins, padding)
