"""Tells progressive, interlaced and telecined video apart by its pictures, whatever its flags say.

Between two frames, one pair of opposite fields is a field apart in time and the other is three. In progressive video
both are a frame apart, so they fit equally badly however fine the detail is.
"""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from av import VideoFrame

from vstrt.media.filters import fields
from vstrt.media.filters.fields import Fields, Order
from vstrt.media.filters.telecine import is_pal

type ScanKind = Literal["unknown", "progressive", "interlaced", "telecined", "shifted"]
"""Shifted is progressive video whose fields are each stored with one of the next picture."""

BURST = 11
"""Frames in a row that show a whole pattern of pulldown twice."""

_ORDERS: tuple[Order, Order] = ("tff", "bff")
_LEAST_VOTES = 3
_CLEARLY = 3
_LEAST_EXCESS = 6.0
_LEAST_EXCESS_A_BLOCK = 0.03
_LEAST_CHANGE = 1.0
_MANY_BLOCKS = 8
_MOST_COLUMNS = 384


class Scan(NamedTuple):
    """How a video's fields lie in time."""

    kind: ScanKind = "unknown"
    order: Order | None = None
    """Which field is first, if the pictures show it."""
    flag: Order | None = None
    """Which the file says is first, if it says that there are fields."""

    def is_film(self, period: Fraction) -> bool:
        return self.kind == ("shifted" if is_pal(period) else "telecined")


class _Pair(NamedTuple):
    """What two frames in a row show."""

    order: Order | None
    whole: bool
    """The later frame's own fields fit better than any others."""
    combed: bool
    mended: bool
    """It is combed, and a field of the earlier frame cures that."""
    repeated: Literal["top", "bottom"] | None


def _pair(earlier: Fields, later: Fields) -> _Pair:
    changes = fields.change(earlier, later)
    motion = changes[0] + changes[1]
    ways = (later, earlier), (earlier, later), (later, later)
    weaves = [fields.combing(*way) for way in ways]
    least = _LEAST_EXCESS + _LEAST_EXCESS_A_BLOCK * motion.size
    across = fields.excess(*weaves[:2])
    near = int(across[1] < across[0])
    near_excess, own_excess = fields.excess(weaves[near], weaves[2])
    near_combed, own_combed = (fields.combed_blocks(*ways[it], weaves[it], motion) for it in (near, 2))
    whole = near_excess > 2 * own_excess + least / 2 and 2 * own_combed <= near_combed
    ordered = not whole and across[1 - near] > _CLEARLY * across[near] + least
    # Where detail hides combing, most of the picture must show that the fields are apart in time.
    widely = np.count_nonzero(weaves[1 - near] > 1.5 * weaves[near] + 2) > max(_MANY_BLOCKS, motion.size / 4)
    top, bottom = (math.sqrt(change.mean()) for change in changes)
    repeats = 2 * min(top, bottom) < max(top, bottom) > _LEAST_CHANGE
    return _Pair(
        _ORDERS[near] if ordered else None,
        whole,
        ordered and bool(own_combed > 1 or widely),
        own_excess > _CLEARLY * near_excess + least and 4 * near_combed <= own_combed,
        ("top" if top < bottom else "bottom") if repeats else None,
    )


def _burst(pairs: Sequence[_Pair]) -> Scan:
    repeated = [pair.repeated for pair in pairs]
    for order, (first, second) in zip(_ORDERS, itertools.permutations(("top", "bottom")), strict=True):
        pattern = [first, None, second, None, None]
        if any(repeated == (pattern * 3)[phase : phase + BURST - 1] for phase in range(5)):
            return Scan("telecined", order)
    votes = Counter(pair.order for pair in pairs)
    order, other = sorted(_ORDERS, key=votes.__getitem__, reverse=True)
    whole = sum(pair.whole for pair in pairs)
    if votes[order] < max(_LEAST_VOTES, whole, 4 * votes[other]) or sum(pair.combed for pair in pairs) < 2:
        return Scan("progressive" if whole >= _LEAST_VOTES else "unknown", None)
    if sum(pair.mended for pair in pairs) > 0.8 * votes[order]:
        return Scan("shifted", order)
    return Scan("telecined" if {"top", "bottom"} <= set(repeated) else "interlaced", order)


def scan_of(bursts: Iterable[Sequence[VideoFrame]]) -> Scan:
    """Each burst is frames in a row, of one size. Video counts as combed if a quarter of the moving bursts are."""
    luma = fields.Luma()
    measured = ((Fields.of(luma(frame), _MOST_COLUMNS) for frame in burst) for burst in bursts)
    found = [_burst(list(itertools.starmap(_pair, itertools.pairwise(burst)))) for burst in measured]
    combed, whole = [each for each in found if each.order], sum(each.kind == "progressive" for each in found)
    if not combed or 3 * len(combed) < whole:
        return Scan("progressive" if whole else "unknown", None)
    return Scan(statistics.mode(each.kind for each in combed), statistics.mode(each.order for each in combed))
