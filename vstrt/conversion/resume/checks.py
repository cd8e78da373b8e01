"""Holds the segments, and the file that is joined from them, to what the journal says."""

from collections.abc import Sequence
from fractions import Fraction

import av

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume import segment_file
from vstrt.conversion.resume.journal import Journal
from vstrt.conversion.resume.segment_file import Contents
from vstrt.errors import VstrtError

_LONGEST_OVERLAP = Fraction(1, 10)
"""Seconds. Frames that lie closer than the container can tell apart are pushed on, at times past a join."""


def check_spans(conversion: Conversion, journal: Journal) -> None:
    """They follow from the source and the settings, which have been compared already."""
    origin, seconds = conversion.plan.clip.origin, conversion.settings.segment_seconds
    starts = [origin + number * seconds for number in range(len(journal.spans) or 1)]
    if [(span.start, span.end) for span in journal.spans] != list(zip(starts, [*starts[1:], None], strict=True)):
        raise VstrtError(
            f"cannot resume: the journal's segments do not fit the times of {conversion.clip.source.name}; "
            f"finish with the vstrt that began it, or delete {journal.folder} to start anew"
        )


def finished(conversion: Conversion, journal: Journal, number: int) -> Contents | None:
    """What a segment holds, if it is unharmed and lies in its own span."""
    found, span, encoding = (
        segment_file.contents(journal.segment(number)),
        journal.spans[number],
        conversion.plan.encoding,
    )
    if found is None or not found.frames:
        return found
    early = found.start < encoding.timestamp(span.start)
    late = span.end is not None and found.start > encoding.timestamp(span.end)
    return None if early or late else found


def check_joins(conversion: Conversion, journal: Journal, segments: Sequence[Contents]) -> None:
    """Each segment must begin where the one before it ends. Those that do not are deleted, to be made again."""
    encoding = conversion.plan.encoding
    before, reached = 0, encoding.timestamp(conversion.plan.clip.origin)
    faulty: set[int] = set()
    for number, segment in enumerate(segments):
        if segment.frames:
            if not -_LONGEST_OVERLAP < (segment.start - reached) * encoding.time_base < 1 / encoding.rate:
                faulty.update(range(before, number + 1))
            before, reached = number, segment.end
    for number in faulty:
        journal.segment(number).unlink(missing_ok=True)
    if faulty:
        raise VstrtError(
            f"frames are missing or doubled between segments {min(faulty)} and {max(faulty)} in {journal.folder}; "
            "run the same command again to make those anew"
        )


def check_joined(conversion: Conversion, frames: int) -> None:
    """Read the finished scratch back, where it is of a kind whose frames can be counted."""
    target = conversion.target
    if target.is_sequence:
        count = sum(1 for _ in target.scratch.iterdir())
    elif target.is_matroska or target.is_mp4 or target.is_y4m or target.format in ("mpegts", "avi", "flv", "nut"):
        try:
            with av.open(target.scratch.absolute(), "r", "mp4" if target.is_mp4 else target.format) as joined:
                count = sum(bool(packet.size) for packet in joined.demux(joined.streams[0]))
        except (av.FFmpegError, IndexError):
            count = 0
    else:
        return
    if count != frames:
        raise VstrtError(
            f"the joined file has {count} frames, but its segments have {frames}, so {target.name} was not written; "
            "check the disk, and run the same command again"
        )
