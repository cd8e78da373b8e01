"""Reads a container's packets, past holes and across jumps of its clock."""

import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags

from vstrt.media.clock import exact
from vstrt.media.containers import has_flag

_LONGEST_STEP = 10
_LONGEST_STEP_BACK = Fraction(1, 2)
_LONGEST_LAG = Fraction(3, 2)
"""Seconds by which sound may be stored after its picture."""
_OPENING = Fraction(3, 4)
"""Seconds in which every programme of a broadcast has begun."""
_PACKETS_OF_RUNNING = 512
_WILD = 600
"""Seconds from a frame's decoding to its showing that only damage explains."""
_MOST_TRIES = 4096
"""A demuxer that fails so often in a row is taken to be stuck."""


class Demuxer:
    """Every packet of a container, on a clock that does not jump.

    Broadcasts and joined recordings restart their timestamps. All tracks move by the same amount there.
    """

    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self.may_jump = has_flag(container.format, Flags.ts_discont)
        self.jumped = False
        self.failures = 0
        """How often it has met bytes that it could not read."""
        self._recent_shifts = deque([Fraction(0)], 4)
        self._shifts: dict[int, Fraction] = {}
        self._expected: dict[int, Fraction] = {}
        self._began: dict[int, Fraction] = {}
        self._pictures: set[int] = set()
        self._running: deque[int] = deque(maxlen=_PACKETS_OF_RUNNING)

    def __iter__(self) -> Iterator[av.Packet[Any]]:
        tries = 0
        while tries < _MOST_TRIES:
            try:
                for packet in self._container.demux():
                    if packet.size:
                        tries = 0
                        if self.may_jump:
                            self._mend(packet)
                        yield packet
                return
            except av.BlockingIOError:  # A transport stream has searched 64 KiB for its next packet.
                self.failures += 1
            except (av.InvalidDataError, av.EOFError, av.PermissionError, av.PatchWelcomeError, av.MemoryError):
                self.failures, tries = self.failures + 1, tries + 1

    def _mend(self, packet: av.Packet[Any]) -> None:
        index, tick, shift = packet.stream_index, exact(packet.time_base), self._recent_shifts[-1]
        if packet.dts is not None and packet.stream and packet.stream.type in ("video", "audio"):
            time = packet.dts * tick
            shift = self._shift_for(index, time, is_video=packet.stream.type == "video")
            if shift not in self._recent_shifts:
                self._recent_shifts.append(shift)
                self.jumped = True
            self._shifts[index] = shift
            self._expected[index] = time + shift + (packet.duration or 1) * tick
            self._running.append(index)
            self._began.setdefault(index, time + shift)
            if packet.stream.type == "video":
                self._pictures.add(index)
            if packet.pts is not None and abs(packet.pts - packet.dts) * tick > _WILD:
                packet.pts = None
        if steps := round(self._shifts.get(index, shift) / tick):
            packet.pts = None if packet.pts is None else packet.pts + steps
            packet.dts = None if packet.dts is None else packet.dts + steps

    def _shift_for(self, index: int, time: Fraction, *, is_video: bool) -> Fraction:
        """One that lets the track go on from its last packet, or else, after a pause, with a track that runs."""
        expected, shifts = self._expected.get(index), list(reversed(self._recent_shifts))
        if expected is not None:
            if abs(time + self._shifts[index] - expected) < _LONGEST_STEP_BACK:
                return self._shifts[index]
            for shift in (*shifts, self._shifts[index]):
                if -_LONGEST_STEP_BACK < time + shift - expected < _LONGEST_STEP:
                    return shift
        running = set(self._running)
        if expected is None and all(self._expected[each] - self._began[each] < _OPENING for each in running):
            return shifts[0]  # Each programme may have a clock of its own.
        pictures = running & self._pictures if is_video and expected is None else set()
        ends = [self._expected[each] for each in pictures or running]
        back = _LONGEST_STEP_BACK if pictures else _LONGEST_LAG
        for shift in shifts:
            if any(-back < time + shift - end < _LONGEST_STEP for end in ends) and time + shift > (
                expected or -math.inf
            ):
                return shift
        latest = max(ends) if pictures else self._expected[self._running[-1]]
        return (latest if expected is None or index not in running else expected) - time
