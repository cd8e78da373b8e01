"""Adds to a finished Matroska file what PyAV cannot set: the display size, HDR data, projection and stereo layout.

The muxer is made to leave room, by a long title for the video track. Its entry is then written anew in
the same number of bytes, so nothing else in the file moves.
"""

import struct
import zlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from vstrt.media.encode.editing import editing, read_whole
from vstrt.media.hdr import Hdr
from vstrt.media.spherical import SphericalMetadata

ROOM = " " * 384
"""What to append to the title of the first track."""

_SEGMENT, _TRACKS, _TRACK, _NAME, _VIDEO, _COLOUR = 0x18538067, 0x1654AE6B, 0xAE, 0x536E, 0xE0, 0x55B0
_DISPLAY_WIDTH, _DISPLAY_HEIGHT, _DISPLAY_UNIT = 0x54B0, 0x54BA, 0x54B2
_MAX_CLL, _MAX_FALL, _MASTERING = 0x55BC, 0x55BD, 0x55D0
_STEREO_MODE, _PROJECTION, _PROJECTION_TYPE, _PROJECTION_PRIVATE, _YAW = 0x53B8, 0x7670, 0x7671, 0x7672, 0x7673
_STEREO_MODES = {((2, 1), False): 1, ((2, 1), True): 11, ((1, 2), False): 3, ((1, 2), True): 2}
_VOID, _CRC = 0xEC, 0xBF
_LONGEST_HEAD = 12

type _Children = list[tuple[int, bytes]]


def _head(data: bytes) -> tuple[int, int, int]:
    """An element's identifier, the length of its head, and that of its body."""
    middle = 9 - data[0].bit_length()
    end = middle + 9 - data[middle].bit_length()
    return int.from_bytes(data[:middle]), end, int.from_bytes(data[middle:end]) % 2 ** (7 * (end - middle))


def _children(body: bytes) -> Iterator[tuple[int, bytes]]:
    while body:
        name, start, size = _head(body)
        yield name, body[start : start + size]
        body = body[start + size :]


def _element(name: int, body: bytes, width: int = 0) -> bytes:
    width = width or -(-(len(body) + 1).bit_length() // 7)
    return name.to_bytes(-(-name.bit_length() // 8)) + (1 << 7 * width | len(body)).to_bytes(width) + body


def _joined(children: _Children) -> bytes:
    return b"".join(_element(name, body) for name, body in children if name not in (_VOID, _CRC))


def _enter(file: BinaryIO, wanted: int) -> int:
    """Move to the body of the next such element, and return its length."""
    while True:
        place = file.tell()
        name, start, size = _head(file.read(_LONGEST_HEAD))
        file.seek(place + start + (0 if name == wanted else size))
        if name == wanted:
            return size


def _video(body: bytes, display_size: tuple[int, int], hdr: Hdr, spherical: SphericalMetadata) -> bytes:
    video = dict(_children(body))
    video.pop(_DISPLAY_UNIT, None)
    video[_DISPLAY_WIDTH], video[_DISPLAY_HEIGHT] = (side.to_bytes(4) for side in display_size)
    colour = dict(_children(video.get(_COLOUR, b"")))
    if hdr.light:
        colour[_MAX_CLL], colour[_MAX_FALL] = (level.to_bytes(4) for level in hdr.light)
    if hdr.display:
        values = enumerate(hdr.display, _MASTERING + 1)
        colour[_MASTERING] = _joined([(name, struct.pack(">d", value)) for name, value in values])
    if colour:
        video[_COLOUR] = _joined(list(colour.items()))
    if spherical.layout:
        video[_STEREO_MODE] = bytes([_STEREO_MODES[spherical.eyes, spherical.right_first]])
    if projection := spherical.projection:
        pose = [(name, struct.pack(">d", angle / 2**16)) for name, angle in enumerate(projection.pose, _YAW)]
        kind = (_PROJECTION_TYPE, bytes([1 + projection.is_cube]))
        video[_PROJECTION] = _joined([kind, (_PROJECTION_PRIVATE, projection.private), *pose])
    return _joined(list(video.items()))


def complete_header(
    path: Path, width: int, height: int, sample_aspect: Fraction, hdr: Hdr, spherical: SphericalMetadata
) -> None:
    across, down = spherical.eyes
    shape = width * sample_aspect / height * down / across  # Matroska's display size is one eye's.
    # Readers take the ratio from these, and some a size too: the smallest exact pair that is no smaller.
    times = -(-height // shape.denominator)
    with editing(path) as file:
        _enter(file, _SEGMENT)
        size = _enter(file, _TRACKS)
        place = file.tell()
        tracks = list(_children(read_whole(file, size)))
        first = [name for name, _ in tracks].index(_TRACK)
        entry = dict(_children(tracks[first][1]))
        if title := entry.pop(_NAME).removesuffix(ROOM.encode()):
            entry[_NAME] = title
        entry[_VIDEO] = _video(entry[_VIDEO], (shape.numerator * times, shape.denominator * times), hdr, spherical)
        tracks[first] = _TRACK, _joined(list(entry.items()))
        body = _joined(tracks)
        checksum_and_void = 6 + 9
        body += _element(_VOID, bytes(size - len(body) - checksum_and_void), 8)
        file.seek(place)
        file.write(_element(_CRC, zlib.crc32(body).to_bytes(4, "little")) + body)
