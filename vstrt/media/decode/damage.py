"""Counts what a damaged or truncated file has lost, and when."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from vstrt.media.clock import exact

_PHRASES = {
    "holes": "{} unreadable stretch(es)",
    "packets": "{} damaged packet(s)",
    "lost": "about {} frame(s) lost",
    "patched": "{} frame(s) patched up by the decoder",
    "tracks": "{} damaged packet(s) of sound or subtitles",
    "cut": "it ends early, by about {} frame(s)",
    "rest": "nothing more can be read",
}
_ONE_PLACE = 1
"""Losses that lie no more seconds apart are told as one place."""
_PLACES_COUNTED = 64
"""A segment's summary has room for no more."""
_PLACES_TOLD = 8
_PIECES_OF_A_GAP = 256


class _Note(NamedTuple):
    time: Fraction
    end: Fraction
    kind: str
    amount: int


class Losses:
    """What a source has lost. Each loss has a time, so that segments that decode some frames twice count it once.

    Times are on the source's clock, on which a player shows `zero` as 0.
    """

    def __init__(self, zero: Fraction = Fraction(0)) -> None:
        self._zero = zero
        self._noted: list[_Note] = []
        self._followed: tuple[Losses, Fraction | None] | None = None

    def note(self, time: Fraction, kind: str, amount: int = 1) -> None:
        self._noted.append(_Note(time, time, kind, amount))

    def note_gap(self, start: Fraction, period: Fraction, frames: int) -> None:
        """In pieces, so that a range that begins or ends in the gap counts its own part."""
        length = math.ceil(frames / _PIECES_OF_A_GAP)
        for first in range(0, frames, length):
            count = min(length, frames - first)
            self._noted.append(_Note(start + first * period, start + (first + count) * period, "lost", count))

    def follow(self, other: "Losses", after: Fraction | None = None) -> None:
        """Count what `other` has noted and will note, in place of what is noted here: all of it, or past `after`."""
        self._noted = [] if after is None else [note for note in self._notes() if note.time <= after]
        self._followed = other, after

    def _notes(self) -> list[_Note]:
        if self._followed is None:
            return list(self._noted)
        other, after = self._followed
        return self._noted + [note for note in other._notes() if after is None or note.time > after]

    def within(self, start: Fraction | None, end: Fraction | None) -> Counter[str]:
        """The count of each kind, and a key such as "@4.00-5.20" for each place. Those of several ranges add up."""
        notes = [it for it in self._notes() if (start is None or start <= it.time) and (end is None or it.time < end)]
        counts: Counter[str] = Counter()
        for note in notes:
            counts[note.kind] += note.amount
        places = _merged((max(0.0, float(it.time - self._zero)), max(0.0, float(it.end - self._zero))) for it in notes)
        if len(places) > _PLACES_COUNTED:
            places[_PLACES_COUNTED - 1 :] = [(places[_PLACES_COUNTED - 1][0], places[-1][1])]
        counts.update(f"@{since:.2f}-{until:.2f}" for since, until in places)
        return counts


def _merged(places: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(places):
        if merged and start <= merged[-1][1] + _ONE_PLACE:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def clock_time(seconds: float | Fraction) -> str:
    """As `--start` takes it, such as 1:02:03.40."""
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{head}:{hundredths / 100:05.2f}"


def describe(counts: Mapping[str, int]) -> str:
    """What `Losses.within` gives, in words; nothing if nothing is lost."""
    text = ", ".join(phrase.format(counts[kind]) for kind, phrase in _PHRASES.items() if counts.get(kind))
    matches = filter(None, (re.fullmatch(r"@(\d{1,12}\.\d+)-(\d{1,12}\.\d+)", key) for key in counts))
    places = _merged((float(match[1]), float(match[2])) for match in matches)
    told = [" to ".join(dict.fromkeys(map(clock_time, place))) for place in places[:_PLACES_TOLD]]
    more = f" and {len(places) - _PLACES_TOLD} more place(s)" * (len(places) > _PLACES_TOLD)
    return f"{text} (at {', '.join(told)}{more})" if text and told else text


def stated_end(container: InputContainer, stream: VideoStream) -> Fraction | None:
    """When the header says that the video ends, or the whole file if it says no more. It may be wrong."""
    if container.duration_estimation_method == "bitrate":
        return None
    if stream.duration is not None and not container.format.name.startswith("matroska"):
        return ((stream.start_time or 0) + stream.duration) * exact(stream.time_base)
    return None if container.duration is None else Fraction(container.duration, av.time_base)
