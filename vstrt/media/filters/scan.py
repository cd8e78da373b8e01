"""Tells progressive, interlaced and telecined video apart by its pictures, whatever its flags say."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from vstrt.media.clock import Timed
from vstrt.media.filters import patterns
from vstrt.media.filters.fields import FieldOrder
from vstrt.media.filters.patterns import KINDS, ORDERS, Cadence, Evidence, Examiner, misfit
from vstrt.media.filters.telecine import is_pal

type ScanKind = Cadence | Literal["unknown", "mixed"]

BURST = 12
"""Frames in a row that show a whole pattern of pulldown twice."""

_PLAIN_IN_ALL, _PLAIN_IN_A_BURST, _PLAIN_IF_DISPUTED = 2, 4, 7
"""So many plainly combed frames are proof. It takes most where other frames seem combed in the other order."""
_COMBED_BY_CHANCE, _COMBED_THROUGHOUT = 0.06, 0.12
"""Shares of the frames. The larger is proof even if the rest of the picture looks whole."""
_OUTWEIGHS = 4.0
_DRIFT, _DRIFT_AS_FLAGGED = 0.1, 0.07
"""So much on average is proof. Progressive video reaches 0.05, where noisy enlarged pixels move down."""
_STEADY = 3.3
"""In standard errors, how far from none it must be."""
_SOME_COMBING, _SOME_OF_THE_MOTION = 0.5, 0.04
"""So many combed frames, and such a share of the moving ones besides, bear out a flag."""
_MUCH_COMBING, _SOME_DRIFT, _FAIRLY_STEADY = 0.2, 0.03, 2.5
"""So does such a share of the frames, if the drift agrees, though fine detail is combed in the other order."""
_LEAST_GAIN, _SURE_GAIN = 1.0, 4.0
"""By how much a kind must cheapen the path through a burst to count, and through all of them to be proof."""
_LEAST_SHARE = 0.05
_UNMATCHED = 0.005
"""Shifted film has less. Video that tilts by a line a field looks shifted in parts, and to weave it would halve it."""
_UNEXPLAINED, _UNEXPLAINED_IF_SHIFTED = 0.7, 0.45
"""If moving frames cost more than this on any path, they are taken for video, which loses nothing."""
_WEIGHTS: dict[Cadence, float] = {"progressive": 4, "interlaced": 1, "telecined": 1.5, "shifted": 4}
"""With these, a burst of any kind gains about as much."""


class Scan(NamedTuple):
    """How a video's fields lie in time."""

    kind: ScanKind = "unknown"
    order: FieldOrder | None = None
    """Which field is first, if the pictures are combed."""
    flag: FieldOrder | None = None
    """Which the file says is first, if it says that there are fields."""
    commonest: Cadence = "progressive"
    period: Fraction | None = None
    """The duration of the combed frames. Under soft pulldown the others last longer."""
    is_sampled: bool = False
    """Not every frame was seen."""

    def is_film(self, period: Fraction) -> bool:
        """Whether `--ivtc` suits it."""
        return self.kind == ("shifted" if is_pal(period) else "telecined")


class _Burst(NamedTuple):
    evidence: Sequence[Evidence]
    duration: Fraction
    """Of its usual frame."""


def _surplus(window: Sequence[Evidence], outweighs: float = _OUTWEIGHS) -> float:
    """How many frames' combing one order explains, well beyond those that the other explains."""
    combing = np.sum([each.combing for each in window], 0)
    return float(combing.max() - outweighs * combing.min())


def _combed_order(window: Sequence[Evidence]) -> FieldOrder:
    return ORDERS[int(np.sum([each.combing for each in window], 0).argmax())]


def _order(window: Sequence[Evidence]) -> FieldOrder:
    """That of the combing where it is plain, and else that of the cheapest path."""
    if _surplus(window) >= _PLAIN_IN_ALL:
        return _combed_order(window)
    return statistics.mode(first.order for first, _ in patterns.places(window, "telecined", None))


def _is_striped(window: Sequence[Evidence]) -> bool:
    return 3 * sum(each.is_striped for each in window) > len(window)


def _is_combed(window: Sequence[Evidence], least: float) -> bool:
    return _surplus(window) >= least and misfit(window, ["progressive"]) > misfit(window) + _SURE_GAIN / 2


def _drifts(window: Sequence[Evidence], order: FieldOrder, least: float, steady: float) -> bool:
    drift = np.array([each.drift for each in window]) * (1 if order == "tff" else -1)
    return bool(np.all(drift.sum(0) > np.maximum(least * len(window), steady * np.linalg.norm(drift, axis=0))))


def _bears_out(window: Sequence[Evidence], flag: FieldOrder) -> bool:
    """Whether the pictures, which prove nothing alone, are combed as the file says that they are."""
    combing = np.sum([each.combing for each in window], 0)
    agreeing, opposed = combing if flag == "tff" else combing[::-1]
    if agreeing <= opposed or misfit(window, ["progressive"]) < misfit(window) + _LEAST_GAIN:
        return False
    if agreeing >= _MUCH_COMBING * len(window) and _drifts(window, flag, _SOME_DRIFT, _FAIRLY_STEADY):
        return True
    is_some = _surplus(window) >= _SOME_COMBING + _SOME_OF_THE_MOTION * sum(each.motion for each in window)
    return is_some and _drifts(window, flag, 0, 0)


def _pervading_order(window: Sequence[Evidence], flag: FieldOrder | None) -> FieldOrder | None:
    """One that shows throughout, though the combing is too faint or too local for any path to need it."""
    if not window or _is_striped(window):
        return None
    if _surplus(window, _OUTWEIGHS / 2) >= _PLAIN_IN_ALL + _COMBED_THROUGHOUT * len(window):
        return _combed_order(window)
    for order in ORDERS:
        if _drifts(window, order, _DRIFT_AS_FLAGGED if order == flag else _DRIFT, _STEADY):
            return order
    return flag if flag and _bears_out(window, flag) else None


def _gain(window: Sequence[Evidence], kind: Cadence) -> float:
    """How much worse the pictures are explained without a kind."""
    gain = misfit(window, set(KINDS) - {kind}) - misfit(window)
    return gain if gain >= _LEAST_GAIN else 0


def shown_orders(bursts: Sequence[Sequence[Evidence]]) -> list[FieldOrder]:
    """The field orders of which there is proof, the commonest first. Progressive video has none."""
    every = list(itertools.chain(*bursts))
    if not every or _is_striped(every):
        return []
    least = _PLAIN_IN_A_BURST if _surplus(every) > 0 else _PLAIN_IF_DISPUTED
    proof = [burst for burst in bursts if _is_combed(burst, least) and not _is_striped(burst)]
    if not proof and _is_combed(every, _PLAIN_IN_ALL + _COMBED_BY_CHANCE * len(every)):
        proof = [every]
    if not proof:  # Nothing but pulldown has a pattern of five fields, however faint the combing is.
        gains = [_gain(burst, "telecined") for burst in bursts]
        proof = list(itertools.compress(bursts, gains)) if sum(gains) >= _SURE_GAIN else []
    return [order for order, _ in Counter(map(_order, proof)).most_common()]


def _bursts(runs: Iterable[Iterable[Timed]]) -> Iterator[_Burst]:
    for run in runs:
        examine = Examiner()
        for batch in itertools.batched(((examine(timed.frame), timed.duration) for timed in run), BURST):
            evidence, durations = zip(*batch, strict=True)
            yield _Burst(evidence, statistics.median_low(durations))


def scan_of(runs: Iterable[Iterable[Timed]], period: Fraction, flag: FieldOrder | None = None) -> Scan:
    """Each run is frames in a row, of one size. `period` is their nominal duration, and `flag` what the file says."""
    bursts = list(_bursts(runs))
    every = [each for burst in bursts for each in burst.evidence]
    shown = shown_orders([burst.evidence for burst in bursts])
    if not (orders := shown or list(filter(None, [_pervading_order(every, flag)]))):
        return Scan("progressive" if any(_gain(burst.evidence, "progressive") for burst in bursts) else "unknown")
    combed = max(bursts, key=lambda burst: sum(max(each.combing) for each in burst.evidence))
    stored = min(period, period * 4 / 5, period * 2, key=lambda each: abs(each - combed.duration))
    gains = dict.fromkeys(KINDS, 0.0)
    for burst, kind in itertools.product(bursts, KINDS):
        is_soft_pulldown = kind == "progressive" and burst.duration > stored * 9 / 8
        gains["telecined" if is_soft_pulldown else kind] += _WEIGHTS[kind] * _gain(burst.evidence, kind)
    unexplained = misfit(every) / sum(each.motion for each in every)  # A run's first frame counts as moving.
    if not gains["telecined"] and (not shown or unexplained > _UNEXPLAINED):
        return Scan("interlaced", orders[0], commonest="interlaced", period=stored)
    if unexplained > _UNEXPLAINED_IF_SHIFTED or statistics.mean(each.unmatched for each in every) > _UNMATCHED:
        gains["interlaced"], gains["shifted"] = gains["interlaced"] + gains["shifted"], 0
    least = max(_SURE_GAIN, _LEAST_SHARE * sum(gains.values()))
    likeliest = max(KINDS[1:], key=gains.__getitem__)
    kinds = {likeliest, *(kind for kind in KINDS if gains[kind] >= least)}
    is_one_kind = len(kinds) == 1 or kinds == {"progressive", "shifted"}
    turns = likeliest == "interlaced" and len(orders) > 1
    commonest = max(kinds, key=lambda kind: (gains[kind], kind))
    return Scan(likeliest if is_one_kind and not turns else "mixed", orders[0], commonest=commonest, period=stored)
