"""The few fields of H.264 and HEVC that FFmpeg reads and does not show."""

import re
from collections.abc import Iterator

_ZEROS = re.compile(rb"\0{8}[^\0\x01]")
_HIGH_PROFILES = (100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135)
_MESSAGES = (0x06, 0x4E, 0x50)
"""The first byte of an SEI unit, in either codec."""
_SLICE, _IDR, _SPS = 1, 5, 7


def length_size(codec: str, extradata: bytes | None) -> int:
    """The bytes of the length before each unit, as in MP4 and Matroska; 0 where units have start codes."""
    place = {"h264": 4, "hevc": 21}.get(codec)
    if place is None or not extradata or len(extradata) <= place or extradata.startswith((b"\0\0\1", b"\0\0\0\1")):
        return 0
    return (extradata[place] & 3) + 1


def units(data: bytes, length_bytes: int = 0) -> Iterator[memoryview]:
    """The units of a packet, without their lengths or start codes. None is empty."""
    view = memoryview(data)
    if length_bytes:
        place = length_bytes
        while place < len(data):
            length = int.from_bytes(view[place - length_bytes : place])
            if not length:
                return
            yield view[place : place + length]
            place += length + length_bytes
        return
    start = data.find(b"\0\0\1")
    while start >= 0:
        end = data.find(b"\0\0\1", start + 3)
        if unit := view[start + 3 : None if end < 0 else end]:
            yield unit
        start = end


def unescaped(unit: memoryview) -> bytes:
    return bytes(unit).replace(b"\0\0\3", b"\0\0")


def has_hole(data: bytes) -> bool:
    """Whether a packet with start codes has zeros that lead to none, which only cameras' own messages may have."""
    return bytes(8) in data and any(unit[0] not in _MESSAGES and _ZEROS.search(unit) for unit in units(data))


class _Bits:
    def __init__(self, unit: memoryview) -> None:
        self._digits = "".join(f"{byte:08b}" for byte in unescaped(unit))
        self._place = 0

    def take(self, count: int) -> int:
        self._place += count
        return int(self._digits[self._place - count : self._place], 2)

    def number(self) -> int:
        """An Exp-Golomb code."""
        zeros = self._digits.index("1", self._place) - self._place
        return self.take(2 * zeros + 1) - 1

    def signed(self) -> int:
        code = self.number()
        return (code + 1) // 2 * (1 if code % 2 else -1)


class FrameNumbers:
    """Follows H.264's count of reference frames, which alone tells of a loss in a stream without times."""

    def __init__(self) -> None:
        self._bits = 0
        self._last: int | None = None

    def skips(self, data: bytes) -> bool:
        """Whether frames are missing before this packet."""
        try:
            for unit in units(data):
                if (kind := unit[0] & 31) == _SPS:
                    self._bits = _frame_number_bits(_Bits(unit[1:512]))
                elif kind in (_SLICE, _IDR) and self._bits:
                    bits = _Bits(unit[1:16])
                    for _ in range(3):
                        bits.number()
                    number = bits.take(self._bits)
                    # A frame may reset the count, so that 1 follows anything.
                    skips = self._last is not None and number > 1 and (number - self._last) % 2**self._bits > 1
                    self._last = number if unit[0] & 0x60 else number - 1
                    return skips
        except ValueError:
            return True
        return False


def _frame_number_bits(sps: _Bits) -> int:
    """0 if the count may have gaps."""
    profile = sps.take(24) >> 16
    sps.number()
    if profile in _HIGH_PROFILES:
        if (is_444 := sps.number() == 3) and sps.take(1):
            return 0
        sps.number(), sps.number(), sps.take(1)
        for number in range((12 if is_444 else 8) * sps.take(1)):
            scale = 8
            for _ in range((16 if number < 6 else 64) * sps.take(1)):
                scale = scale and (scale + sps.signed()) % 256
    bits, order = sps.number() + 4, sps.number()
    if order == 1:
        return 0
    for _ in range(1 + (order == 0)):
        sps.number()
    return 0 if sps.take(1) or bits > 16 else bits
