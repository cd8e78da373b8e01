"""The timestamps of a picture's packets, kept so that the file need not be read again for them."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import av

_NONE = -(2**63)


class Timestamps:
    """In the order of decoding: each packet's presentation time, or else its decoding time, or None."""

    def __init__(self, parts: "Iterable[Timestamps]" = ()) -> None:
        self._ticks = array("q")
        self.lack_presentation_times = False
        for part in parts:
            self._ticks.extend(part._ticks)
            self.lack_presentation_times |= part.lack_presentation_times

    def add(self, packet: av.Packet[Any]) -> None:
        self.lack_presentation_times |= packet.pts is None
        self._ticks.append(next(each for each in (packet.pts, packet.dts, _NONE) if each is not None))

    def __iter__(self) -> Iterator[int | None]:
        return (None if each == _NONE else each for each in self._ticks)

    def __len__(self) -> int:
        return len(self._ticks)
