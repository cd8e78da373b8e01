"""A segment on disk: an encoder's packets exactly as it gave them, then a summary.

No container keeps every codec's timestamps, durations and side data unrounded, so this is a plain list:

    for each packet     `_PACKET`, its data, its alpha
    the summary         JSON: frames, reorder, losses
    its length          4 bytes
    a checksum          4 bytes, the CRC-32 of all that comes before
    the version         "vstrt segment 2\\n"

Version 1 has its checksum in the summary, and over the packets alone. In both, the counts are taken from the
packets, and the summary must agree with them.
"""

import json
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, Final

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from vstrt.cache import atomic_path
from vstrt.errors import VstrtError

_VERSION_1, _VERSION_2 = b"vstrt segment 1\n", b"vstrt segment 2\n"
_PACKET = struct.Struct("<qq?II")  # pts, duration, key frame, bytes of data, bytes of alpha
_NUMBER = struct.Struct("<I")
_LONGEST_SUMMARY = 4096
_LONGEST_REORDER = 32
_ALPHA: Final = "matroska_block_additional"


@dataclass
class SegmentInfo:
    """What a segment holds. Times are in the encoder's ticks."""

    frames: int = 0
    reorder: int = 0
    """By how many places a packet may come after ones that are shown later."""
    start: int = 0
    end: int = 0
    losses: dict[str, int] = field(default_factory=dict)
    _recent: deque[int] = field(default_factory=lambda: deque(maxlen=_LONGEST_REORDER), repr=False, compare=False)

    def count(self, pts: int, duration: int) -> None:
        self.start = min(self.start, pts) if self.frames else pts
        self.end = max(self.end, pts + duration)
        self.frames += 1
        self.reorder = max(self.reorder, sum(earlier > pts for earlier in self._recent))
        self._recent.append(pts)


def write(path: Path, packets: Iterable[av.Packet[Any]], losses: Callable[[], Mapping[str, int]]) -> SegmentInfo:
    made, checksum = SegmentInfo(), 0
    with atomic_path(path) as scratch, scratch.open("wb") as file:

        def put(*parts: bytes | av.Packet[Any]) -> None:
            nonlocal checksum
            for data in parts:
                file.write(data)
                checksum = zlib.crc32(data, checksum)

        for packet in packets:
            pts, duration = packet.pts or 0, packet.duration or 0
            alpha = bytes(packet.get_sidedata(_ALPHA)) if packet.has_sidedata(_ALPHA) else b""
            put(_PACKET.pack(pts, duration, packet.is_keyframe, packet.size, len(alpha)), packet, alpha)
            made.count(pts, duration)
        made.losses = dict(losses())
        summary = json.dumps({"frames": made.frames, "reorder": made.reorder, "losses": made.losses}).encode()
        put(summary, _NUMBER.pack(len(summary)))
        file.write(_NUMBER.pack(checksum) + _VERSION_2)
    return made


def contents(path: Path) -> SegmentInfo | None:
    """What a segment holds; None unless the file is there, whole and unharmed. It reads all of it."""
    found = SegmentInfo()
    try:
        deque(_packets(path, found), maxlen=0)
    except VstrtError:
        return None
    return found


def read(path: Path, time_base: Fraction) -> Iterator[av.Packet[Any]]:
    """The packets, with no decoding times. Damage raises an error, after the last packet at the latest."""
    for packet in _packets(path, SegmentInfo()):
        packet.time_base = time_base
        yield packet


def _packets(path: Path, found: SegmentInfo) -> Iterator[av.Packet[Any]]:
    try:
        with path.open("rb") as file:
            yield from _checked(file, found)
    except (OSError, ValueError, LookupError, TypeError, RecursionError, struct.error) as error:
        raise VstrtError(f"the segment {path} is missing or damaged; run the same command again to make it") from error


def _ending(file: BinaryIO) -> tuple[int, dict[str, Any], bytes, int]:
    """Where the packets end, the summary, what the checksum covers after the packets, and the checksum."""
    size = file.seek(0, 2)
    file.seek(max(0, size - _LONGEST_SUMMARY))
    tail = file.read(_LONGEST_SUMMARY)
    tail, version = tail[: -len(_VERSION_2)], tail[-len(_VERSION_2) :]
    if version not in (_VERSION_1, _VERSION_2):
        raise ValueError("no known version")
    checksum = b""
    if version == _VERSION_2:
        tail, checksum = tail[: -_NUMBER.size], tail[-_NUMBER.size :]
    (length,) = _NUMBER.unpack(tail[-_NUMBER.size :])
    tail = tail[-_NUMBER.size - length :]
    summary = json.loads(tail[: -_NUMBER.size])
    end = size - len(version) - len(checksum) - _NUMBER.size - length
    if version == _VERSION_1:
        return end, summary, b"", summary["checksum"]
    return end, summary, tail, int.from_bytes(checksum, "little")


def _checked(file: BinaryIO, found: SegmentInfo) -> Iterator[av.Packet[Any]]:
    left, summary, tail, expected = _ending(file)
    checksum = file.seek(0)
    while left:
        head = file.read(_PACKET.size)
        pts, duration, is_key, length, alpha_length = _PACKET.unpack(head)
        left -= _PACKET.size + length + alpha_length
        if left < 0 or pts < 0 or duration < 0:
            raise ValueError("a packet's head is wrong")
        packet = av.Packet(length)
        file.readinto(packet)  # type: ignore[attr-defined]
        alpha = file.read(alpha_length)
        for data in head, packet, alpha:
            checksum = zlib.crc32(data, checksum)
        if alpha:
            side = PacketSideData(packet_sidedata_type_from_literal(_ALPHA), len(alpha))  # type: ignore[call-arg]
            side.update(alpha)
            packet.set_sidedata(side)
        packet.pts, packet.duration, packet.is_keyframe = pts, duration, is_key
        found.count(pts, duration)
        yield packet
    found.losses = dict(summary["losses"])
    if (zlib.crc32(tail, checksum), found.frames, found.reorder) != (expected, summary["frames"], summary["reorder"]):
        raise ValueError("the summary does not fit the packets")
    if not all(isinstance(count, int) for count in found.losses.values()):
        raise ValueError("a loss is no count")
