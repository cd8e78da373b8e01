"""The elements of a Matroska file."""

import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

INFO, TRACKS, CHAPTERS = 0x1549A966, 0x1654AE6B, 0x1043A770
TRACK, LANGUAGE = 0xAE, 0x22B59D
"""The second is the track's full tag, by BCP 47."""
VOID, CRC = 0xEC, 0xBF

_SEGMENT, _CLUSTER, _SEEK_HEAD, _SEEK, _SEEK_POSITION = 0x18538067, 0x1F43B675, 0x114D9B74, 0x4DBB, 0x53AC
_LONGEST_HEAD = 12

type Element = tuple[int, bytes]
"""An identifier and a body."""


def _head(data: bytes) -> tuple[int, int, int]:
    """An element's identifier, the length of its head, and that of its body."""
    middle = 9 - data[0].bit_length()
    end = middle + 9 - data[middle].bit_length()
    return int.from_bytes(data[:middle]), end, int.from_bytes(data[middle:end]) % 2 ** (7 * (end - middle))


def children(body: bytes) -> Iterator[Element]:
    place = 0
    while place < len(body):
        name, start, size = _head(body[place : place + _LONGEST_HEAD])
        yield name, body[place + start : place + start + size]
        place += start + size


def every(body: bytes, wanted: int) -> list[bytes]:
    """The bodies of the children with that identifier."""
    return [child for name, child in children(body) if name == wanted]


def element(name: int, body: bytes, width: int = 0) -> bytes:
    """An element's bytes. `width` is that of its length, if it is not to be the shortest."""
    width = width or -(-(len(body) + 1).bit_length() // 7)
    return name.to_bytes(-(-name.bit_length() // 8)) + (1 << 7 * width | len(body)).to_bytes(width) + body


def joined(elements: Iterable[Element]) -> bytes:
    return b"".join(element(name, body) for name, body in elements if name not in (VOID, CRC))


def read(file: BinaryIO, place: range) -> bytes:
    if place.stop > file.seek(0, io.SEEK_END):
        raise ValueError("a length runs past the end of the file")
    file.seek(place.start)
    return file.read(len(place))


def sections(file: BinaryIO) -> dict[int, range]:
    """Where the bodies of the segment's children lie: those before the first cluster, and those that are indexed."""

    def at(place: int) -> tuple[int, range]:
        file.seek(place)
        name, start, size = _head(file.read(_LONGEST_HEAD))
        return name, range(place + start, place + start + size)

    name, segment = at(0)
    while name != _SEGMENT:
        name, segment = at(segment.stop)
    found: dict[int, range] = {}
    indices, place, size = [], segment.start, file.seek(0, io.SEEK_END)
    while place < size and (section := at(place))[0] != _CLUSTER:
        found.setdefault(*section)
        indices += [section[1]] * (section[0] == _SEEK_HEAD)
        place = section[1].stop
    for index in indices:  # An index may name another, at the end of the file.
        for seek in every(read(file, index), _SEEK):
            if (place := segment.start + int.from_bytes(dict(children(seek))[_SEEK_POSITION])) < size:
                found.setdefault(*(section := at(place)))
                indices += [section[1]] * (section[0] == _SEEK_HEAD and section[1] not in indices)
    return found
