"""Adds to a finished MP4 or MOV file what PyAV cannot set: a sphere, full languages, tracks that are off, and tags.

As for Matroska, a long title for the video track leaves room, and the header is written anew in as many bytes.
"""

import mmap
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from vstrt.media.boxes import boxes, children
from vstrt.media.encode.editing import ROOM, editing
from vstrt.media.spherical import SphericalMetadata

_STEREO_MODES = {(1, 2): 1, (2, 1): 2}
_FULL = bytes(4)  # A box's version and flags.


def _box(name: bytes, *parts: bytes) -> bytes:
    return (8 + sum(map(len, parts))).to_bytes(4) + name + b"".join(parts)


def _changed(body: bytes, path: str, change: Callable[[bytes], bytes]) -> bytes:
    """With the bodies of the boxes at that path changed. One that is left empty goes."""
    wanted, _, rest = path.partition("/")
    parts = []
    for name, place in children(body):
        part = body[place]
        if name == wanted.encode() and not (part := _changed(part, rest, change) if rest else change(part)):
            continue
        parts.append(_box(name, part))
    return b"".join(parts)


def _with_sphere(descriptions: bytes, spherical: SphericalMetadata) -> bytes:
    """They have a version and a count, and then one entry."""
    added = []
    if spherical.layout and not spherical.right_first:
        added.append(_box(b"st3d", _FULL, bytes([_STEREO_MODES[spherical.eyes]])))
    if projection := spherical.projection:
        pose = _box(b"prhd", _FULL, struct.pack(">3i", *projection.pose))
        shape = _box(b"cbmp" if projection.is_cube else b"equi", projection.private)
        added.append(_box(b"sv3d", _box(b"svhd", _FULL, b"vstrt\0"), _box(b"proj", pose, shape)))
    return descriptions[:8] + _box(descriptions[12:16], descriptions[16:], *added)


def _with_language(media: bytes, language: str) -> bytes:
    """The full tag follows the handler."""
    place = dict(children(media))[b"hdlr"].stop
    return media[:place] + _box(b"elng", _FULL, language.encode(), b"\0") + media[place:]


def freeform(tags: Mapping[str, str]) -> bytes:
    """Tags of any name, as items of iTunes' list."""
    owner, is_text = _box(b"mean", _FULL, b"com.apple.iTunes"), (1).to_bytes(4)
    return b"".join(
        _box(b"----", owner, _box(b"name", _FULL, name.encode()), _box(b"data", is_text, bytes(4), text.encode()))
        for name, text in tags.items()
    )


def complete_header(
    path: Path,
    spherical: SphericalMetadata,
    languages: Sequence[str] = (),
    off: Collection[int] = (),
    tags: bytes = b"",
) -> None:
    """A track's identifier is one more than its number, which is its place in `languages`, and 0 for the video."""

    def completed(track: bytes) -> bytes:
        (header,) = boxes(memoryview(track), "tkhd")
        number = int.from_bytes(header[20:24] if header[0] else header[12:16]) - 1
        if number == 0:
            track = _changed(track, "mdia/minf/stbl/stsd", lambda body: _with_sphere(body, spherical))
            track = _changed(track, "udta/name", lambda title: title.replace(ROOM.encode(), b""))
        if 0 <= number < len(languages) and languages[number]:
            track = _changed(track, "mdia", lambda body: _with_language(body, languages[number]))
        if number in off:  # FFmpeg switches on the first track of each kind.
            track = _changed(track, "tkhd", lambda body: body[:3] + bytes([body[3] & ~1]) + body[4:])
        return track

    with editing(path) as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            place = dict(children(data))[b"moov"]
            old = data[place]
        new = _changed(old, "trak", completed)
        if tags:
            new = _changed(new, "udta/meta", lambda body: body[:4] + _changed(body[4:], "ilst", lambda it: it + tags))
        file.seek(place.start)
        file.write(new + _box(b"free", bytes(len(old) - len(new) - 8)))
