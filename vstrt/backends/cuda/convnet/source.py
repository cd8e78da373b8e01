"""What the kernels in kernels/ are compiled with, and the tables that they read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vstrt.backends.cuda.convnet.chain import Chain, eight_bit_operands, reach, reaches
from vstrt.backends.cuda.device.nvrtc import Defines
from vstrt.models.lowering.nodes import SOFTPLUS, Floats, Scalar
from vstrt.models.lowering.program import (
    EXACT,
    Expression,
    InputLayer,
    Layer,
    Levels,
    Operation,
    Sum,
    Values,
    Vector,
    View,
)

PADDINGS = {"zero": "ZEROS", "reflect": "REFLECT", "edge": "EDGE"}
PRECISE_TANH = Scalar("1 - __fdividef(2, 1 + __expf(2 * x))")
_COUNT_BASE = 1.5 * 2**23
"""See bytes.cuh."""

type Pointer = View | Layer | Levels
"""What a kernel is given the address of: a view's first pixel, a layer's table, or a `zero_pixel`."""


@dataclass(frozen=True)
class ChainSource:
    """What a chain's kernel is compiled and called with. Its weights and tensors are not in the `defines`."""

    defines: Defines
    pointers: tuple[Pointer, ...]


def chain_source(chain: Chain) -> ChainSource:
    pointers: dict[Pointer, int] = {}
    shape, all_rings, is_winograd = chain.shape, chain.rings.values(), chain.shape.rows == 2
    rings = {view: f"R{index}" for index, view in enumerate(chain.rings)}
    lines, loads, stores, start = [], [], [], 0
    for view, ring in chain.rings.items():
        levels = view.tensor.levels
        storage = "HALVES" if not levels else "BYTES_AND_HALVES" if levels.exact else "ONLY_BYTES"
        lines.append(f"using {rings[view]} = Ring<{start}, {view.tensor.pitch}, {chain.depth(ring)}, {storage}>;")
        start += chain.ring_chunks(ring)
        if ring.stored and not is_winograd:
            stores.append(f"Store<{rings[view]}, {ring.lag + 1}, {_index(pointers, view)}, {view.zoom}>")
        elif not ring.maker:
            outside = _index(pointers, levels) if levels and ring.zero_outside and view.padding == "zero" else -1
            where = f"{_index(pointers, view)}, {view.zoom}, {PADDINGS[view.padding]}, {outside}"
            loads.append(f"Load<{rings[view]}, {ring.lag}, {ring.need}, {where}>")
    layers = {layer: f"L{index}" for index, layer in enumerate(chain.layers)}
    for layer, name in layers.items():
        ring, terms, word, table = chain.rings[layer.target], [], 0, _index(pointers, layer)
        layer, slope = _before_rounding(layer)
        for term in layer.terms:
            taps, chunks = sum(1 << tap for tap in term.taps), term.chunks
            terms.append(f"Term<{rings[term.view]}, {taps}, {word}, {chunks.start}, {len(chunks)}>")
            word += 0 if is_winograd else term.work
        epilogue = epilogue_source(layer, partial(_read, layer, word + 1, rings, pointers), precise=chain.shape.precise)
        levels_word = word + 1 + len(layer.constants) + 2 * len(eight_bit_operands(layer))
        scales_word = levels_word + 2 * bool(layer.target.tensor.levels) + (slope is not None)
        sums, counts = reaches(layer)
        lines.append(
            f"struct {name} {{ using Into = {rings[layer.target]}; using Terms = {_list(terms)}; enum {{ "
            f"LAG = {ring.lag}, NEED = {ring.need}, REACH = {reach(layer)}, ZERO_OUTSIDE = {ring.zero_outside:d}, "
            f"CHUNKS = {layer.target.tensor.chunks}, SUMS_REACH = {sums}, COUNTS_REACH = {counts}, "
            f"LEAKY = {slope is not None:d}, ZOOM = {layer.target.zoom}, "
            f"TENSOR = {_index(pointers, layer.target) if is_winograd and ring.stored else -1}, "
            f"TABLE = {table}, BIAS = {word}, LEVELS = {levels_word}, SCALES = {scales_word}, "
            f"WORDS = {scales_word + 4 * (counts >= 0)} }}; "
            f"template <class In> __device__ static unsigned epilogue(In in) {{ {epilogue} }} }};"
        )
    kind = "WinogradLayer" if is_winograd else "Layer"
    groups = [_list([f"{kind}<{layers[layer]}>" for layer in group]) for group in chain.groups]
    lines += [f"using {name} = Transfers<{', '.join(each)}>;" for name, each in (("Loads", loads), ("Stores", stores))]
    lines.append(f"using WarpGroups = {_list(groups)};")
    defines: Defines = {
        "ROWS": shape.rows,
        "RUN": shape.run,
        "SPLIT": shape.split,
        "SEGMENTS": shape.segments,
        "WARP_GROUPS": shape.groups,
        "BLOCKS": shape.blocks,
        "CRAMPED": chain.is_cramped,
        "AHEAD": shape.ahead,
        "PRODUCERS": shape.producers,
        "SUM": "float4" if shape.precise else "uint2",
        "EXCHANGE": start,
        "EXCHANGE_CHUNKS": chain.exchange_chunks,
        "HALO": chain.halo,
        "FIRST_CURSOR": min(ring.lag - ring.need for ring in all_rings) // shape.rows * shape.rows,
        "LAST_CURSOR": max(ring.lag + max(ring.need, ring.stored and not is_winograd) for ring in all_rings),
        "POINTERS": len(pointers),
        "PLAN": " ".join(lines),
    }
    return ChainSource(defines, tuple(pointers))


def _before_rounding(layer: Layer) -> tuple[Layer, Floats | None]:
    """Less an activation that the rounding to bytes does on its way, and the slope if that is leaky."""
    if levels := layer.target.tensor.levels:
        match layer.epilogue:
            case Operation("leaky", (x, Values(slope))):
                return Layer(layer.target, x), slope
            case Operation("max", (x, Values(floor))) if not (floor.any() or levels.zero.any() or levels.exact):
                return Layer(layer.target, x), None
    return layer, None


def _index(pointers: dict[Pointer, int], pointer: Pointer) -> int:
    return pointers.setdefault(pointer, len(pointers))


def _list(items: list[str]) -> str:
    return f"List<{', '.join(items)}>"


def _read(
    layer: Layer, first_constant: int, rings: dict[View, str], pointers: dict[Pointer, int], part: Expression
) -> str:
    """What a chain's epilogue says for a part that comes from memory; see `Operands` in layer.cuh."""
    match part:
        case View() if part.tensor.levels:
            word = first_constant + len(layer.constants) + 2 * eight_bit_operands(layer).index(part)
            return f"dequantised_pair(in.template bytes<{rings[part]}>(), in.words + {word})"
        case View():
            return f"in.template at<{rings[part]}>()"
        case Vector():
            return f"in.vector({_index(pointers, View(part.tensor))})"
        case Operation():
            views = [each for each in part.operands if isinstance(each, View)]
            squares = " + ".join(f"in.template squares<{rings[view]}, {view.tensor.channels}>()" for view in views)
            return f"in.root_mean({squares}, {sum(view.tensor.channels for view in views)})"
    return f"in.words[{first_constant + layer.constants.index(part)}]"


def epilogue_source(layer: Layer, read: Callable[[Expression], str], *, precise: bool) -> str:
    """The body of a function of `in`, which has the operands. `read` spells the parts that come from memory."""
    names: dict[Expression, str] = {}
    statements = []
    for part in layer.parts:
        match part:
            case Sum():
                value = "in.sum"
            case Operation("tanh", (Operation(inner, (x,)),)) if inner == SOFTPLUS and not precise:
                value = f"tanh_softplus_pair({names[x]})"
            case Operation("mul", (x, Operation("fma", (Operation("tanh", (half,)) as tanh, *factors)))) if _is_silu(
                x, half, factors
            ):
                value = f"fma_pair({names[half]}, {names[tanh]}, {names[half]})"
            case Operation("leaky", (x, Values(slope) as factor)) if not np.ptp(slope) and slope[0] <= 1:
                value = f"max_pair({names[x]}, mul_pair({names[x]}, {names[factor]}))"  # An instruction shorter.
            case Operation() if part.function != "rms":
                function = PRECISE_TANH if precise and part.function == "tanh" else part.function
                operands = ", ".join(names[operand] for operand in part.operands)
                if isinstance(function, Scalar):
                    value = f"scalar_pair([](float x, float y) {{ return {function.code}; }}, {operands})"
                else:
                    value = f"{function}_pair({operands})"
            case Values() if part not in layer.constants:
                value = f"{0x10001 * int(halves(part.values).view(np.uint16)[0]):#x}u"
            case _:
                value = read(part)
        names[part] = f"v{len(names)}"
        statements.append(f"unsigned {names[part]} = {value};")
    result, channels = names[layer.epilogue], layer.target.tensor.channels
    if channels % 8 and any(isinstance(part, Operation) and isinstance(part.function, Scalar) for part in layer.parts):
        result = f"without_spare({result}, in.channel(), {channels})"  # NaN there would pass through zero weights.
    return f"{' '.join(statements)} return {result};"


def _is_silu(x: Expression, half: Expression, factors: Sequence[Expression]) -> bool:
    """Whether x * (tanh(half) * factor + factor) is half * tanh(half) + half, which is an instruction shorter."""
    match half:
        case Operation("mul", (operand, factor)) if operand == x:
            return all(isinstance(each, Values) and (each.values == 0.5).all() for each in (factor, *factors))
    return False


def halves(values: NDArray[np.float32]) -> NDArray[np.float16]:
    with np.errstate(over="ignore"):  # The check against the reference finds it.
        return values.astype(np.float16)


def layer_table(layer: Layer) -> NDArray[np.uint32]:
    """[chunk of the output][word][lane]; see layer.cuh."""
    layer, slope = _before_rounding(layer)
    tensor, bias, words = layer.target.tensor, layer.bias, []
    spare = 0, -tensor.channels % 8

    def for_lanes(values: Floats, size: type[np.floating] = np.float16) -> NDArray[np.uint32]:
        """A lane's two channels, as one word of halves or as two of floats."""
        padded = np.pad(values, spare).astype(np.float32)
        own = (halves(padded) if size is np.float16 else padded).view(np.uint32).reshape(tensor.chunks, 4, -1)
        return np.tile(own.transpose(0, 2, 1), 8)

    unit = next((part.unit for part in layer.parts if isinstance(part, Sum)), None)
    start = np.full(tensor.channels, _COUNT_BASE)
    for term in layer.terms:
        if levels := term.levels:
            assert unit is not None
            whole = np.rint(term.weight * levels.step[:, None, None] / unit[:, None, None, None])
            start += whole.sum(axis=(2, 3), dtype=float) @ levels.zero
            weight = _in_byte_order(whole.astype(np.int8).transpose(0, 2, 3, 1))
        else:
            own = term.weight
            if levels := term.view.tensor.levels:
                own = halves(own * 255 * levels.step[:EXACT, None, None]).astype(np.float32)
                bias = bias - own[:, :, 1, 1].astype(float) @ halves(levels.zero[:EXACT] / 255)
            weight = np.pad(halves(own).transpose(0, 2, 3, 1), (*[(0, 0)] * 3, (0, -own.shape[1] % 8)))
        rows = np.ascontiguousarray(weight).view(np.uint32).reshape(tensor.channels, 9, -1)[:, term.taps]
        matrices = np.pad(rows, (spare, (0, 0), (0, 0))).reshape(tensor.chunks, 8, -1, 4)
        words.append(matrices.transpose(0, 2, 1, 3).reshape(tensor.chunks, -1, 32))
    words += map(for_lanes, (bias, *(part.values for part in layer.constants)))
    for view in eight_bit_operands(layer):
        assert view.tensor.levels
        words += map(for_lanes, (-1024 - view.tensor.levels.zero, view.tensor.levels.step))
    if tensor.levels:
        scale, zero = 1 / (255 * tensor.levels.step), tensor.levels.zero / 255
        factors = (scale, zero) if slope is None else (scale * (1 + slope) / 2, zero, scale * (1 - slope) / 2)
        words += map(for_lanes, factors)
    if unit is not None:
        words += (for_lanes(each, np.float32) for each in (unit, bias - start * unit))
    return np.concatenate(words, axis=1)


def zero_pixel(levels: Levels) -> NDArray[np.uint8]:
    """A pixel of an eight-bit tensor that stands for zeros."""
    return np.pad(_in_byte_order(levels.zero.astype(np.uint8)), (0, 16 * levels.exact))


def _in_byte_order[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    """With its last axis, the channels, in whole chunks; see bytes.cuh."""
    *others, channels = values.shape
    padded = np.pad(values, (*((0, 0) for _ in others), (0, -channels % 16)))
    return padded.reshape(*others, -1, 2, 4, 2).swapaxes(-3, -2).reshape(*others, -1)


def input_defines(entry: InputLayer) -> Defines:
    numbers = np.stack([entry.scale, entry.shift, entry.outside], axis=1).tolist()
    channels = [
        "{" + ", ".join([*map(str, place), *(f"{number.hex()}f" for number in own)]) + "}"
        for place, own in zip(entry.places.tolist(), numbers, strict=True)
    ]
    return {
        "CHANNELS": ", ".join(channels),
        "COUNT": len(channels),
        "CHUNKS": entry.target.chunks,
        "ZOOM": entry.zoom,
        "REPEAT": entry.repeat,
        "PADDING": PADDINGS[entry.padding],
    }
