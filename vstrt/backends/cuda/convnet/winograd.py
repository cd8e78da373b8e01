"""Which layers winograd.cuh makes, in what chains, and with what tables. It needs no GPU."""

from collections.abc import Iterator
from itertools import product, zip_longest

import numpy as np
from numpy.typing import NDArray

from vstrt.backends.cuda.convnet.chain import BlockShape, Chain, longest_chain, reach
from vstrt.backends.cuda.convnet.source import halves
from vstrt.models.lowering.program import Layer, Program, Step, Tensor, inputs

WINOGRAD = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.float32) / 2
"""Makes four rows of weights of three; see winograd.cuh."""
LEAST_SHARED_BYTES = 100 << 10
"""Of a multiprocessor. Only Turing has less, and it cannot copy in the background either."""
_CHUNKS = 6, 8
"""Narrower layers have too few products to pay for the transforms, and wider ones' weights fit no registers."""
_WARPS = 4


def winograd_layers(program: Program, shared_bytes: int) -> set[Layer]:
    """They are rounded unlike others, so the choice rests on no timing."""
    steps = program.steps if shared_bytes >= LEAST_SHARED_BYTES else ()
    pairs = zip_longest(steps, steps[1:])
    return {step for step, after in pairs if isinstance(step, Layer) and _suits(step) and not _leads(step, after)}


def _suits(layer: Layer) -> bool:
    if not layer.is_plain or layer.norms or [len(term.taps) for term in layer.terms] != [9]:
        return False
    tensors = layer.target.tensor, *(view.tensor for view, _ in layer.reads)
    return len(tensors) <= 3 and all(tensor.chunks in _CHUNKS and not tensor.levels for tensor in tensors)


def _leads(layer: Layer, after: Step | None) -> bool:
    """Whether a 1x1 layer reads it next. One trip to memory for both saves more than Winograd would."""
    return isinstance(after, Layer) and after.is_plain and not reach(after) and layer.target.tensor in inputs(after)


def winograd_chains(
    program: Program, start: int, last_read: dict[Tensor, int], shared_bytes: int, layers: set[Layer]
) -> Iterator[Chain]:
    """Step `start` alone, and with the next if that suits too."""
    for count, arrangements in (1, [(1, 3), (2, 1), (1, 1)]), (2, [(1, 1)]):
        shapes = (
            BlockShape(run, _WARPS, segments, count, blocks, 1, rows=2)
            for (segments, blocks), run in product(arrangements, (8, 4))
        )
        chains = (longest_chain(program.steps, start, last_read, each, shared_bytes, count, layers) for each in shapes)
        if chain := next(filter(None, chains), None):
            yield chain


def winograd_table(layer: Layer) -> NDArray[np.float16]:
    """See winograd.cuh."""
    (term,), tiles = layer.terms, layer.target.tensor.chunks // 2
    head, lanes = tiles // 2 * 2, np.arange(8)
    pairs = np.concatenate([head * lanes + tile if tile < head else 8 * head + lanes for tile in range(tiles)])
    order, spare = (2 * pairs[:, None] + (0, 1)).ravel(), (0, -len(layer.bias) % 16)
    weight = np.pad(WINOGRAD @ term.weight, (spare, (0, -term.weight.shape[1] % 16), (0, 0), (0, 0)))[order]
    # Outputs are [tile][half][lane / 4], and inputs [slice][half][lane % 4][2].
    matrices = weight.reshape(tiles, 2, 8, -1, 2, 4, 2, 12).transpose(7, 3, 0, 2, 5, 4, 1, 6)
    vectors = (np.pad(each, spare)[order] for each in (layer.bias, *(part.values for part in layer.constants)))
    return halves(np.concatenate([matrices.ravel(), *vectors]))
