"""Adds to a finished MP4 or MOV file what PyAV cannot set: the boxes of Spherical Video V2.

As for Matroska, a long title for the video track leaves room, and the track is written anew in as many bytes.
"""

import mmap
import struct
from collections.abc import Callable, Sequence
from pathlib import Path

from vstrt.media.boxes import children
from vstrt.media.encode.editing import editing
from vstrt.media.encode.matroska import ROOM
from vstrt.media.spherical import SphericalMetadata

_TO_THE_SAMPLE_ENTRY = (b"trak", b"mdia", b"minf", b"stbl", b"stsd")
_STEREO_MODES = {(1, 2): 1, (2, 1): 2}
_FULL = bytes(4)  # A box's version and flags.


def _box(name: bytes, *parts: bytes) -> bytes:
    return (8 + sum(map(len, parts))).to_bytes(4) + name + b"".join(parts)


def _boxes(spherical: SphericalMetadata) -> bytes:
    boxes = b""
    if spherical.layout and not spherical.right_first:
        boxes += _box(b"st3d", _FULL, bytes([_STEREO_MODES[spherical.eyes]]))
    if projection := spherical.projection:
        pose = _box(b"prhd", _FULL, struct.pack(">3i", *projection.pose))
        shape = _box(b"cbmp" if projection.is_cube else b"equi", projection.private)
        boxes += _box(b"sv3d", _box(b"svhd", _FULL, b"vstrt\0"), _box(b"proj", pose, shape))
    return boxes


def _changed(body: bytes, path: Sequence[bytes], change: Callable[[bytes], bytes]) -> bytes:
    """With the body of the first box at that path changed."""
    if not path:
        return change(body)
    place = dict(reversed(list(children(body))))[path[0]]
    return body[: place.start - 8] + _box(path[0], _changed(body[place], path[1:], change)) + body[place.stop :]


def _without_room(user_data: bytes) -> bytes:
    trimmed = ((name, user_data[place].removesuffix(ROOM.encode())) for name, place in children(user_data))
    return b"".join(_box(name, body) for name, body in trimmed if body)


def complete_header(path: Path, spherical: SphericalMetadata) -> None:
    def described(body: bytes) -> bytes:  # Its version and count, and then its one entry.
        return body[:8] + _box(body[12:16], body[16:], _boxes(spherical))

    with editing(path) as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            place = dict(children(data))[b"moov"]
            old = data[place]
        new = _changed(_changed(old, _TO_THE_SAMPLE_ENTRY, described), (b"trak", b"udta"), _without_room)
        file.seek(place.start)
        file.write(new + _box(b"free", bytes(len(old) - len(new) - 8)))
