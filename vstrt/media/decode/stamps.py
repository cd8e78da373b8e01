"""What a video track's timestamps mean, judged by its first packets, and times for frames that have none."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import av
from av import VideoFrame
from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from vstrt.media.clock import DEFAULT_RATE, Clock, exact, intended_rate
from vstrt.media.containers import has_flag
from vstrt.media.decode.demuxer import Demuxer

_MOST_PACKETS = 48
_MOST_BYTES = 2**26
_LONGEST_REORDER = 256
_DEEPEST_DECODER = 16
_MILLISECOND = Fraction(1, 1000)
_FASTEST_STATED = 1000
"""From this rate on, a container may be stating its clock."""
_REPEATING_CODECS = ("mpeg2video", "h264", "hevc", "vc1")
_FIELDS = {rate * times: 1 / (2 * rate) for rate in (Fraction(30000, 1001), Fraction(30)) for times in (1, 2)}
"""The rates that film is pulled down to, each with the half, or the third, of a film frame's time on the screen."""


class _Stamp(NamedTuple):
    pts: int | None
    dts: int | None
    duration: int


def _first_stamps(container: InputContainer, stream: VideoStream) -> tuple[list[_Stamp], bool]:
    """Those of the first packets, and whether the packets' own order is all that they tell."""
    packets, size = [], 0
    for packet in Demuxer(container):
        if packet.stream_index == stream.index:
            packets.append(packet)
            size += packet.size
            if len(packets) == _MOST_PACKETS or size > _MOST_BYTES:
                break
    stamps = [_Stamp(packet.pts, packet.dts, packet.duration or 0) for packet in packets]
    if not stream.cctx.reorder_depth:
        return stamps, False
    shown = [stamp.pts for stamp in stamps if stamp.pts is not None]
    if len(shown) < len(stamps):
        return stamps, all(stamp.dts is not None and stamp.pts in (None, stamp.dts) for stamp in stamps)
    return stamps, shown == sorted(shown) and _comes_out_of_order(stream, packets)


def _comes_out_of_order(stream: VideoStream, packets: Sequence[av.Packet[Any]]) -> bool:
    with suppress(av.FFmpegError):
        shown = (frame.pts or 0 for packet in (*packets, None) for frame in stream.cctx.decode(packet))
        return any(later < earlier for earlier, later in itertools.pairwise(shown))
    return False


def _steps(stamps: Sequence[_Stamp], tick: Fraction) -> list[Fraction]:
    """From each frame to the next."""
    times = sorted(stamp.pts for stamp in stamps if stamp.pts is not None)
    if len(times) < len(stamps):
        times = sorted(stamp.dts for stamp in stamps if stamp.dts is not None)
    elif times != [stamp.pts for stamp in stamps]:  # Frames that belong among the last may be still to come.
        times = [time for time in times if time <= (stamps[-1].dts or 0)]
    return [(later - earlier) * tick for earlier, later in itertools.pairwise(times)]


def _nominal_rate(stream: VideoStream, steps: Sequence[Fraction], tick: Fraction) -> Fraction:
    """The rate that most frames are likely to have. No timestamp is ever made from it where there is one."""
    stated, average = exact(stream.guessed_rate), exact(stream.average_rate)
    if not tick:  # The average is then only FFmpeg's default.
        stated = exact(stream.codec_rate) or stated
    elif average and not 0 < stated <= 2.5 * average:
        stated = average
    usual = sorted(steps)[len(steps) // 4 : len(steps) - len(steps) // 4]
    if tick and usual and usual[0] > 0:
        measured = len(usual) / sum(usual, Fraction(0))
        is_clock = not 0 < stated < _FASTEST_STATED and abs(measured - stated) > stated / 20
        is_too_slow = len(steps) >= 8 and max(steps) - min(steps) <= tick and measured > 1.2 * stated
        if is_clock or is_too_slow:
            return Fraction(round(measured)) if measured > 10 else intended_rate(measured)
    elif tick and stated >= _FASTEST_STATED:
        return DEFAULT_RATE
    return intended_rate(stated) if stated > 0 else DEFAULT_RATE


def _halves(steps: Sequence[Fraction], field: Fraction) -> list[int]:
    """Each step in half fields; 0 for one that is no whole number of them."""
    counts = [round(2 * step / field) for step in steps]
    return [n if abs(n * field / 2 - step) <= 2 * _MILLISECOND else 0 for n, step in zip(counts, steps, strict=True)]


def _is_film(halves: Sequence[int]) -> bool:
    return len(halves) >= 3 and set(halves) <= {4, 5, 6} and abs(sum(halves) - 5 * len(halves)) <= 3


@dataclass(frozen=True)
class Timebase:
    clock: Clock
    period: Fraction
    """A frame's usual duration. For film under pulldown it is the film's."""
    by_arrival: bool
    """The container has only decoding times: the nth frame out of the decoder is shown at the nth of them."""
    may_repeat: bool
    """Pulldown may come anywhere."""
    in_cadence: bool
    """The timestamps go 3:2, so it is pulldown with or without the flags."""

    @classmethod
    def of(cls, container: InputContainer, stream: VideoStream, *, may_read: bool) -> Self:
        """That of a stream. It uses up the container's first packets if it `may_read`."""
        tick = Fraction(0) if has_flag(container.format, Flags.no_timestamps) else exact(stream.time_base)
        is_avi = container.format.name == "avi"
        stamps, by_arrival = _first_stamps(container, stream) if may_read else ([], is_avi)
        by_arrival = by_arrival and bool(tick)
        steps = _steps(stamps, tick) if tick else [stamp.duration * exact(stream.time_base) for stamp in stamps]
        rate, coded = _nominal_rate(stream, steps, tick), intended_rate(exact(stream.codec_rate))
        start = stream.start_time
        if start is None and by_arrival and stamps:
            start = stamps[0].dts
        anchor, name = (start or 0) * tick, stream.cctx.codec.canonical_name
        field = _FIELDS.get(coded) or _FIELDS.get(rate)
        may_repeat = field is not None and name in _REPEATING_CODECS
        coded_field = 1 / (2 * (coded if coded in _FIELDS else rate))
        halves = _halves(steps, field or Fraction(1001, 60000))
        in_cadence = _is_film(halves) and 5 not in halves and (may_repeat or len(halves) >= 12)
        if in_cadence or (may_repeat and _is_film(halves)):
            field = field or Fraction(1001, 60000)
            clock = Clock(tick, 5 * field / 2, anchor, coded_field if may_repeat else None, field / 2)
            return cls(clock, 5 * field / 2, by_arrival, True, in_cadence)
        grid = field / 2 if field and name == "mpeg2video" else None
        clock = Clock(tick, 1 / rate, anchor, coded_field if name in _REPEATING_CODECS else None, grid)
        return cls(clock, 1 / rate, by_arrival, may_repeat, False)


def has_cadence(times: Sequence[Fraction]) -> bool:
    """Whether one of these rising times follows its neighbour as a film frame's does under pulldown."""
    steps = (later - earlier for earlier, later in itertools.pairwise(times))
    return any(1.2 * short < long < 2.1 * short for short, long in itertools.pairwise(steps))


class Arrivals:
    """Gives frames the decoding times of their track's packets, in the order in which the decoder shows them.

    A frame comes out as many packets late as the decoder reorders, which places it after a seek or a loss too.
    """

    def __init__(self, stream: VideoStream) -> None:
        self._decoder = stream.cctx
        self._times: deque[int | None] = deque(maxlen=_LONGEST_REORDER)
        self._count = 0

    def numbered(self, packets: Iterable[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
        for packet in packets:
            self._times.append(packet.dts if packet.pts is None else packet.pts)
            packet.pts = packet.dts = self._count
            self._count += 1
            yield packet

    def timed(self, frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
        """The frames of the `numbered` packets, each with its time as its pts."""
        place, rest = -1, iter(frames)
        opening = list(itertools.islice(rest, 1))
        if opening and opening[0].dts is None:  # All come as the decoder is drained, so they are the last.
            opening += itertools.islice(rest, _DEEPEST_DECODER)
            place = max(-1, self._count - len(opening) - 1)
        for frame in itertools.chain(opening, rest):
            own, depth = frame.pts or 0, self._decoder.reorder_depth
            place = max(place + 1, own if frame.key_frame else own - depth, (frame.dts or 0) - depth)
            back = self._count - place
            frame.pts = self._times[-back] if 0 < back <= len(self._times) else None
            yield frame
