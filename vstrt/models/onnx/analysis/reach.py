"""How far a traced graph sees, and where it takes means of the whole picture. What is not known to be local is not."""

import math
from fractions import Fraction
from typing import NamedTuple

from onnx import NodeProto

from vstrt.models.onnx.analysis.geometry import SLIDING, traced_geometry
from vstrt.models.onnx.analysis.trace import Trace
from vstrt.models.onnx.edit import ELEMENTWISE, attribute, needs

NORMS = frozenset({"GroupNormalization", "InstanceNormalization"})
_GLOBAL_POOLS = {"GlobalAveragePool", "GlobalMaxPool"}
_REDUCTIONS = {"ReduceMean", "ReduceSum", "ReduceL2", "ReduceSumSquare", "ReduceMax", "ReduceMin"}
_PER_PIXEL = ELEMENTWISE | {
    "BatchNormalization", "Cast", "CastLike", "Ceil", "Cos", "Dropout", "Equal", "Exp", "Floor", "Greater", "Identity",
    "Less", "Log", "Pow", "Reciprocal", "Round", "Sign", "Sin", "Sqrt",
}  # fmt: skip
_RESIZE_TAPS = {"nearest": 0, "linear": 1, "cubic": 2}
_LARGEST_SHUFFLE = 32


class Side(NamedTuple):
    """How a side of the picture lies in a tensor. Place i of its `axis` is in cell `i // inner % cells`."""

    axis: int
    """Counted from the end."""
    cells: int
    inner: int = 1
    step: Fraction = Fraction(1)
    """Each cell's width, in input pixels."""
    before: Fraction | float = 0
    """How many input pixels before itself a cell sees; and `after`, behind it."""
    after: Fraction | float = 0

    def wider(self, before: float, after: float) -> "Side":
        return self._replace(before=self.before + before * self.step, after=self.after + after * self.step)

    def divided(self, cells: int, step: Fraction) -> "Side":
        """Into other cells. Each part of a cell sees all that the cell saw."""
        rest = max(self.step - max(step, Fraction(1)), Fraction(0))
        return Side(self.axis, cells, 1, step, self.before + rest, self.after + rest)


class Reach(NamedTuple):
    field: int | None
    """How many input pixels from an output pixel the input matters, other than through `means`. None is unbounded."""
    means: dict[str, dict[int, Side]]
    """By their result, the nodes that take in a whole side: across (0), down (1) or both, as it lies in their input."""


def reach_of(trace: Trace) -> Reach:
    farthest: Fraction | float = 0
    means: dict[str, dict[int, Side]] = {}
    for index, axis in enumerate((-1, -2)):
        sides: dict[str, Side | None] = {"input": Side(axis, trace.tensors["input"].dims[axis])}
        """None where it is lost. A tensor that does not vary along the side is left out."""
        for node in trace.nodes:
            if not any(name in sides for name in needs(node)):
                continue
            side = _merged(node, sides, trace)
            if side and _takes_in_all(node, side, trace):
                means.setdefault(node.output[0], {})[index] = side
                farthest = max(farthest, side.before, side.after)
                if node.op_type not in NORMS:
                    continue
            elif side:
                side = _through(node, side, [name in sides for name in node.input], trace)
            sides |= dict.fromkeys(node.output, side)
        last = sides.get("output")
        farthest = max(farthest, last.before, last.after) if last and last.axis == axis else math.inf
    return Reach(math.ceil(farthest) if math.isfinite(farthest) else None, means)


def _merged(node: NodeProto, sides: dict[str, Side | None], trace: Trace) -> Side | None:
    """Of all its operands. A plane such as a position code, which every tile would start anew, makes it unbounded."""
    own = [sides[name] for name in needs(node) if name in sides]
    known = [side for side in own if side]
    is_number = node.op_type in _REDUCTIONS and trace.tensors[node.output[0]].shape == ()
    if len(known) < len(own) or not (trace.tensors[node.output[0]].dims or is_number):
        return None
    if node.op_type == "GridSample":  # Its result lies as its grid does, or for a constant grid as its picture.
        cells = trace.tensors[node.output[0]].dims[axis := known[-1].axis + (node.input[1] in sides)]
        return Side(axis, cells, 1, known[-1].step * known[-1].cells / cells, math.inf, math.inf) if axis < 0 else None
    if len({(side.axis, side.inner) for side in known}) > 1:
        return None
    side = max(known, key=lambda side: side.cells)
    side = side._replace(before=max(each.before for each in known), after=max(each.after for each in known))
    others = [name for name in needs(node) if name not in sides and node.op_type in ELEMENTWISE | {"Concat"}]
    varies = any(_length(name, side.axis, trace) > 1 for name in others)
    return side.wider(math.inf, math.inf) if varies or any(each.cells != side.cells for each in known) else side


def _length(name: str, axis: int, trace: Trace) -> int:
    """Along an axis, before the tensor was expanded."""
    maker = trace.makers.get(name)
    if maker and maker.op_type in ("Expand", "ConstantOfShape"):
        return _length(maker.input[0], axis, trace) if maker.op_type == "Expand" else 1
    return (*[1] * -axis, *trace.tensors[name].dims)[axis]


def reduced_axes(node: NodeProto, trace: Trace) -> list[int]:
    """Those of its input that a reduction, a global pool or a norm takes in, counted from the end."""
    rank = len(trace.tensors[node.input[0]].dims)
    unnamed = range(0 if attribute(node, "noop_with_empty_axes") else rank)
    axes = (trace.ints(node, "axes", 1) or unnamed) if node.op_type.startswith("Reduce") else range(2, rank)
    return sorted(axis % rank - rank for axis in axes)


def _takes_in_all(node: NodeProto, side: Side, trace: Trace) -> bool:
    if node.op_type == "AveragePool":
        return tuple(attribute(node, "kernel_shape")) == trace.tensors[node.input[0]].dims[2:] and (
            trace.tensors[node.output[0]].dims[2:] == (1, 1)
        )
    if node.op_type in NORMS and any(trace.tensors[name].value is None for name in node.input[1:]):
        return False  # Tiles share a norm only if its scale and its shift are constants.
    return node.op_type in NORMS | _GLOBAL_POOLS | _REDUCTIONS and side.axis in reduced_axes(node, trace)


def _through(node: NodeProto, side: Side, follows: list[bool], trace: Trace) -> Side | None:
    """`follows` says which of its operands have the side."""
    operator, axis = node.op_type, side.axis
    before, after = trace.tensors[node.input[0]].dims, trace.tensors[node.output[0]].dims
    if operator in _PER_PIXEL or operator == "GridSample":
        return side
    if operator == "Concat":
        return side if attribute(node, "axis") % len(after) - len(after) != axis else None
    if operator == "ScatterND" and not follows[1]:
        return side if trace.tensors[node.input[2]].dims[axis:][:1] == (before[axis],) else None
    if any(follows[1:]) or len(before) < -axis:
        return None
    if operator in ("Reshape", "Squeeze", "Unsqueeze", "Flatten"):
        return _reshaped(side, before, after)
    if operator == "Transpose":
        order = [*(attribute(node, "perm") or range(len(after))[::-1])]
        return side._replace(axis=order.index(len(after) + axis) - len(after))
    if operator.startswith("Reduce"):
        dropped = [] if len(after) == len(before) else reduced_axes(node, trace)
        return None if axis in reduced_axes(node, trace) else side._replace(axis=axis + sum(a > axis for a in dropped))
    if operator in ("Split", "Gather", "LayerNormalization", "RMSNormalization", "MatMul", "Softmax"):
        own = attribute(node, "axis", 0 if operator in ("Split", "Gather") else -1) % len(before) - len(before)
        if own == axis or (own < axis and operator not in ("Split", "Gather")):
            return None
        return side._replace(axis=axis + (len(before) - len(after)) * (own > axis))
    if operator in ("Expand", "Tile"):
        return side if after[axis] == before[axis] else None
    if side.cells != before[axis]:
        return None
    moved = _moved(node, side, after[axis], trace) if len(after) == len(before) else None
    return moved and moved._replace(cells=after[axis])


def _reshaped(side: Side, before: tuple[int, ...], after: tuple[int, ...]) -> Side | None:
    """Old exports spell a pixel shuffle as Reshape, Transpose, Reshape, and a group norm works on a flat tensor."""
    stride = side.inner * math.prod(before[side.axis :][1:])
    for axis in range(-len(after), 0):
        own, span = math.prod(after[axis:][1:]), math.prod(after[axis:])
        if after[axis] == 1:
            continue
        if span == stride * side.cells and 1 / _LARGEST_SHUFFLE <= own / stride <= _LARGEST_SHUFFLE:
            return side._replace(axis=axis).divided(after[axis], side.step * own / stride)
        if stride % own == 0 and span % (stride * side.cells) == 0:
            return side._replace(axis=axis, inner=stride // own)
    return None


def _moved(node: NodeProto, side: Side, cells: int, trace: Trace) -> Side | None:
    """By an operator that works along the side."""
    dims = trace.tensors[node.input[0]].dims
    if node.op_type in ("Pad", "Slice"):
        shift = shift_of(node, len(dims) + side.axis, side.cells, trace)
        return None if shift is None else side.wider(shift, -shift)
    if len(dims) != 4 or side.axis < -2:
        return None
    if node.op_type in ("DepthToSpace", "SpaceToDepth"):
        return side.divided(cells, side.step * side.cells / cells)
    if node.op_type in SLIDING:
        return _through_window(node, side, trace)
    return _through_resize(node, side, cells) if node.op_type in ("Resize", "Upsample") else None


def _through_window(node: NodeProto, side: Side, trace: Trace) -> Side:
    own = traced_geometry(node, 4 + side.axis, trace)
    if node.op_type == "ConvTranspose":
        cells = -(-max(own.span - own.stride, own.before) // own.stride)
        return side.wider(cells, cells).divided(side.cells, side.step / own.stride)
    if attribute(node, "auto_pad", "").startswith("SAME"):  # Its padding depends on the size.
        return side.wider(own.span // 2, own.span // 2)._replace(step=side.step * own.stride)
    return side.wider(own.before, own.span - own.before - own.stride)._replace(step=side.step * own.stride)


def _through_resize(node: NodeProto, side: Side, cells: int) -> Side:
    mode, coordinates = attribute(node, "mode", "nearest"), attribute(node, "coordinate_transformation_mode")
    ratio = Fraction(cells, side.cells)
    taps: float = _RESIZE_TAPS.get(mode, 2) * (ratio.denominator if attribute(node, "antialias") else 1)
    rounding = attribute(node, "nearest_mode", "round_prefer_floor")
    if 1 not in (ratio.numerator, ratio.denominator) or coordinates in ("align_corners", "tf_crop_and_resize"):
        taps = math.inf
    elif not taps and coordinates is not None and (coordinates == "asymmetric") != (rounding == "floor"):
        taps = 1
    return side.wider(taps, taps).divided(cells, side.step / ratio)


def shift_of(node: NodeProto, axis: int, length: int, trace: Trace) -> int | None:
    """By how many cells a Pad or a Slice moves the picture along an axis; None if it does more than move it."""
    amounts = trace.ints(node, "pads" if node.op_type == "Pad" else "starts", 1)
    if amounts is None or attribute(node, "mode") == "wrap":
        return None
    rank = len(trace.tensors[node.input[0]].dims)
    axes = [a % rank for a in trace.ints(node, "axes", 3) or range(min(len(amounts), rank))]
    if axis not in axes:
        return 0
    index = axes.index(axis)
    if node.op_type == "Pad":
        return amounts[index]
    steps = trace.ints(node, "steps", 4)
    return None if steps and steps[index] != 1 else -slice(amounts[index], None).indices(length)[0]
