"""What a reading of a file's packets tells of its picture: its streams, its changes of form, and its captions."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from vstrt.media.clock import DEFAULT_RATE, exact
from vstrt.media.containers import has_flag, is_cover, packet_time, programmes
from vstrt.media.decode.video import captions, headers, nal, weave
from vstrt.media.decode.video.decoder import states_alpha
from vstrt.media.decode.video.route import HeldPacket, Mark, Route, mark_of
from vstrt.media.decode.video.shapes import Shape, light_of
from vstrt.media.decode.video.timestamps import Timestamps
from vstrt.media.info import Captions
from vstrt.media.tracks.info import Cue

_PAUSE = Fraction(1, 2)
"""Seconds without a frame in which another stream may have carried the picture."""
_HELD_BACK = 3
"""So many of a stream's last packets may stay in the demuxer until the stream goes on, or the file ends."""
_SIDE_BY_SIDE = 100
"""Packets for which an old stream may go on beside the new one."""
_MOST_FORMS = 256


class PictureForm(NamedTuple):
    """What a key frame's headers say."""

    shape: Shape
    light: str


@dataclass
class _Run:
    """Packets of one stream with no pause among them. Each has its number among all video packets."""

    start: Fraction
    end: Fraction
    first: int
    mark: Mark
    """Of its first packet."""
    last: deque[tuple[int, av.Packet[Any]]] = field(default_factory=lambda: deque(maxlen=_HELD_BACK + 1))


class _VideoTrack:
    def __init__(self, stream: VideoStream, *, has_times: bool, may_change_codec: bool) -> None:
        self._has_times = has_times
        self._may_change_codec = may_change_codec
        self._codec, self._extradata = stream.cctx.codec.canonical_name, stream.cctx.extradata
        self._period = 1 / (exact(stream.codec_rate) or exact(stream.guessed_rate) or DEFAULT_RATE)
        self._may_have_alpha = states_alpha(stream)
        self.codecs: list[str] = []
        self.timestamps = Timestamps()
        self._previous: av.Packet[Any] | None = None
        self.runs: list[_Run] = []
        self.captions = captions.CaptionReader()
        self.changes: list[tuple[Fraction, bytes]] = []
        self._keys: dict[bytes, tuple[str, bytes | None, bytes] | PictureForm | None] = {}
        self.has_alpha = False
        """Of VP8 and VP9, whose opaque frames may come without."""
        self.needs_decoding = False
        """It has captions that only the decoder finds, or puts in order."""

    def see(self, number: int, packet: av.Packet[Any], *, keeps_last: bool) -> None:
        if self._may_change_codec:
            before, self._codec, previous = self._codec, headers.codec_of(packet, self._codec), self._previous
            if self._codec != before and previous and (beginning := headers.beginning_in(previous, self._codec)):
                self.see(number, beginning, keeps_last=False)
            self._previous = packet
        if self._codec not in self.codecs:
            self.codecs.append(self._codec)
        time = packet_time(packet) if self._has_times else None
        time = (self.runs[-1].end if self.runs else Fraction(0)) if time is None else time
        length = (packet.duration or 0) * exact(packet.time_base) or self._period
        if not self.runs or (keeps_last and time > self.runs[-1].end + _PAUSE):
            self.runs.append(_Run(time, time, number, mark_of(packet)))
        run = self.runs[-1]
        self.timestamps.add(packet)
        run.start, run.end = min(run.start, time), max(run.end, time + length)
        if keeps_last:
            run.last.append((number, packet))
        self.has_alpha |= self._may_have_alpha and packet.has_sidedata("matroska_block_additional")
        if self._codec in headers.MAY_CHANGE:
            if found := captions.in_packet(memoryview(packet), is_escaped=self._codec in ("h264", "hevc")):
                self.needs_decoding |= packet.pts is None or not self._has_times
                self.captions.add(time, found)
            if packet.is_keyframe:
                self.needs_decoding |= captions.are_of_a_dvd(memoryview(packet))
                self._see_key(time, packet, bytes(packet))

    def _see_key(self, time: Fraction, packet: av.Packet[Any], data: bytes) -> None:
        if packet.has_sidedata("new_extradata"):
            self._extradata = bytes(packet.get_sidedata("new_extradata"))
        extradata = None if self._may_change_codec else self._extradata
        own = headers.signature(self._codec, data, nal.length_size(self._codec, extradata))
        if not own and self.changes and not packet.has_sidedata("new_extradata"):
            return
        signature = own or extradata or b""
        if signature not in self._keys and len(self._keys) < _MOST_FORMS:
            self._keys[signature] = self._codec, extradata, data
            if len(self._keys) > 1:
                self.form(signature)
        if not self.changes or self.changes[-1][1] != signature:
            self.changes.append((time, signature))

    def form(self, signature: bytes) -> PictureForm | None:
        """Decodes the first key frame that has it. Most files have one signature, and need not ask."""
        known = self._keys.get(signature)
        if known is not None and not isinstance(known, PictureForm):
            self._keys[signature] = known = _decoded(*known)
        return known


def _decoded(codec: str, extradata: bytes | None, data: bytes) -> PictureForm | None:
    with suppress(av.FFmpegError, ValueError):
        decoder = av.Codec("libdav1d" if codec == "av1" else codec).create("video")
        decoder.extradata, decoder.thread_count = extradata, 1
        for frame in (*decoder.decode(av.Packet(data)), *decoder.decode(None)):
            height, aspect = frame.height, exact(decoder.sample_aspect_ratio)
            if codec == "hevc" and weave.is_field(frame):
                height, aspect = 2 * height, weave.frame_aspect(aspect)
            return PictureForm(Shape(frame.width, height, aspect, frame.format.name), light_of(frame))
    return None


class Outline:
    """What is known of a container's video streams, from the packets that it is shown."""

    def __init__(self, container: InputContainer) -> None:
        self._is_broadcast = container.format.name == "mpegts"
        self.has_times = has_times = not has_flag(container.format, Flags.no_timestamps)
        self._tracks = {
            stream.index: _VideoTrack(stream, has_times=has_times, may_change_codec=self._is_broadcast)
            for stream in container.streams.video
            if stream.cctx is not None and not is_cover(stream)
        }
        self._programmes = programmes(container)
        self._may_move = container.format.name in ("mpegts", "mpeg") and len(self._tracks) > 1
        self._count = 0

    def see(self, packet: av.Packet[Any]) -> None:
        if track := self._tracks.get(packet.stream_index):
            track.see(self._count, packet, keeps_last=self._may_move)
            self._count += 1

    @property
    def frames(self) -> dict[int, int]:
        """How many packets each stream has."""
        return {index: len(track.timestamps) for index, track in self._tracks.items()}

    def route(self, main: int) -> Route:
        """The stream `main`, with those that have frames only while it has none. Its own programme's come first."""
        mates = set().union(*(each for each in self._programmes if main in each))
        members = [main]
        for index in sorted(self._tracks.keys() - {main} if self._may_move else (), key=lambda it: it not in mates):
            pairs = itertools.product(self._tracks[index].runs, self._runs(members))
            if len(self._tracks[index].timestamps) > 1 and not any(itertools.starmap(_overlap, pairs)):
                members.append(index)
        members.sort(key=lambda index: min((run.first for run in self._tracks[index].runs), default=0))
        codecs = [codec for index in members for codec in self._tracks[index].codecs]
        first = codecs[0] if codecs and self._is_broadcast else None
        return Route(tuple(members), first, self._held_back(members), is_plain=len(codecs) <= 1)

    def _runs(self, indices: Sequence[int]) -> list[_Run]:
        return sorted((run for index in indices for run in self._tracks[index].runs), key=lambda run: run.first)

    def _held_back(self, members: Sequence[int]) -> dict[Mark, list[HeldPacket]]:
        held = {}
        for run, after in itertools.pairwise(self._runs(members) if len(members) > 1 else ()):
            if late := [HeldPacket.of(packet) for number, packet in run.last if number > after.first]:
                held[after.mark] = late
        return held

    def timestamps(self, route: Route) -> Timestamps:
        return Timestamps(self._tracks[index].timestamps for index in route.streams)

    def extent(self, route: Route) -> tuple[Fraction, Fraction] | None:
        """When the picture begins and ends."""
        runs = self._runs(route.streams)
        return (min(run.start for run in runs), max(run.end for run in runs)) if runs else None

    def forms(self, route: Route) -> Iterator[tuple[Fraction, PictureForm]]:
        """Each with the time from which it holds, in order. Nothing if the headers never change."""
        changes = []
        for track in map(self._tracks.__getitem__, route.streams):
            changes += [(time, track, signature) for time, signature in track.changes]
            for run in track.runs[1:]:  # It comes back as it left.
                earlier = [signature for time, signature in track.changes if time <= run.start + _PAUSE]
                changes += [(run.start, track, signature) for signature in earlier[-1:]]
        for time, track, signature in sorted(changes, key=lambda it: it[0]) if len(changes) > 1 else ():
            if form := track.form(signature):
                yield time, form

    def captions(self, route: Route) -> Captions | None:
        """The picture's closed captions; None if the packets do not tell them."""
        tracks = [self._tracks[index] for index in route.streams]
        if any(track.needs_decoding for track in tracks) or not any(track.captions.has_data for track in tracks):
            return None
        channels: dict[str, tuple[Cue, ...]] = {}
        found = [track.captions.finish(track.runs[-1].end) for track in tracks if track.runs]
        for name, cues in (item for each in found for item in each.channels.items()):
            channels[name] = tuple(sorted((*channels.get(name, ()), *cues)))
        return Captions(channels, are_unreadable=any(each.are_unreadable for each in found))

    def has_alpha(self, route: Route) -> bool:
        return any(self._tracks[index].has_alpha for index in route.streams)

    def has_captions_to_decode(self, route: Route) -> bool:
        return any(self._tracks[index].needs_decoding for index in route.streams)


def _overlap(one: _Run, other: _Run) -> bool:
    """In time, or in the file, since programmes side by side may each have a clock of their own."""
    seconds = min(one.end, other.end) - max(one.start, other.start)
    packets = min(one.last[0][0], other.last[0][0]) - max(one.first, other.first)
    lengths = [run.last[0][0] - run.first for run in (one, other)]
    shortest = min(one.end - one.start, other.end - other.start)
    return seconds > min(2 * _PAUSE, shortest / 2) or packets > min(_SIDE_BY_SIDE, min(lengths) / 2)
