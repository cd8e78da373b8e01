"""The file that gives the output its sound, subtitles, chapters and tags: the source, or that of `--tracks-from`."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.container import InputContainer

from vstrt.errors import UsageError
from vstrt.media.decode.damage import stated_end
from vstrt.media.decode.source import Source, main_video
from vstrt.media.decode.stamps import Timebase
from vstrt.options import kinds

log = logging.getLogger("vstrt")

_SAME_LENGTH = Fraction(1, 5)


def start_of(container: InputContainer, first_frame: Fraction) -> Fraction:
    """The time that a player shows as 0."""
    return min(max(Fraction(container.start_time or 0, av.time_base), Fraction(0)), first_frame)


@dataclass(frozen=True, kw_only=True)
class TrackSource:
    """Its tracks are wanted from `zero` up to `end`, on its own clock, and become `slow` times as long."""

    source: Source
    stream_index: int | None
    """Of its main video, which is not carried."""
    period: Fraction
    zero: Fraction
    end: Fraction | None
    is_trimmed: bool
    slow: Fraction
    has_container: bool = True
    """One that can be opened again for its tracks and tags, which a pipe and an image lack."""
    ahead: Fraction = Fraction(0)
    """By how much its clock is ahead of the converted video's."""
    stated_ends: tuple[Fraction, ...] = ()
    """Of another file: when its header says that the video, or the file, ends."""

    def replaced_by(self, path: Path, first_frame: Fraction) -> Self:
        """Another file, whose first frame is taken to be the moment that is `first_frame` on this one's clock."""
        source = Source(path)
        if source.is_pipe:
            raise UsageError(f"--tracks-from needs a file, and {source.name} is none")
        with source.open() as container:
            video = main_video(container, source.frames_by_track(container))
            ends = [None if container.duration is None else Fraction(container.duration, av.time_base)]
            anchor, period = max(Fraction(container.start_time or 0, av.time_base), Fraction(0)), self.period
            if video is not None and video.cctx is not None:
                timebase = Timebase.of(container, video, may_read=True)
                anchor, period, ends = timebase.clock.anchor, timebase.period, [stated_end(container, video)]
                with suppress(kinds.Expected):  # In Matroska only this tag has the length of one track.
                    ends.append(kinds.TIME.check(video.metadata.get("DURATION")))
            ahead = anchor - first_frame
            return type(self)(
                source=source, stream_index=video and video.index, period=period, slow=self.slow, ahead=ahead,
                zero=self.zero + ahead if self.is_trimmed else start_of(container, anchor), is_trimmed=self.is_trimmed,
                end=None if self.end is None else self.end + ahead, stated_ends=tuple(filter(None, ends)),
            )  # fmt: skip

    def mind_length(self, video_end: Fraction) -> None:
        """Warn unless it ends with the converted video, whose end is given on that video's clock."""
        ours = video_end + self.ahead - self.zero
        lengths = [min(end, self.end or end) - self.zero for end in self.stated_ends]
        if lengths and all(abs(length - ours) > _SAME_LENGTH for length in lengths):
            log.warning(
                "the lengths differ: the video lasts %.2f s and %s %.2f s, so its tracks may be out of step",
                ours, self.source.name, lengths[-1],
            )  # fmt: skip
