"""Finds, stretch by stretch, which fields of a video show the same moment.

Fields are taken in the order of time. In video each is a picture of its own. Otherwise pictures last for a pattern of
fields, such as 2, 3 for telecined film. Each block of the picture votes on how a field fits its neighbours, and the
cheapest path through the patterns explains the votes. It may break at any field, as edits do.

Between two frames, one pair of opposite fields is `near`, a field apart in time, and the other is `far`, three apart.
In progressive video both are a frame apart, so they fit equally badly however fine the detail is.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from vstrt.media.filters import fields
from vstrt.media.filters.fields import Blocks, FieldOrder, Fields

type Cadence = Literal["progressive", "interlaced", "telecined", "shifted"]
"""Shifted is progressive video whose fields are each stored with one of the next picture."""
type Costs = NDArray[np.float64]

KINDS: tuple[Cadence, ...] = ("progressive", "interlaced", "telecined", "shifted")
ORDERS: tuple[FieldOrder, FieldOrder] = ("tff", "bff")

_PATTERNS = (2,), (2, 3), (1,), (2, 3, 3, 2)
_MOST_COLUMNS = 384
_FAINTEST_STRIPES, _SLOWEST_FADE = 3, 0.5
"""In levels, and in levels a frame."""
_SLIGHT_DRIFT, _UNEVEN = 0.03, 0.101
_MAYBE_DOUBLED, _LIKELY_DOUBLED, _SURELY_DOUBLED = 2, 4, 10
"""Video that tilts by two lines a field reaches 9."""
_BREAK, _TURN = 1.0, 3.0
"""What it costs to leave a pattern, and to change the field order."""
_UNEXPECTED = 0.02
"""What a field costs in any kind or order but the expected one. It decides where nothing moves."""
_SELDOM_SHIFTED = 0.1
"""What it costs besides to be shifted unexpectedly, as video that tilts by a line a field seems to be."""


class _Votes(NamedTuple):
    """What blocks say of a field and the two before it, or the price of each such vote."""

    whole: float = 0
    """Only a frame's own fields fit."""
    shifted: float = 0
    """Only the near ones do."""
    apart: float = 0
    """Neither do."""
    backwards: float = 1
    """The near ones fit worse than the far ones."""
    moved: float = 0
    """The field has changed far more than the frame's other one."""
    repeated: float = 0
    """It has changed far less."""


_PRICES = {
    (True, False): _Votes(shifted=3, apart=2),
    (False, True): _Votes(whole=3, apart=2),
    (False, False): _Votes(whole=0.8, shifted=0.8, repeated=0.8),
    (True, True): _Votes(whole=2, shifted=3, apart=2, moved=2),
}
"""By whether the frame's own fields show one moment, and whether the near ones do."""
_COMBED = 2.0
"""What it costs to call a frame whole that is plainly combed."""
_OUTRIGHT = 1.5
"""A cost grows faster above this, since to weave two moments is worse than any break."""


class Phase(NamedTuple):
    """A field's place in a pattern."""

    order: FieldOrder
    pattern: tuple[int, ...]
    picture: int
    """Which of the pattern's pictures it shows."""
    field: int
    """How many fields of that picture come before it."""

    def kind(self, half: int) -> Cadence:
        """The kind of video that it belongs to. `half` is 0 for a frame's first field, and 1 for its second."""
        if self.pattern == (2,):
            return "progressive" if self.field == half else "shifted"
        return "interlaced" if self.pattern == (1,) else "telecined"

    @property
    def lag(self) -> Fraction:
        """By how many fields it comes after the start of its picture, were the pattern's pictures equally long."""
        even = Fraction(self.picture * sum(self.pattern), len(self.pattern))
        return sum(self.pattern[: self.picture]) + self.field - even

    @property
    def following(self) -> "Phase":
        if self.field + 1 < self.pattern[self.picture]:
            return self._replace(field=self.field + 1)
        return self._replace(picture=(self.picture + 1) % len(self.pattern), field=0)


_PLACES = [
    Phase(order, pattern, picture, field)
    for order, pattern in itertools.product(ORDERS, _PATTERNS)
    for picture, length in enumerate(pattern)
    for field in range(length)
]
_BEFORE = {place.following: place for place in _PLACES}
_ORDER_OF = np.array([ORDERS.index(place.order) for place in _PLACES])
_KIND_OF = np.array([[place.kind(half) for place in _PLACES] for half in (0, 1)])
_RARITY = np.array([len(place.pattern) > 2 for place in _PLACES])


def _prices(place: Phase, half: int) -> _Votes:
    joins, joined = place.field > 0, _BEFORE[place].field > 0
    return _PRICES[(joins, joined) if half else (joined, joins)]


def _step(before: Phase, place: Phase, half: int) -> float:
    """Both places must agree on whether the earlier field joins the one before it."""
    if (before.field > 0) != (_BEFORE[place].field > 0):
        return np.inf
    if before.order != place.order:
        return np.inf if half or place.field else _TURN
    return 0 if before.following == place else _BREAK


_PRICE_OF = np.array([[_prices(place, half) for place in _PLACES] for half in (0, 1)])
_IS_WHOLE = np.array([[(place if half else _BEFORE[place]).field > 0 for place in _PLACES] for half in (0, 1)])
_STEPS = np.array([[[_step(before, place, half) for before in _PLACES] for place in _PLACES] for half in (0, 1)])


class Evidence(NamedTuple):
    """What a frame and the one before it show."""

    costs: Costs
    """For each of its two fields, how badly each place explains the votes."""
    combing: tuple[float, float] = (0, 0)
    """From 0 to 1, how plainly one of the frames is combed in a way that only each of the `ORDERS` explains."""
    motion: float = 0
    """From 0 to 1, how plainly they differ."""
    is_striped: bool = False
    """Stripes lie over the whole picture, so that a fade would pass for motion between the fields."""
    drift: tuple[float, float] = (0, 0)
    """See `_drift`."""
    unmatched: float = 0
    """Of the blocks that plainly show an order, the share that is combed even in the near fields' weave."""


NO_EVIDENCE = Evidence(np.zeros((2, len(_PLACES))), motion=1)
WHOLE = Evidence(np.where(_KIND_OF == "progressive", 0, 10 * _TURN), motion=1)
"""Of a frame that is known to be one picture."""


def _over(more: Blocks, less: Blocks) -> Blocks:
    """From 0 to 1, how clearly one mean square exceeds another. Detail and noise cancel."""
    clearly: Blocks = np.clip((more - 1.5 * less - 2) / 64, 0, 1) ** 0.75
    return clearly


class _Frame(NamedTuple):
    fields: Fields
    own: Blocks
    """How much its own two fields zigzag."""
    teeth: Blocks
    """From 0 to 1, how far that is beyond what its detail explains."""
    doubling: Blocks
    """Enlarged pixels that move up or down fit better one way round, as video does."""
    polarity: Blocks
    means: NDArray[np.float32]
    """The brightness of each field."""


def _drift(earlier: _Frame, later: _Frame, across: tuple[Blocks, Blocks], motion: Blocks) -> tuple[float, float]:
    """How far the bottom field is ahead along the motion: 0 in whole frames, and up to 1 or -1 in video.

    No block need be plainly combed, so this sees slow motion, and what a coder has smoothed. It is given for the
    blocks whose top field is the brighter, and the darker. Combing moves both, and stripes that fade only one.
    """
    detail = sum(it.fields.top_detail + it.fields.bottom_detail for it in (earlier, later)) / 4
    weight = motion / (motion + detail + 1) * (2 * motion > np.maximum(*across))
    ahead = weight * np.clip((across[1] - across[0]) / (motion + 1e-3), -1, 1) / (weight.sum() + 1)
    ahead *= np.maximum(earlier.doubling, later.doubling) < _LIKELY_DOUBLED
    polarity = earlier.polarity + later.polarity
    return 2 * float(ahead[polarity > 0].sum()), 2 * float(ahead[polarity < 0].sum())


def _is_striped(earlier: _Frame, later: _Frame, drift: tuple[float, float]) -> bool:
    """In a fade, the fields of video differ by half a frame's step, and those of film by a whole one or by none."""
    between, step = float(np.ptp(later.means)), float(np.abs(later.means - earlier.means).max())
    less, more = sorted(map(abs, drift))
    is_fade = step > _SLOWEST_FADE and more > max(_SLIGHT_DRIFT, 4 * less)
    is_uneven = is_fade and min(abs(between / step - share) for share in (0, 0.5, 1)) > _UNEVEN
    return is_uneven or between > 1.5 * step + _FAINTEST_STRIPES


def _evidence(earlier: _Frame, later: _Frame) -> Evidence:
    across = fields.combing(later.fields, earlier.fields), fields.combing(earlier.fields, later.fields)
    changes = fields.change(earlier.fields, later.fields)
    motion, doubt = np.maximum(*changes), 2 + later.own.size / 50
    # Stripes that fade also fit better one way round, but they change by less than they zigzag.
    leans = [_over(across[1 - order], across[order]) * (4 * motion > across[1 - order]) for order in (0, 1)]
    nearest, is_even = np.minimum(*across), 1 - np.maximum(*leans)
    # Fine detail that moves leans both ways at random, and only the surplus tells an order.
    sums = [float(lean.sum()) for lean in leans]
    surplus = [leans[order] * max(0, 1 - sums[1 - order] / (sums[order] or 1)) for order in (0, 1)]
    votes, combed = np.zeros((2, 2, len(_Votes._fields))), np.zeros((2, 2))
    for half, (split, own, teeth, doubling, *_) in enumerate((earlier, later)):
        detail, is_doubled = split.top_detail + split.bottom_detail, doubling > _SURELY_DOUBLED
        whole = np.maximum(_over(nearest, own) * is_even, _over(nearest, 4 * own) * (1 - teeth))
        blurred = _over(np.minimum(own, nearest), detail + 8) * is_even
        blurred *= max(0, 1 - 4 * whole.sum() / (blurred.sum() or 1))  # Too fast to show an order, or else stripes.
        for order in 0, 1:
            near, far = across[order], across[1 - order]
            change, other_change = changes[order ^ half], changes[1 - (order ^ half)]
            shifted = _over(np.minimum(own, far), near) * (4 * motion > far)
            apart = np.maximum(
                surplus[order] * ~is_doubled * (10 * (own - near) < far - near), blurred * (4 * change > own)
            )
            apart *= (1 - whole) * (shifted == 0)
            apart *= 3 * change > other_change
            moved, repeated = _over(change, other_change), _over(other_change, 8 * change)
            votes[half, order] = [each.sum() for each in (whole, shifted, apart, surplus[1 - order], moved, repeated)]
            combed[half, order] = (leans[order] * teeth * (1.5 * far > own)).sum()
    totals = votes[..., :3].sum(2).max(1) + votes[..., 3:].max((1, 2)) / 2
    costs = (votes[:, _ORDER_OF] * _PRICE_OF).sum(2) / (totals[:, None] + doubt)
    # Plain combing is not outvoted: titles in video may lie over film, and a coder smooths what moves little.
    plain = np.maximum(0, combed - 2 * combed[:, ::-1]) / (combed.sum(1, keepdims=True) + doubt)
    costs += _COMBED * plain[:, _ORDER_OF] * _IS_WHOLE
    drift = _drift(earlier, later, across, changes[0] + changes[1])
    moves = float(totals.max() / (totals.max() + doubt))
    costs += 4 * np.maximum(0, costs - _OUTRIGHT)
    tff, bff = combed.max(0) / (combed.max(0).sum() + doubt / 2)
    is_plain = np.maximum(*leans) == 1
    unmatched = float((is_plain & (nearest > 0.6 * detail + 16)).sum() / (is_plain.sum() + 1))
    return Evidence(costs, (tff, bff), moves, _is_striped(earlier, later, drift), drift, unmatched)


class Examiner:
    """Gives the evidence of frames of one size that are shown to it in a row."""

    def __init__(self) -> None:
        self._luma = fields.LumaReader()
        self._last: _Frame | None = None

    def __call__(self, frame: VideoFrame) -> Evidence:
        split = Fields.of(self._luma(frame), _MOST_COLUMNS)
        own, doubling = fields.combing(split, split), fields.doubling(split)
        detail = split.top_detail + split.bottom_detail
        usual = np.clip(np.median(own / (detail + 1)), 0.25, 0.55)  # From that of a clean picture to that of noise.
        teeth = _over(own, usual * detail) * (doubling < _MAYBE_DOUBLED)
        means = np.array([split.top.mean(), split.bottom.mean()])
        last, self._last = self._last, _Frame(split, own, teeth, doubling, fields.polarity(split), means)
        return NO_EVIDENCE if last is None else _evidence(last, self._last)

    def skip(self) -> None:
        """A frame is left out."""
        self._last = None


def _totals(window: Iterable[Evidence], steps: Costs, bias: Costs | float) -> Iterator[tuple[Costs, Costs]]:
    """Viterbi's recursion. For each field: the cost of each place by way of each earlier one, and the least of them."""
    totals = _UNEXPECTED / 10 * np.array([place.following[2:] != (0, 0) for place in _PLACES])  # Begin a pattern.
    for evidence in window:
        for step, cost in zip(steps, evidence.costs + bias, strict=True):
            ways = step + totals
            totals = ways.min(1) + cost
            yield ways, totals


def misfit(window: Sequence[Evidence], kinds: Collection[Cadence] = KINDS) -> float:
    """The cost of the cheapest path, if each field of any other kind counts as a break."""
    steps = np.maximum(_STEPS, _BREAK * ~np.isin(_KIND_OF, list(kinds))[..., None])
    return max((float(totals.min()) for _, totals in _totals(window, steps, 0)), default=0)


def places(window: Sequence[Evidence], kind: Cadence, order: FieldOrder | None) -> list[tuple[Phase, Phase]]:
    """Those of each frame's two fields on the cheapest path, where `kind` and `order` are expected."""
    bias = _UNEXPECTED * (1.0 * (kind != _KIND_OF) + (np.array(ORDERS)[_ORDER_OF] != order) + _RARITY)
    bias += _SELDOM_SHIFTED * (kind != "shifted") * (_KIND_OF == "shifted")
    # A shot's first frame shows its order only beside the next one.
    ahead = [np.array(each.combing[::-1])[_ORDER_OF] for each in (*window[1:], NO_EVIDENCE)]
    window = [it._replace(costs=it.costs + 5 * _UNEXPECTED * wrong) for it, wrong in zip(window, ahead, strict=True)]
    steps = list(_totals(window, _STEPS, bias))
    path = [int(steps[-1][1].round(9).argmin())]
    for ways, _ in reversed(steps[1:]):
        path.append(int(ways[path[-1]].round(9).argmin()))
    return [(_PLACES[first], _PLACES[second]) for first, second in itertools.batched(reversed(path), 2)]
