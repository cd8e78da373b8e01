"""Which of several devices gets a frame. Pure: it is told how they stand."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

_RUN = 4
"""Frames in a row for the fastest device. Each change of device encodes one source frame a second time."""


class Load(NamedTuple):
    queued: int
    cost: float
    """Seconds for a frame; 0 if not known yet."""


class Scheduler[Device]:
    """Deals runs of frames, each to the device that will be free first, with a length that suits its speed."""

    def __init__(self) -> None:
        self._device: Device | None = None
        self._source: Hashable = None
        self._length = self._dealt = 0

    def deal(self, loads: Mapping[Device, Load], source: Hashable) -> Device:
        """The device for a frame. A run may double at most, to keep those with one left `source` together."""
        device = self._device
        if device is None or device not in loads or self._dealt >= self._length * (2 if source == self._source else 1):
            known = [load.cost for load in loads.values() if load.cost]
            fastest = min(known, default=1.0)
            device = min(loads, key=lambda d: (loads[d].queued * (loads[d].cost or fastest), loads[d].cost))
            self._length, self._dealt = max(1, round(_RUN * fastest / (loads[device].cost or fastest))), 0
        self._device, self._source = device, source
        self._dealt += 1
        return device
