"""One result for frames that are identical."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from vstrt.frames.format import Planes

_KEPT = 2
_SAMPLES_A_SIDE = 16


class Ask(NamedTuple):
    """What a result is made of."""

    planes: Planes
    """They must not change later."""
    meaning: Hashable
    """All else that shapes it."""


@dataclass(eq=False)
class _Entry[T]:
    fingerprint: Hashable
    planes: Planes
    over: threading.Event = field(default_factory=threading.Event)
    result: T | None = None
    """Still None when it is over, if making it failed."""

    def find_in(self, others: Sequence[Self]) -> Self | None:
        alike = (other for other in others if self.planes and other.fingerprint == self.fingerprint)
        return next((other for other in alike if all(map(np.array_equal, other.planes, self.planes))), None)


class Reuse[T]:
    """Remembers the results that are being made and the last few that were. Safe to share between threads.

    Frames are compared in full, so a reused result is the one that would have been made anyway.
    """

    def __init__(self) -> None:
        self._entries: list[_Entry[T]] = []
        self._lock = threading.Lock()

    def get(self, asks: Sequence[Ask | None], make: Callable[[list[int]], list[T]]) -> list[T]:
        """A result for each ask. `make` is told the places of those that are new, and None always is."""
        entries: list[_Entry[T]] = [_Entry(ask and _fingerprint(ask), ask.planes if ask else ()) for ask in asks]
        with self._lock:
            earlier = self._entries[::-1]
            self._entries += (entry for entry in entries if entry.planes)
        try:
            same = [entry.find_in([*entries[:place][::-1], *earlier]) for place, entry in enumerate(entries)]
            new = [place for place, found in enumerate(same) if found is None]
            for place, result in zip(new, make(new), strict=True):
                entries[place].result = result
            results = []
            for place, (entry, found) in enumerate(zip(entries, same, strict=True)):
                if found is not None:
                    found.over.wait()
                    entry.result = make([place])[0] if found.result is None else found.result
                assert entry.result is not None
                results.append(entry.result)
                entry.over.set()
            return results
        finally:
            with self._lock:
                for entry in entries:
                    entry.over.set()
                for stale in [entry for entry in self._entries if entry.over.is_set()][:-_KEPT]:
                    self._entries.remove(stale)


def _fingerprint(ask: Ask) -> Hashable:
    height, width = ask.planes[0].shape
    return ask.meaning, ask.planes[0][:: -(-height // _SAMPLES_A_SIDE), :: -(-width // _SAMPLES_A_SIDE)].tobytes()
