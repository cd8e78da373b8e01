"""Holds the segments, and the file that is joined from them, to what the journal says."""

from collections.abc import Sequence
from fractions import Fraction

import av

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume import segment_file
from vstrt.conversion.resume.journal import Journal
from vstrt.conversion.resume.segment_file import SegmentInfo
from vstrt.errors import VstrtError

_LONGEST_OVERLAP = Fraction(1, 10)
"""Seconds. Frames that lie closer than the container can tell apart are pushed on, at times past a join."""


def check_spans(conversion: Conversion, journal: Journal) -> None:
    """Refuse spans other than those that follow from the source and the settings, which have been compared."""
    origin, seconds = conversion.plan.clip.origin, conversion.settings.segment_seconds
    starts = [origin + number * seconds for number in range(len(journal.spans) or 1)]
    if [(span.start, span.end) for span in journal.spans] != list(zip(starts, [*starts[1:], None], strict=True)):
        raise VstrtError(
            f"cannot resume: the journal's segments do not fit the times of {conversion.clip.source.name}; "
            f"finish with the vstrt that began it, or add --no-resume to start anew"
        )


def finished(conversion: Conversion, journal: Journal, number: int) -> SegmentInfo | None:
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


def check_join(conversion: Conversion, journal: Journal, segments: Sequence[SegmentInfo]) -> None:
    """The last segment must begin where those before it end. If not, both sides are deleted, to be made again."""
    encoding, last = conversion.plan.encoding, len(segments) - 1
    if not segments[last].frames:
        return
    before = next((number for number in reversed(range(last)) if segments[number].frames), None)
    reached = encoding.timestamp(conversion.plan.clip.origin) if before is None else segments[before].end
    if not -_LONGEST_OVERLAP < (segments[last].start - reached) * encoding.time_base < 1 / encoding.rate:
        for number in range(before or 0, last + 1):
            journal.segment(number).unlink(missing_ok=True)
        raise VstrtError(
            f"frames are missing or doubled between segments {before or 0} and {last} in {journal.folder}; "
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
