"""Reads a container's packets, past holes and across jumps of its clock."""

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
        self._latest: Fraction | None = None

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
            shift = self._shift_for(index, time)
            if shift not in self._recent_shifts:
                self._recent_shifts.append(shift)
                self.jumped = True
            self._shifts[index] = shift
            self._expected[index] = end = time + shift + (packet.duration or 1) * tick
            self._latest = end if self._latest is None else max(end, self._latest)
            if packet.pts is not None and abs(packet.pts - packet.dts) * tick > _WILD:
                packet.pts = None
        if steps := round(self._shifts.get(index, shift) / tick):
            packet.pts = None if packet.pts is None else packet.pts + steps
            packet.dts = None if packet.dts is None else packet.dts + steps

    def _shift_for(self, index: int, time: Fraction) -> Fraction:
        """One that lets the track go on from its last packet, or else, after a pause, with the other tracks."""
        if self._latest is None:
            return self._recent_shifts[-1]
        expected, shifts = self._expected.get(index), list(reversed(self._recent_shifts))
        if expected is not None:
            if abs(time + self._shifts[index] - expected) < _LONGEST_STEP_BACK:
                return self._shifts[index]
            for shift in (*shifts, self._shifts[index]):
                if -_LONGEST_STEP_BACK < time + shift - expected < _LONGEST_STEP:
                    return shift
        for shift in shifts:
            if abs(time + shift - self._latest) < _LONGEST_STEP and (expected is None or time + shift > expected):
                return shift
        if expected is None or self._latest - expected > _LONGEST_STEP:
            expected = self._latest
        return expected - time
