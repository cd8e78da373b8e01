"""Matroska's chapters as they are stored: in editions, nested, ordered, and linked to other files.

Each function takes the body of the Chapters element.
"""

import itertools
from collections.abc import Iterator
from fractions import Fraction

from vstrt.media.ebml import Element, children, every, joined
from vstrt.media.tracks.info import Chapter, Excerpt

_EDITION, _ORDERED, _ATOM, _UID, _START, _END, _HIDDEN = 0x45B9, 0x45DD, 0xB6, 0x73C4, 0x91, 0x92, 0x98
_OTHER_FILE, _TRACKS, _DISPLAY, _TITLE = 0x6E67, 0x8F, 0x80, 0x85
_TICK = Fraction(1, 10**9)


def _number(body: bytes, name: int) -> int | None:
    return next(map(int.from_bytes, every(body, name)), None)


def _timed(body: bytes, end: Fraction) -> Iterator[tuple[bytes, Fraction, Fraction]]:
    """The atoms in an edition or an atom, with their times. One that states no end lasts until the next, or `end`."""
    atoms = every(body, _ATOM)
    starts = [(_number(atom, _START) or 0) * _TICK for atom in atoms]
    for atom, start, following in itertools.zip_longest(atoms, starts, starts[1:], fillvalue=end):
        assert isinstance(atom, bytes)
        yield atom, start, (_number(atom, _END) or 0) * _TICK or (following if following > start else end)


def is_a_list(chapters: bytes) -> bool:
    """Whether they only mark places in this file, which plays from start to end."""
    editions = every(chapters, _EDITION)
    if len(editions) != 1 or not _number(editions[0], _ORDERED):
        return len(editions) < 2
    atoms, reached = list(_timed(editions[0], Fraction(0))), Fraction(0)
    for atom, start, end in atoms:
        if every(atom, _OTHER_FILE) or abs(start - reached) > 1:
            return False
        reached = end
    return True


def flattened(chapters: bytes, end: Fraction) -> list[Chapter]:
    """Those of a list, with the nested ones after their parents. The file ends at `end`."""

    def marks(body: bytes) -> Iterator[tuple[Fraction, int, str]]:
        for atom, start, _ in _timed(body, end):
            titles = [title for display in every(atom, _DISPLAY) for title in every(display, _TITLE)]
            if not _number(atom, _HIDDEN):
                yield start, (_number(atom, _UID) or 0) % 2**63, b"".join(titles[:1]).decode(errors="surrogateescape")
            yield from marks(atom)

    found = sorted((mark for edition in every(chapters, _EDITION) for mark in marks(edition)), key=lambda it: it[0])
    groups = [(start, list(together)) for start, together in itertools.groupby(found, lambda it: it[0])]
    ends = [*(start for start, _ in groups[1:]), end]
    return [
        Chapter(together[0][1], start, max(start, until), {"title": ": ".join(title for *_, title in together)})
        for (start, together), until in zip(groups, ends, strict=False)
    ]


def is_nested(chapters: bytes) -> bool:
    return any(every(atom, _ATOM) for edition in every(chapters, _EDITION) for atom in every(edition, _ATOM))


def excerpted(chapters: bytes, excerpt: Excerpt) -> bytes:
    """On the output's clock, without those that lie outside it. The times of another file stay."""
    zero, end = excerpt.zero, Fraction(2**63) * _TICK if excerpt.end is None else excerpt.end

    def moved(name: int, body: bytes) -> Element:
        if name not in (_START, _END):
            return name, body
        time = min(max(int.from_bytes(body) * _TICK, zero), end) - zero
        return name, min(round(time * excerpt.slow / _TICK), 2**64 - 1).to_bytes(8)

    def rewritten(body: bytes, until: Fraction) -> bytes:
        # The tracks get new identifiers, so a chapter is no longer for some of them only.
        own = [moved(name, child) for name, child in children(body) if name not in (_ATOM, _TRACKS)]
        for atom, start, stop in _timed(body, until):
            if every(atom, _OTHER_FILE):
                own.append((_ATOM, atom))
            elif start < end and (stop > zero or start >= zero):
                own.append((_ATOM, rewritten(atom, stop)))
        return joined(own)

    editions = (rewritten(edition, end) for edition in every(chapters, _EDITION))
    return joined((_EDITION, edition) for edition in editions if every(edition, _ATOM))
