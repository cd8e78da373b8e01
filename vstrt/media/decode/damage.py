"""Counts what a damaged or truncated file has lost."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from vstrt.media.clock import Timed, exact
from vstrt.media.containers import packet_time

_NEAR = 2
"""Seconds from damage within which a gap between frames is put down to it."""
_MATROSKA_OVERHEAD = 128


class Losses:
    """Each loss has a time, so that segments that decode some frames twice still count it once."""

    def __init__(self) -> None:
        self._noted: list[tuple[Fraction, str, int]] = []
        self._followed: tuple[Losses, Fraction | None] | None = None

    def note(self, time: Fraction, kind: str, amount: int = 1) -> None:
        self._noted.append((time, kind, amount))

    def follow(self, other: "Losses", after: Fraction | None = None) -> None:
        """Count what `other` has noted and will note, in place of what is noted here: all of it, or past `after`."""
        self._noted = [] if after is None else [note for note in self._notes() if note[0] <= after]
        self._followed = other, after

    def _notes(self) -> list[tuple[Fraction, str, int]]:
        if self._followed is None:
            return list(self._noted)
        other, after = self._followed
        return self._noted + [note for note in other._notes() if after is None or note[0] > after]

    def within(self, start: Fraction | None, end: Fraction | None) -> Counter[str]:
        counts: Counter[str] = Counter()
        for time, kind, amount in self._notes():
            if (start is None or start <= time) and (end is None or time < end):
                counts[kind] += amount
        return counts


def describe(counts: Mapping[str, int]) -> str:
    phrases = {
        "packets": "{} damaged packet(s)",
        "lost": "about {} frame(s) lost",
        "patched": "{} frame(s) patched up by the decoder",
        "cut": "it ends early, by about {} frame(s)",
    }
    return ", ".join(phrase.format(counts[kind]) for kind, phrase in phrases.items() if counts.get(kind))


class Watch:
    """Follows one reading of a file, and notes its losses."""

    def __init__(self, container: InputContainer, stream: VideoStream, period: Fraction, losses: Losses) -> None:
        self._losses = losses
        self._period = period
        self._is_matroska = container.format.name.startswith("matroska")
        self._video = stream.index
        self._suspects: list[Fraction] = []
        self._now = self._reached = Fraction(0)
        self._next_byte: int | None = None
        self._by_video = stream.duration is not None and not self._is_matroska
        self._stated_end = stated_end(container, stream)

    def packet(self, packet: av.Packet[Any]) -> None:
        time, is_video = packet_time(packet), packet.stream_index == self._video
        if time is not None and (is_video or not self._by_video):
            self._reached = max(self._reached, time + (packet.duration or 0) * exact(packet.time_base))
        if self._is_matroska and packet.pos is not None:
            # Its demuxer skips a damaged stretch without a word.
            if self._next_byte is not None and packet.pos - self._next_byte > _MATROSKA_OVERHEAD:
                self._suspects.append(self._now)
            extra = sum(side.data_size for side in packet.iter_sidedata())
            self._next_byte = max(self._next_byte or 0, packet.pos) + packet.size + extra
        if is_video and time is not None:
            self._now = time

    def damaged_packet(self) -> None:
        self._suspects.append(self._now)
        self._losses.note(self._now, "packets")

    def frame(self, timed: Timed) -> None:
        if timed.frame.is_corrupt or timed.frame.decode_error_flags:
            self._losses.note(timed.time, "patched")
        if not self._suspects:
            return
        self._suspects = [time for time in self._suspects if time > timed.time - _NEAR]
        missing = round(timed.duration / self._period) - 1
        if missing > 0 and any(time < timed.time + timed.duration + _NEAR for time in self._suspects):
            self._losses.note(timed.time, "lost", missing)

    def ended(self) -> None:
        missing = (self._stated_end or 0) - self._reached
        if missing > max(Fraction(1, 10), 2 * self._period):
            self._losses.note(self._now, "cut", round(missing / self._period))


def stated_end(container: InputContainer, stream: VideoStream) -> Fraction | None:
    """When the header says that the video ends, or the whole file if it says no more. It may be wrong."""
    if container.duration_estimation_method == "bitrate":
        return None
    if stream.duration is not None and not container.format.name.startswith("matroska"):
        return ((stream.start_time or 0) + stream.duration) * exact(stream.time_base)
    return None if container.duration is None else Fraction(container.duration, av.time_base)
