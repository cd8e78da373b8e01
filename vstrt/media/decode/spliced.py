"""Stretches of files, read as one file."""

import bisect
import io
import itertools
from collections.abc import Buffer, Sequence
from pathlib import Path


class Spliced(io.RawIOBase):
    """A file made of pieces, each of which is a file and a range of its bytes."""

    def __init__(self, pieces: Sequence[tuple[Path, range]]) -> None:
        self._pieces, self._place = pieces, 0
        self._starts = [0, *itertools.accumulate(len(stretch) for _, stretch in pieces)]
        self._files: dict[Path, io.FileIO] = {}
        for path in {path for path, _ in pieces}:
            self._files[path] = io.FileIO(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._place = max(0, offset + (0, self._place, self._starts[-1])[whence])
        return self._place

    def readinto(self, buffer: Buffer, /) -> int:
        number = bisect.bisect_right(self._starts, self._place) - 1
        if number == len(self._pieces):
            return 0
        path, stretch = self._pieces[number]
        rest = stretch[self._place - self._starts[number] :]
        self._files[path].seek(rest.start)
        count = self._files[path].readinto(memoryview(buffer)[: len(rest)])
        self._place += count
        return count

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        super().close()
