"""The few chains that are worth timing, and the quickest way through a program. It needs no GPU."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from vstrt.backends.cuda.convnet.chain import BlockShape, Chain, last_reads, longest_chain, reaches
from vstrt.backends.cuda.convnet.gemm import Gemm
from vstrt.backends.cuda.convnet.launches import Launch
from vstrt.backends.cuda.convnet.siblings import MOST_SIBLINGS, Siblings, are_siblings
from vstrt.backends.cuda.convnet.wide import Wide, suits_winograd
from vstrt.backends.cuda.convnet.winograd import LEAST_SHARED_BYTES, winograd_chains, winograd_layers
from vstrt.errors import VstrtError
from vstrt.models.lowering.program import Layer, Program, Step, inputs

_WARPS = 8
"""On a multiprocessor, when each has all the registers that a warp can have."""
_LEAST_BALANCE = 0.7
"""Of the groups' mean work to the most. Below it, too many warps wait."""
_ENOUGH_BLOCKS = 200
"""To keep a large GPU busy."""


def candidates(
    program: Program, shared_bytes: int, *, precise: bool, mixed: bool = False, least_pixels: int = 0
) -> dict[int, list[Chain | Siblings]]:
    """For each step that is a layer, launches that start with it. One has that layer alone, or with its siblings.

    If `mixed`, the layers that suit Winograd, which have most of the work, add up in FP16 whatever `precise` says.
    Layers of fewer than `least_pixels` are left to gemm.cu, whose tiles then follow the size.
    """
    steps, last_read = program.steps, last_reads(program.steps, program.result.tensor)
    winograd = set() if (precise and not mixed) or least_pixels else winograd_layers(program, shared_bytes)
    found: dict[int, list[Chain | Siblings]] = {}
    for start, layer in enumerate(steps):
        if not isinstance(layer, Layer):
            continue
        if least_pixels and (not layer.is_plain or math.prod(layer.size) < least_pixels):
            found[start] = [Gemm((layer,), precise, _ENOUGH_BLOCKS)]
            continue
        if not layer.is_plain:
            found[start] = [unchained(steps, start, shared_bytes, precise=precise, mixed=mixed)]
            continue
        if layer in winograd:
            found[start] = [*winograd_chains(program, start, last_read, shared_bytes, winograd)]
            continue
        found[start] = []
        splits = [] if layer.size == (1, 1) else _splits(layer, precise)  # A gate's one pixel is not worth timing.
        for split, (groups, most) in product(splits, ((1, 1), (1, 6), (2, 8), (4, 8))):
            by_length: dict[int, Chain] = {}  # Of shapes that get as far, the first is the best.
            for shape in _shapes(split, groups, precise, bytes_too=reaches(layer)[1] >= 0):
                chain = longest_chain(steps, start, last_read, shape, shared_bytes, most, winograd)
                if chain and (most == 1 or (len(chain.layers) > 1 and _is_efficient(chain))):
                    by_length.setdefault(len(chain.layers), chain)
                    if most == 1:
                        break
            found[start] += [by_length[length] for length in sorted(by_length)[:2]]
        if not any(len(chain.layers) == 1 for chain in found[start]):
            least = BlockShape(1, layer.target.tensor.chunks, 1, 1, 1, 1, precise)
            if not (chain := longest_chain(steps, start, last_read, least, shared_bytes, 1)):
                raise VstrtError("one of its layers does not fit this GPU's registers and shared memory")
            found[start].append(chain)
    return found


def unchained(steps: Sequence[Step], start: int, shared_bytes: int, *, precise: bool, mixed: bool = False) -> Siblings:
    """The launch of a layer that no chain takes, and of the siblings that follow it."""
    layers: list[Layer] = []
    for step in steps[start : start + MOST_SIBLINGS]:
        if not isinstance(step, Layer) or any(each.target.tensor in inputs(step) for each in layers):
            break
        if layers and not (are_siblings(layers[0], step) and suits_winograd(layers[0]) == suits_winograd(step)):
            break
        layers.append(step)
        if len(layers) == 1 and (alone := Gemm((step,), precise)).is_diagonal:
            return alone
    if suits_winograd(layers[0]) and shared_bytes >= LEAST_SHARED_BYTES:
        return Wide(tuple(layers), precise and not mixed, shared_bytes)
    return Gemm(tuple(layers), precise)


def layer_by_layer(program: Program, shared_bytes: int, *, precise: bool, mixed: bool = False) -> list[Launch]:
    """Launches that need no timing."""
    launches = candidates(program, shared_bytes, precise=precise, mixed=mixed)
    return quickest(program, launches, lambda chain: len(chain.layers) ** 2)


def _splits(layer: Layer, precise: bool) -> list[int]:
    """The fewest warps that can hold the layer's weights, and the next fewest, which never win for 3x3 in bytes."""
    chunks = layer.target.tensor.chunks
    splits = sorted({-(-chunks // share) for share in (1, 2, 3, 4) if chunks % share == 0 or chunks in (5, 7)})
    shapes = (BlockShape(2, split, 1, 1, 1, 1, precise) for split in splits)
    fitting = [shape.split for shape in shapes if shape.registers_for([layer]) <= shape.registers]
    _, reach_in_bytes = reaches(layer)
    return fitting[: 1 if reach_in_bytes > 0 else 2]


def _shapes(split: int, groups: int, precise: bool, *, bytes_too: bool) -> Iterator[BlockShape]:
    if groups == 1:
        for run, warps, ahead in product((4, 3, 2) if bytes_too else (4, 2), (16, 12, _WARPS), (2, 1)):
            yield BlockShape(run, split, 1, 1, warps // split, ahead, precise)
        yield BlockShape(2, split, 1, 1, max(1, _WARPS // 2 // split), 1, precise)
    elif _WARPS % (split * groups) == 0:
        for run in 4, 3, 2:
            yield BlockShape(run, split, _WARPS // (split * groups), groups, 1, 1, precise)


def _work(layer: Layer) -> int:
    return sum(term.work for term in layer.terms) * layer.target.tensor.chunks


def _is_efficient(chain: Chain) -> bool:
    """Whether its groups have about as much work each, and suit its heaviest layer."""
    shape, loads = chain.shape, [sum(map(_work, group)) for group in chain.groups]
    suitable = _splits(max(chain.layers, key=_work), shape.precise)[: 1 if shape.groups > 1 else 2]
    return shape.split in suitable and sum(loads) >= _LEAST_BALANCE * len(loads) * max(loads)


def quickest(
    program: Program, chains: Mapping[int, Sequence[Chain | Siblings]], cost: Callable[[Chain | Siblings], float]
) -> list[Launch]:
    """The launches that run every step once, at the least cost."""
    rest: dict[int, tuple[float, list[Launch]]] = {len(program.steps): (0, [])}
    for start, step in reversed(list(enumerate(program.steps))):
        if isinstance(step, Layer):
            chain = min(chains[start], key=lambda chain: cost(chain) + rest[start + len(chain.layers)][0])
            total, launches = rest[start + len(chain.layers)]
            rest[start] = total + cost(chain), [chain, *launches]
        else:
            rest[start] = rest[start + 1][0], [step, *rest[start + 1][1]]
    return rest[0][1]
