"""The boxes of an MP4, MOV, AVIF or HEIF file."""

import mmap
from collections.abc import Iterator


def children(data: bytes | memoryview | mmap.mmap) -> Iterator[tuple[bytes, slice]]:
    """The name of each box, and where its body lies."""
    place = 0
    while place + 8 <= len(data):
        size, head = int.from_bytes(data[place : place + 4]) or len(data) - place, 8
        if size == 1:
            size, head = int.from_bytes(data[place + 8 : place + 16]), 16
        yield bytes(data[place + 4 : place + 8]), slice(place + head, place + size)
        place += max(size, head)


def boxes(data: memoryview, path: str) -> Iterator[memoryview]:
    """Views of the bodies of the boxes at a path such as `moov/trak/tkhd`."""
    wanted, _, rest = path.partition("/")
    for name, place in children(data):
        if name == wanted.encode():
            body = data[place][4 * (wanted == "meta") :]
            yield from boxes(body, rest) if rest else [body]
