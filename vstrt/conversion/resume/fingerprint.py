"""Tells whether files have the content that they had, without always reading all of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Self

from vstrt.errors import reading

_BLOCK, _BLOCKS_SAMPLED = 2**18, 64


def short_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def whole_digest(files: Sequence[Path], stop: Event | None = None) -> str | None:
    """The SHA-256 of the files' SHA-256s, as every journal has it. None if `stop` was set first."""
    digests = hashlib.sha256()
    for path in files:
        digest = hashlib.sha256()
        with reading(), path.open("rb") as file:
            while block := file.read(16 * _BLOCK):
                if stop and stop.is_set():
                    return None
                digest.update(block)
        digests.update(digest.hexdigest().encode())
    return digests.hexdigest()


@lru_cache(maxsize=1)
def _remembered_digest(files: tuple[Path, ...], stamp: str) -> str | None:
    return whole_digest(files)


def _sampled_digest(files: Sequence[Path], sizes: Sequence[int]) -> str:
    """Of the sizes, and of blocks that are spread evenly from the first to the last."""
    digest, last = hashlib.sha256(repr(sizes).encode()), max(0, sum(sizes) - _BLOCK)
    places = [last * number // (_BLOCKS_SAMPLED - 1) for number in range(_BLOCKS_SAMPLED)]
    start = 0
    for path, size in zip(files, sizes, strict=True):
        for place in (each - start for each in places if start <= each < start + size):
            with path.open("rb") as file:
                file.seek(place)
                digest.update(file.read(_BLOCK))
        start += size
    return digest.hexdigest()


def _stamps(files: Sequence[Path]) -> tuple[str, str]:
    """One that differs wherever the content may, and one that survives a move or a careful copy."""
    found = [path.stat() for path in files]
    strict = [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
    return short_digest(strict), short_digest([(each.st_size, int(each.st_mtime)) for each in found])


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """What is remembered of a source. Hashing a film takes minutes, so `whole` may come later, or never."""

    stamp: str = ""
    dates: str = ""
    sample: str = ""
    whole: str | None = None

    @classmethod
    def of(cls, files: Sequence[Path]) -> Self:
        """That of these files, from 16 MiB of them at most."""
        with reading():
            (stamp, dates), sizes = _stamps(files), [path.stat().st_size for path in files]
            if sum(sizes) <= _BLOCK * _BLOCKS_SAMPLED:
                return cls(stamp=stamp, dates=dates, whole=whole_digest(files))
            return cls(stamp=stamp, dates=dates, sample=_sampled_digest(files, sizes))

    def matches(self, files: Sequence[Path]) -> bool:
        with reading():
            stamp, dates = _stamps(files)
        if stamp == self.stamp:
            return True
        if self.sample and self.sample != Fingerprint.of(files).sample:
            return False
        return self.whole == _remembered_digest(tuple(files), stamp) if self.whole else dates == self.dates
