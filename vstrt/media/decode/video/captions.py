"""Closed captions that ride in the video, as text with times."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.subtitles.subtitle import AssSubtitle

from vstrt.media.info import Captions
from vstrt.media.tracks.info import Cue

_ATSC = re.compile(rb"GA94\x03(?<=[\x31\xb2]GA94\x03)")
"""After its code of registration in H.264, HEVC and AV1, or the start code of user data in MPEG-2."""
_DVD = re.compile(rb"\0\0\x01\xb2CC\x01\xf8")
_HEAD = 4096
"""They come before the picture's own data."""
_LONGEST_BLOCK = 192
_REORDERED = 32
_ERASE = bytes([0xFC, 0x94, 0x2C])
_TICK = Fraction(1, 1000)
_OVERRIDES = re.compile(r"\{[^}]*\}")


def are_of_a_dvd(data: memoryview) -> bool:
    """Whether a packet of MPEG-2 has those of its whole group of pictures, which are left to the decoder."""
    return bool(_DVD.search(data, 0, _HEAD))


def in_packet(data: memoryview, *, is_escaped: bool) -> bytes:
    """The caption data of a video packet, three bytes for each pair of characters."""
    found = b""
    for match in _ATSC.finditer(data, 0, _HEAD):
        block = bytes(data[match.end() : match.end() + _LONGEST_BLOCK])
        block = block.replace(b"\0\0\3", b"\0\0") if is_escaped else block
        if block and block[0] & 0x40:
            found += block[2 : 2 + 3 * (block[0] & 31)]
    return found


class _Channel:
    """One of CC1 to CC4. FFmpeg's decoder would mix them, so each has its own, and is passed off as CC1."""

    def __init__(self) -> None:
        self._decoder = av.CodecContext.create("cc_dec", "r")
        self._decoder.pkt_timebase = _TICK
        self._origin: Fraction | None = None
        self.cues: list[Cue] = []

    def feed(self, time: Fraction, data: bytes) -> None:
        self._origin = origin = time if self._origin is None else self._origin
        packet = av.Packet(data)
        packet.pts, packet.time_base = round((time - origin) / _TICK), _TICK
        with suppress(av.FFmpegError):
            if shown := self._decoder.decode2(packet):
                start = origin + Fraction(shown.pts, av.time_base)
                end = start + Fraction(shown.end_display_time, 1000)
                texts = (each.ass.decode(errors="replace") for each in shown if isinstance(each, AssSubtitle))
                if (text := "\n".join(filter(None, map(_plain, texts)))) and start < end:
                    self.cues.append(Cue(start, min(end, time), text))


def _plain(dialogue: str) -> str:
    lines = _OVERRIDES.sub("", dialogue.split(",", 8)[-1]).replace("\\h", " ").split("\\N")
    return "\n".join(filter(None, map(str.strip, lines)))


class CaptionReader:
    """Takes each picture's caption data, in the order of decoding, and reads the lines of CEA-608 in it."""

    def __init__(self) -> None:
        self.has_data = False
        self._has_digital = False
        self._waiting: list[tuple[Fraction, int, bytes]] = []
        self._count = 0
        self._channels: dict[int, _Channel] = defaultdict(_Channel)
        self._current: list[int | None] = [0, None]
        """For each field, the channel that its characters belong to."""

    def add(self, time: Fraction, data: bytes) -> None:
        self.has_data, self._count = True, self._count + 1
        heapq.heappush(self._waiting, (time, self._count, data))
        if len(self._waiting) > _REORDERED:
            self._read_next()

    def _read_next(self) -> None:
        time, _, data = heapq.heappop(self._waiting)
        for number, pair in self._pairs(data):
            self._channels[number].feed(time, pair)

    def _pairs(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        for kind, high, low in zip(data[::3], data[1::3], data[2::3], strict=False):
            field, code = kind & 3, high & 0x7F
            if not kind & 4 or not (code or low & 0x7F):
                continue
            if field > 1:
                self._has_digital |= field == 2 and min(high, low) > 0x40 and max(high, low) < 0x7F
                continue
            if 0x10 <= code < 0x20:
                self._current[field] = 2 * field + (code >> 3 & 1)
                high ^= 0x88 * (code >> 3 & 1)  # With its parity.
            elif 0 < code < 0x10:  # The programme's name, rating and the like.
                self._current[field] = None
            if (channel := self._current[field]) is not None:
                yield channel, bytes([0xFC, high, low])

    def finish(self, end: Fraction) -> Captions:
        """What is still shown stays until `end`."""
        while self._waiting:
            self._read_next()
        for channel in self._channels.values():
            channel.feed(end, _ERASE)
        found = {f"CC{number + 1}": tuple(it.cues) for number, it in sorted(self._channels.items()) if it.cues}
        return Captions(found, are_unreadable=self._has_digital and not found)
