"""Adds to a finished Matroska file what PyAV cannot set.

That is the video's display size, HDR data, projection and stereo layout, the tracks' full languages, chapters of any
structure, and the identifiers by which files link to each other. The muxer is made to leave room, by long titles. Each
section is then written anew in the same number of bytes, so nothing else in the file moves.
"""

import struct
import zlib
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vstrt.media import ebml
from vstrt.media.ebml import Element, children, element, joined
from vstrt.media.encode.editing import ROOM, editing
from vstrt.media.hdr import Hdr
from vstrt.media.spherical import SphericalMetadata

_TITLE, _NAME, _VIDEO, _COLOUR = 0x7BA9, 0x536E, 0xE0, 0x55B0
_DISPLAY_WIDTH, _DISPLAY_HEIGHT, _DISPLAY_UNIT = 0x54B0, 0x54BA, 0x54B2
_MAX_CLL, _MAX_FALL, _MASTERING = 0x55BC, 0x55BD, 0x55D0
_STEREO_MODE, _PROJECTION, _PROJECTION_TYPE, _PROJECTION_PRIVATE, _YAW = 0x53B8, 0x7670, 0x7671, 0x7672, 0x7673
_STEREO_MODES = {((2, 1), False): 1, ((2, 1), True): 11, ((1, 2), False): 3, ((1, 2), True): 2}


class Picture(NamedTuple):
    width: int
    height: int
    sample_aspect: Fraction
    hdr: Hdr
    spherical: SphericalMetadata


def _video(body: bytes, picture: Picture) -> bytes:
    width, height, sample_aspect, hdr, spherical = picture
    across, down = spherical.eyes
    shape = width * sample_aspect / height * down / across  # Matroska's display size is one eye's.
    # Readers take the ratio from these, and some a size too: the smallest exact pair that is no smaller.
    times = -(-height // shape.denominator)
    video = dict(children(body))
    video.pop(_DISPLAY_UNIT, None)
    video[_DISPLAY_WIDTH], video[_DISPLAY_HEIGHT] = ((side * times).to_bytes(4) for side in shape.as_integer_ratio())
    colour = dict(children(video.get(_COLOUR, b"")))
    if hdr.light:
        colour[_MAX_CLL], colour[_MAX_FALL] = (level.to_bytes(4) for level in hdr.light)
    if hdr.display:
        values = enumerate(hdr.display, _MASTERING + 1)
        colour[_MASTERING] = joined((name, struct.pack(">d", value)) for name, value in values)
    if colour:
        video[_COLOUR] = joined(colour.items())
    if spherical.layout:
        video[_STEREO_MODE] = bytes([_STEREO_MODES[spherical.eyes, spherical.right_first]])
    if projection := spherical.projection:
        pose = [(name, struct.pack(">d", angle / 2**16)) for name, angle in enumerate(projection.pose, _YAW)]
        kind = (_PROJECTION_TYPE, bytes([1 + projection.is_cube]))
        video[_PROJECTION] = joined([kind, (_PROJECTION_PRIVATE, projection.private), *pose])
    return joined(video.items())


def _without_room(body: bytes, title: int) -> dict[int, bytes]:
    elements = dict(children(body))
    if text := elements.pop(title).replace(ROOM.encode(), b""):
        elements[title] = text
    return elements


def _rewrite(file: BinaryIO, place: range, body: bytes) -> None:
    checksum_and_void = 6 + 9
    body += element(ebml.VOID, bytes(len(place) - len(body) - checksum_and_void), 8)
    file.seek(place.start)
    file.write(element(ebml.CRC, zlib.crc32(body).to_bytes(4, "little")) + body)


def complete_header(
    path: Path, picture: Picture, languages: Sequence[str] = (), editions: bytes = b"", links: Sequence[Element] = ()
) -> None:
    """Rewrite the header. `languages` are by track; `links` need room in its title, and `editions` in a chapter's."""
    with editing(path) as file:
        sections = ebml.sections(file)
        first, *entries = ebml.every(ebml.read(file, sections[ebml.TRACKS]), ebml.TRACK)
        video = _without_room(first, _NAME)
        entries.insert(0, joined((video | {_VIDEO: _video(video[_VIDEO], picture)}).items()))
        for number, language in enumerate(languages):
            if language:
                entries[number] += element(ebml.LANGUAGE, language.encode())
        _rewrite(file, sections[ebml.TRACKS], joined((ebml.TRACK, entry) for entry in entries))
        if editions:
            _rewrite(file, sections[ebml.CHAPTERS], editions)
        if links:
            info = _without_room(ebml.read(file, sections[ebml.INFO]), _TITLE)
            _rewrite(
                file, sections[ebml.INFO], joined([*(it for it in info.items() if it[0] not in dict(links)), *links])
            )
