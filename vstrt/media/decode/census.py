"""Reads every packet of a file that has no list of its tracks, such as a broadcast or a DVD.

PyAV shows only the streams that FFmpeg met while it opened the file. So the census notes the stretches in which
streams begin, and `Source.open(late=True)` lets FFmpeg read those first.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import av
from av.container import InputContainer
from av.stream import Stream

from vstrt.media.complaints import native_complaints
from vstrt.media.containers import packet_time
from vstrt.media.decode.demuxer import Demuxer
from vstrt.media.decode.source import Source
from vstrt.media.decode.video.progress import looking

UNLISTED = ("mpegts", "mpeg", "flv")
"""The containers in which a track may begin anywhere."""

_WINDOW = 2**22
"""Bytes; enough for a key frame, and for the header of any sound."""


class Listener(Protocol):
    def see(self, packet: av.Packet[Any]) -> None: ...


def streams_met(container: InputContainer) -> list[str]:
    """The kind of each stream that FFmpeg has found so far. Only its description has those that PyAV hides."""
    with native_complaints(av.logging.INFO):
        found = re.findall(r"^ +Stream #0:(\d+)\S*: (\w+)", container.dumps_format(), re.MULTILINE)
    return [kind for _, kind in sorted({int(index): kind for index, kind in found}.items())]


def _is_described(stream: Stream) -> bool:
    if isinstance(codec := stream.cctx, av.AudioCodecContext):
        return bool(codec.channels and codec.sample_rate)
    return bool(codec.width) if isinstance(codec, av.VideoCodecContext) else True


def census[T: Sequence[Listener]](source: Source, listeners_for: Callable[[InputContainer], T]) -> T:
    """Listeners that have seen every packet of every stream. If a reading finds late streams, new ones begin anew."""
    with source.open() as container:
        listeners = listeners_for(container)
        beginnings, is_complete = _read(source, container, listeners)
    while not is_complete and not set(beginnings) <= set(source.lead_in):
        source.lead_in = sorted({*source.lead_in, *beginnings}, key=lambda stretch: stretch.start)
        with source.open(late=True) as container:
            listeners = listeners_for(container)
            beginnings, is_complete = _read(source, container, listeners)
    return listeners


def _read(source: Source, container: InputContainer, listeners: Sequence[Listener]) -> tuple[list[range], bool]:
    """The stretches in which streams begin, and whether the container knew all of those streams."""
    skipped = sum(map(len, source.lead_in))
    size, met = (container.size or 0) - skipped, len(container.streams)
    edges, marked, seen = [0], {0}, set[Stream]()

    def close_window(edge: int) -> None:
        nonlocal met
        if (now := len(streams_met(container))) > met:
            met = now
            marked.add(len(edges) - 1)
        edges.append(edge)

    for packet in looking(demuxer := Demuxer(container), "tracks", packet_time):
        if packet.stream and packet.stream not in seen:
            seen.add(packet.stream)
            marked.add(len(edges) - 1)
        if packet.pos is not None and packet.pos - skipped > edges[-1] + _WINDOW:
            close_window(packet.pos - skipped)
        for listener in listeners:
            listener.see(packet)
    close_window(size)
    source.has_jumps = demuxer.jumped
    windows = {each for number in marked for each in (number, number + 1) if each + 1 < len(edges)}
    is_complete = met == len(container.streams) and all(map(_is_described, seen))
    return [range(edges[number], edges[number + 1]) for number in windows], is_complete
