"""A file's tracks, tags and chapters, as plain data. Times are seconds on that file's clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from types import MappingProxyType
from typing import NamedTuple

from av.stream import Disposition

from vstrt.media.ebml import Element

type Tags = Mapping[str, str]

NO_TAGS: Tags = MappingProxyType({})
TELETEXT = "dvb_teletext"


class Sound(NamedTuple):
    codec: str
    rate: int
    layout: str
    """FFmpeg's name, such as "5.1", or "4 channels" if they have no labels."""
    channels: int
    bits: int

    @property
    def is_labelled(self) -> bool:
        return not self.layout.endswith("channels")


class Cue(NamedTuple):
    """Plain text that is shown from `start` to `end`."""

    start: Fraction
    end: Fraction
    text: str


@dataclass(frozen=True, kw_only=True)
class TrackInfo:
    index: int
    type: str
    """video, audio, subtitle, data, attachment or cover."""
    codec: str
    tags: Tags = NO_TAGS
    language: str = ""
    """With its subtags, as in pt-BR, if the file has them."""
    disposition: Disposition = field(default_factory=lambda: Disposition(0))
    start: Fraction = Fraction(0)
    is_decodable: bool = True
    sounds: tuple[Sound, ...] = ()
    """Each form that it takes."""
    later: tuple[int, ...] = ()
    """The streams that it goes on in, when a broadcast moves it to a new PID."""
    cues: tuple[Cue, ...] = ()
    """Of closed captions and pages of teletext, which have no stream of their own."""
    has_gaps: bool = False
    is_empty: bool = False
    is_foreign: bool = False
    """It belongs to another programme than the picture."""
    needs_a_file: bool = False
    """It has to be read through before the work, which a pipe does not allow."""
    fits: frozenset[str] = frozenset()
    """Those of the containers asked about whose muxers take it as it is."""

    @property
    def streams(self) -> tuple[int, ...]:
        return () if self.cues else (self.index, *self.later)

    def __str__(self) -> str:
        details = self.type.replace("cover", "cover art"), self.codec, self.language, self.tags.get("filename")
        return f"track {self.index} ({', '.join(filter(None, details))})"


class Chapter(NamedTuple):
    id: int
    start: Fraction
    end: Fraction
    tags: Tags


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What a file holds."""

    name: str = ""
    container: str = ""
    video: TrackInfo | None = None
    """The main one, which is not among `tracks`."""
    tracks: tuple[TrackInfo, ...] = ()
    tags: Tags = NO_TAGS
    timecode: str = ""
    chapters: tuple[Chapter, ...] = ()
    editions: bytes = b""
    """Matroska's chapters, as they are stored."""
    links: tuple[Element, ...] = ()
    """The identifiers by which Matroska files know each other."""


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """Tracks are wanted from `zero` up to `end`, and become `slow` times as long."""

    contents: Contents = field(default_factory=Contents)
    period: Fraction = Fraction(1)
    """A frame's, in the file's own video."""
    zero: Fraction = Fraction(0)
    end: Fraction | None = None
    is_trimmed: bool = False
    slow: Fraction = Fraction(1)
    is_out_of_reach: bool = False
    """The tracks cannot be read: a pipe's would have to wait in memory until `zero`."""
    ahead: Fraction = Fraction(0)
    """By how much the file's clock is ahead of the converted video's."""
    stated_ends: tuple[Fraction, ...] = ()
    """Of the file of `--tracks-from`: when its header says that the video, or the file, ends."""

    def mismatch(self, video_end: Fraction) -> str:
        """A warning, unless it ends with the converted video, whose end is given on that video's clock."""
        ours = video_end + self.ahead - self.zero
        lengths = [min(end, self.end or end) - self.zero for end in self.stated_ends]
        if not lengths or any(abs(length - ours) <= Fraction(1, 5) for length in lengths):
            return ""
        theirs = f"{self.contents.name} {lengths[-1]:.2f} s"
        return f"the lengths differ: the video lasts {ours:.2f} s and {theirs}, so its tracks may be out of step"
