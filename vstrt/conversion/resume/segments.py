"""Converts a clip segment by segment, and joins the segments without encoding them again."""

import heapq
import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import av

from vstrt.conversion.conversion import Conversion
from vstrt.conversion.progress import Tally
from vstrt.conversion.resume import checks, segment_file
from vstrt.conversion.resume.cluster import render_on_cluster
from vstrt.conversion.resume.encode import encode_segments
from vstrt.conversion.resume.journal import Journal, note_joined
from vstrt.errors import VstrtError
from vstrt.media.encode.sinks import open_sink, writing

log = logging.getLogger("vstrt")


def convert_in_segments(conversion: Conversion, tally: Tally) -> Mapping[str, int]:
    """Fill the target's scratch, and return the source's losses."""
    with writing(str(conversion.target.folder)):
        journal = Journal.open(conversion)
    checks.check_spans(conversion, journal)
    found = [checks.finished(conversion, journal, number) for number in range(len(journal.spans))]
    missing = [number for number, contents in enumerate(found) if contents is None]
    done = len(journal.spans) - len(missing)
    if done:
        log.info("resuming: %d of %d segments are done", done, len(journal.spans))
    tally.add(sum(each.frames for each in found if each), done * conversion.settings.segment_seconds, made=False)
    if conversion.settings.cluster is None:
        for _, run in itertools.groupby(enumerate(missing), lambda pair: pair[1] - pair[0]):
            encode_segments(conversion, journal, [number for _, number in run], tally.add)
    elif missing:
        render_on_cluster(conversion, journal, missing, tally.add)
    tally.done, losses = _join(conversion, journal, found)
    return losses


def _join(
    conversion: Conversion, journal: Journal, known: Sequence[segment_file.Contents | None]
) -> tuple[int, Mapping[str, int]]:
    log.info("joining %d segment(s)", len(known))
    paths, segments = [journal.segment(number) for number in range(len(known))], []
    for number, path in enumerate(paths):
        if (contents := known[number] or checks.finished(conversion, journal, number)) is None:
            raise VstrtError(f"the segment {path} is missing or damaged; run the same command again to make it")
        segments.append(contents)
    checks.check_joins(conversion, journal, segments)
    plan, encoding, frames = conversion.plan, conversion.plan.encoding, sum(each.frames for each in segments)
    packets = (packet for path in paths for packet in segment_file.read(path, encoding.time_base))
    with open_sink(plan.clip, conversion.clip.track_source, plan.target, encoding, plan.tracks) as sink:
        for packet in _with_decoding_times(packets, max(each.reorder for each in segments)):
            sink.write(packet)
    checks.check_joined(conversion, frames)
    with writing(conversion.target.name):
        note_joined(conversion.target)
    return frames, sum((Counter(each.losses) for each in segments), Counter[str]())


def _with_decoding_times(packets: Iterator[av.Packet[Any]], reorder: int) -> Iterator[av.Packet[Any]]:
    """As one encoder would have given them: the showing times in order, `reorder` places late."""
    times: list[int] = []
    for number, packet in enumerate(packets):
        pts = packet.pts or 0
        if number == 0:
            times = [pts - places * (packet.duration or 1) for places in range(reorder, 0, -1)]
        packet.dts = heapq.heappushpop(times, pts)
        yield packet
