"""What can be told of a video packet without decoding it."""

import re
from typing import Any

import av

from vstrt.media.containers import new_packet
from vstrt.media.decode.video import nal

_BEGINNINGS = {
    "mpeg2video": re.compile(rb"\0\0\x01\xb3"),
    "h264": re.compile(rb"\0?\0\0\x01(\x09[\x10\x30\x50\x70\x90\xb0\xd0\xf0]\0|[\x27\x47\x67][\x42-\xf4])"),
    "hevc": re.compile(rb"\0?\0\0\x01(\x46\x01[\x10\x30\x50]\0|\x40\x01\x0c)"),
}
_MPEG2_SEQUENCE = re.compile(rb"\0\0\x01(?:\xb3.{4}|\xb5[\x10-\x2f].{3})", re.DOTALL)
_OTHER_TRANSFER = re.compile(rb"\x93\x01[\x0e\x10\x12]")
"""The SEI message by which broadcasts say that what is tagged SDR is HLG."""
_HEAD = 4096
MAY_CHANGE = ("h264", "hevc", "mpeg1video", "mpeg2video", "vp8", "vp9", "av1")
"""The codecs whose key frames `signature` reads."""


def codec_of(packet: av.Packet[Any], usual: str) -> str:
    """A packet's codec, which may change in a transport stream. FFmpeg follows that, but PyAV's stream does not."""
    head = bytes(memoryview(packet)[:8])
    found = next((name for name, beginning in _BEGINNINGS.items() if beginning.match(head)), usual)
    return found if usual in _BEGINNINGS else usual


def beginning_in(previous: av.Packet[Any], codec: str) -> av.Packet[Any] | None:
    """The first frame in a new codec, without a time, if the old codec's parser has joined it to its last."""
    data = bytes(previous)
    found = _BEGINNINGS[codec].search(data, 1)
    return new_packet(data[found.start() :], previous.time_base) if found else None


def mpeg_size(packet: av.Packet[Any]) -> bytes | None:
    """Of a packet that begins with the sequence header of MPEG-1 or MPEG-2."""
    head = bytes(memoryview(packet)[:7])
    return head[4:] if head.startswith(b"\0\0\x01\xb3") else None


def signature(codec: str, data: bytes, length_bytes: int) -> bytes:
    """The bytes of a key frame that give its size, shape and colour; none if it leaves them as they were."""
    if codec == "h264":
        return b"".join(unit for unit in nal.units(data, length_bytes) if unit[0] & 31 == 7)
    if codec == "hevc":
        units = [(unit[0] >> 1, unit) for unit in nal.units(data, length_bytes)]
        transfers = (_OTHER_TRANSFER.match(unit, 2) for kind, unit in units if kind == 39)
        return b"".join([*(unit for kind, unit in units if kind == 33), *(each[0] for each in transfers if each)])
    if codec == "av1":
        data = data.removeprefix(b"\x12\0")
        return data[: 2 + data[1]] if len(data) > 1 and data[0] == 0x0A else b""
    if codec in ("vp8", "vp9"):
        return data[6:10] if codec == "vp8" else data[:9]
    return b"".join(_MPEG2_SEQUENCE.findall(data, 0, _HEAD))
