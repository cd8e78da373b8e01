"""Decides, from measures alone, which fields of telecined video belong together and which frames repeat.

Every frame keeps its top field. With the top field first, the film frames A to D are spread as

    top     A B B C D
    bottom  A B C D D

and with the bottom field first the two rows change places. Edits break this pattern at any frame.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PREVIOUS, OWN, NEXT = range(3)
"""Whose bottom field a frame takes."""

# A state is a place in the pattern: five with the top field first, and five with the bottom field first.
_MATCH = np.array([OWN, OWN, PREVIOUS, PREVIOUS, OWN, OWN, OWN, NEXT, NEXT, OWN])
_TOP_REPEATS = np.isin(np.arange(10), (2, 9))
_BOTTOM_REPEATS = np.isin(np.arange(10), (4, 7))
_COMES_FROM = np.array([4, 0, 1, 2, 3, 9, 5, 6, 7, 8])

_REPEAT_WEIGHT = 6.0
_BREAK_COST = 5.0
_REPEATED = 0.4  # The most that a repeated field changes, as a share of the motion around it.
_CODING_NOISE = 2.0
_SLIGHT_EXCESS = 3.0
_FEW_BLOCKS = 2
_SHARE_OF_STRIPES = 0.05


class Measure(NamedTuple):
    """One frame. The first two are by whose bottom field is taken; see `fields`."""

    excess: Sequence[float]
    combed: Sequence[int]
    blocks: int
    top_change: float
    """The RMS difference from the frame before, in the block where it is largest."""
    bottom_change: float


class Verdict(NamedTuple):
    match: int
    combed: bool
    """No field fits."""
    worth: tuple[bool, bool, bool, float]
    """The frame for which this is lowest is missed least."""


def _likeliest_states(costs: NDArray[np.float64]) -> list[int]:
    """Viterbi's path through costs of frames x states."""
    totals, steps = np.zeros(len(_MATCH)), []
    for cost in costs:
        going_on, broken = totals[_COMES_FROM], totals.min() + _BREAK_COST
        steps.append(np.where(going_on <= broken, _COMES_FROM, totals.argmin()))
        totals = np.minimum(going_on, broken) + cost
    path = [int(totals.argmin())]
    for step in reversed(steps[1:]):
        path.append(int(step[path[-1]]))
    return path[::-1]


def _best_match(excess: Sequence[float]) -> int:
    """In a progressive picture that pans by a line, both neighbours look smoother than the frame's own field."""
    for one, other in (PREVIOUS, NEXT), (NEXT, PREVIOUS):
        if 2 * excess[one] + _SLIGHT_EXCESS < min(excess[OWN], excess[other]):
            return one
    return OWN


def judge(window: Sequence[Measure], wanted: range, *, pulldown: bool) -> list[Verdict]:
    """Verdicts on the frames `wanted` of a window. Without `pulldown`, no pattern is expected."""
    changes = np.array([(each.top_change, each.bottom_change) for each in window])
    motion = np.sort(changes.max(1))[-4:][0]  # Not the largest, which may be a cut or the clip's start.
    moved = np.minimum(1, changes / (motion + _CODING_NOISE))
    excess = np.array([each.excess for each in window])
    unrepeated = moved[:, :1] * _TOP_REPEATS + moved[:, 1:] * _BOTTOM_REPEATS
    misfit = excess[:, _MATCH] / (excess.max(1, keepdims=True) + _SLIGHT_EXCESS)
    path = _likeliest_states(_REPEAT_WEIGHT * unrepeated + misfit)

    def in_pattern(number: int) -> bool:
        near = range(max(1, number - 2), min(len(path), number + 3))
        unbroken = all(path[each - 1] == _COMES_FROM[path[each]] for each in near)
        return pulldown and unbroken and all(unrepeated[each, path[each]] < _REPEATED for each in near)

    def verdict(number: int) -> Verdict:
        measure, state = window[number], path[number]
        match, combed = int(_MATCH[state]), False
        if not in_pattern(number) or measure.combed[match] > max(_FEW_BLOCKS, _SHARE_OF_STRIPES * measure.blocks):
            match = _best_match(measure.excess)
            combed = measure.combed[match] >= _FEW_BLOCKS
        new = bool(moved[number, 0] >= _REPEATED)
        # A held drawing repeats too, but to drop one of its frames would shorten it.
        expected = not new and bool(_TOP_REPEATS[state]) and in_pattern(number)
        after_cut = number > 0 and measure.top_change > 2 * (motion + _CODING_NOISE)
        return Verdict(match, combed, (not expected, new, not (new and (combed or after_cut)), measure.top_change))

    return [verdict(number) for number in wanted]
