"""Adds to a finished MP4 or MOV file what PyAV cannot set: the boxes of Spherical Video V2.

As for Matroska, a long title for the video track leaves room, and the track is written anew in as many bytes.
"""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from vstrt.media.encode.editing import editing, read_whole
from vstrt.media.encode.matroska import ROOM
from vstrt.media.spherical import SphericalMetadata

_HEAD = struct.Struct(">I4s")
_TO_THE_SAMPLE_ENTRY = (b"mdia", b"minf", b"stbl", b"stsd")
_STEREO_MODES = {(1, 2): 1, (2, 1): 2}
_FULL = bytes(4)  # A box's version and flags.


def _box(name: bytes, *parts: bytes) -> bytes:
    return _HEAD.pack(_HEAD.size + sum(map(len, parts)), name) + b"".join(parts)


def _children(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    place = 0
    while place < len(body):
        size, name = _HEAD.unpack_from(body, place)
        yield name, body[place + _HEAD.size : place + size]
        place += max(size, _HEAD.size)


def _enter(file: BinaryIO, wanted: bytes) -> int:
    """Move to the body of the next such box, and return its length."""
    while True:
        size, name = _HEAD.unpack(file.read(_HEAD.size))
        length: int = int.from_bytes(file.read(8)) - 16 if size == 1 else size - _HEAD.size
        if name == wanted:
            return length
        file.seek(max(length, 0), 1)


def _boxes(spherical: SphericalMetadata) -> bytes:
    boxes = b""
    if spherical.layout and not spherical.right_first:
        boxes += _box(b"st3d", _FULL, bytes([_STEREO_MODES[spherical.eyes]]))
    if projection := spherical.projection:
        pose = _box(b"prhd", _FULL, struct.pack(">3i", *projection.pose))
        shape = _box(b"cbmp" if projection.is_cube else b"equi", projection.private)
        boxes += _box(b"sv3d", _box(b"svhd", _FULL, b"vstrt\0"), _box(b"proj", pose, shape))
    return boxes


def _extended(body: bytes, way: Sequence[bytes], boxes: bytes) -> bytes:
    if not way:  # The description's version and count, and then its one entry.
        ((codec, entry),) = _children(body[8:])
        return body[:8] + _box(codec, entry, boxes)
    return b"".join(_box(name, _extended(it, way[1:], boxes) if name == way[0] else it) for name, it in _children(body))


def _without_room(user_data: bytes) -> bytes:
    trimmed = ((name, body.removesuffix(ROOM.encode())) for name, body in _children(user_data))
    return b"".join(_box(name, body) for name, body in trimmed if body)


def complete_header(path: Path, spherical: SphericalMetadata) -> None:
    with editing(path) as file:
        _enter(file, b"moov")
        size = _enter(file, b"trak")
        place = file.tell()
        track = _children(_extended(read_whole(file, size), _TO_THE_SAMPLE_ENTRY, _boxes(spherical)))
        body = b"".join(_box(name, _without_room(it) if name == b"udta" else it) for name, it in track)
        file.seek(place)
        file.write(body + _box(b"free", bytes(size - len(body) - _HEAD.size)))
