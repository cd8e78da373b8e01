"""Makes one layer of a convolution with no activation and the 1x1 that reads it, which saves a trip through memory."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vstrt.models.lowering.program import Layer, Step, Sum, Tensor, Term, View, inputs, with_leaves


def composed(steps: Sequence[Step], fits: Callable[[Sum], bool]) -> list[Step]:
    """The same last result, with no more multiplications. `fits` says whether one layer can do a sum."""
    readers = Counter(tensor for step in steps for tensor in inputs(step))
    linear: dict[Tensor, Layer] = {}
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Layer):
            for term in step.terms:
                if (maker := linear.get(term.view.tensor)) and (both := _joined(maker, step, term, fits)):
                    result.remove(maker)
                    step = both
            is_linear = isinstance(step.epilogue, Sum) and step.is_plain
            if is_linear and step.target.zoom == 1 and readers[step.target.tensor] == 1:
                linear[step.target.tensor] = step
        result.append(step)
    return result


def _joined(maker: Layer, reader: Layer, term: Term, fits: Callable[[Sum], bool]) -> Layer | None:
    """The reader, with the maker's terms in place of this one."""
    tensor = maker.target.tensor
    is_only_use = [view for view, _ in reader.reads if view.tensor is tensor] == [View(tensor)]
    if term.reach or not is_only_use or tensor in reader.vectors or reader.target.tensor.chunks > tensor.chunks:
        return None
    mixing = term.weight[:, :, 1, 1].astype(np.float64)  # So that every machine rounds to the same weights.
    first = (replace(each, weight=np.tensordot(mixing, each.weight, 1).astype(np.float32)) for each in maker.terms)
    terms = (*(each for each in first if each.weight.any()), *(each for each in reader.terms if each is not term))
    own = Sum(terms, (reader.bias + mixing @ maker.bias).astype(np.float32))
    both = Layer(reader.target, with_leaves(reader.epilogue, lambda part: own if isinstance(part, Sum) else part))
    return both if terms and both.is_plain and fits(own) else None
