"""How vstrt 0.1.0 timed a track. A job that it began must go on so, or the rest would not meet its segments."""

from fractions import Fraction

from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from vstrt.media.clock import DEFAULT_RATE, Clock, exact, intended_rate
from vstrt.media.decode.source import has_flag
from vstrt.media.decode.stamps import Timebase


def plain_timebase(container: InputContainer, stream: VideoStream) -> Timebase:
    """The decoder's timestamps as they come, with no regard for pulldown or the order of arrival."""
    guessed, average = exact(stream.guessed_rate), exact(stream.average_rate)
    if average and not 0 < guessed <= 2.5 * average:
        guessed = average
    period = 1 / (intended_rate(guessed) if 0 < guessed < 1000 else DEFAULT_RATE)
    tick = Fraction(0) if has_flag(container.format, Flags.no_timestamps) else exact(stream.time_base)
    clock = Clock(tick, period, (stream.start_time or 0) * tick, grid=tick if period < 3 * tick else None)
    return Timebase(clock, period, by_arrival=False, may_repeat=False, in_cadence=False)
