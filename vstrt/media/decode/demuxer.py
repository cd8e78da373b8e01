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
            except (av.InvalidDataError, av.EOFError, av.PermissionError, av.PatchWelcomeError):
                self.failures, tries = self.failures + 1, tries + 1

    def _mend(self, packet: av.Packet[Any]) -> None:
        index, tick, shift = packet.stream_index, exact(packet.time_base), self._recent_shifts[-1]
        if packet.dts is not None and packet.stream and packet.stream.type in ("video", "audio"):
            time = packet.dts * tick
            if (expected := self._expected.get(index)) is not None:
                shifts = (self._shifts[index], *reversed(self._recent_shifts))
                fitting = (each for each in shifts if -_LONGEST_STEP_BACK < time + each - expected < _LONGEST_STEP)
                shift = next(fitting, expected - time)
                if shift not in self._recent_shifts:
                    self._recent_shifts.append(shift)
                    self.jumped = True
            self._shifts[index] = shift
            self._expected[index] = time + shift + (packet.duration or 1) * tick
        if steps := round(self._shifts.get(index, shift) / tick):
            packet.pts = None if packet.pts is None else packet.pts + steps
            packet.dts = None if packet.dts is None else packet.dts + steps
