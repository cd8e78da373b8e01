"""Timestamps that a container rounded come back onto the nominal grid, and no others move."""

from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from vstrt.media.clock import Clock

TICKS = st.sampled_from([Fraction(1, 1000), Fraction(1, 90000), Fraction(1001, 30000), Fraction(1, 50)])
PERIODS = st.sampled_from([Fraction(1001, 24000), Fraction(1, 25), Fraction(1, 2000), None])


@given(TICKS, PERIODS, st.integers(-99, 99), st.integers(-(10**4), 10**9))
def test_a_time_within_a_tick_of_the_grid_is_on_it(tick, period, first, timestamp):
    anchor, right = first * tick, timestamp * tick
    if period and period >= tick:
        even = anchor + round((right - anchor) / period) * period
        right = even if abs(even - right) <= (tick if period >= 3 * tick else tick / 2) else right
    assert Clock(tick, period, anchor).time(timestamp) == right
