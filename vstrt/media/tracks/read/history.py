"""What a census shows of each stream: whether it has packets, gaps or changes, and where it stands in its programme."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from vstrt.media.clock import exact
from vstrt.media.containers import packet_time, programmes
from vstrt.media.tracks.info import TELETEXT, Sound
from vstrt.media.tracks.read.teletext import Teletext
from vstrt.media.tracks.sound import CHANGEABLE, SoundDecoder

_PACKETS_A_SAMPLE = 7
_SHORTEST_GAP = Fraction(1, 20)
_PAUSE = 1


@dataclass
class StreamHistory:
    packets: int = 0
    start: Fraction | None = None
    reached: Fraction | None = None
    has_gaps: bool = False
    sounds: dict[Sound, None] = field(default_factory=dict)
    """In the order in which they come."""
    fellows: set[int] = field(default_factory=set)
    """The streams that its programme listed, whenever it began."""
    on_air: set[int] = field(default_factory=set)
    """The streams that any programme listed then."""


class History:
    """A listener for a census."""

    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self.streams: defaultdict[int, StreamHistory] = defaultdict(StreamHistory)
        self._decoders = {it.index: SoundDecoder(it, is_own=True) for it in container.streams.audio if _may_change(it)}
        self.teletext = {it.index: Teletext() for it in container.streams.subtitles if it.name == TELETEXT}
        self._is_broadcast = container.format.name == "mpegts"

    def see(self, packet: av.Packet[Any]) -> None:
        index, time = packet.stream_index, packet_time(packet)
        own = self.streams[index]
        step = Fraction(0) if time is None or own.reached is None else time - own.reached
        if self._is_broadcast and (not own.fellows or step > _PAUSE):
            self._note_programme(index)
        if time is not None:
            own.start = time if own.start is None else own.start
            own.has_gaps |= bool(packet.duration) and abs(step) > _SHORTEST_GAP
            own.reached = time + (packet.duration or 0) * exact(packet.time_base)
            if index in self.teletext and not packet.is_corrupt:
                self.teletext[index].feed(time, bytes(packet))
        is_sampled = own.packets % _PACKETS_A_SAMPLE == 0 or not own.sounds or packet.has_sidedata("new_extradata")
        if is_sampled and not packet.is_corrupt and (decoder := self._decoders.get(index)):
            for frame in decoder.decode(packet) or ():
                own.sounds[Sound(decoder.codec, frame.sample_rate, frame.layout.name, frame.layout.nb_channels, 16)] = (
                    None
                )
        own.packets += 1

    def seen(self, packet: av.Packet[Any]) -> av.Packet[Any]:
        self.see(packet)
        return packet

    def _note_programme(self, index: int) -> None:
        listings = programmes(self._container)
        for listed in listings:
            if index in listed:
                self.streams[index].fellows |= listed
                self.streams[index].on_air.update(*listings)

    def is_foreign(self, index: int, picture: Collection[int]) -> bool:
        """Whether it belongs to another programme than the streams of the picture."""
        own = self.streams[index]
        if not own.fellows or own.fellows & set(picture):
            return False
        return bool(picture) and not any(index in self.streams[each].fellows for each in picture)

    def replaces(self, index: int, earlier: Collection[int]) -> bool:
        """Whether the broadcast lists it only while it lists none of those, as when sound moves to a new PID."""
        own = self.streams[index]
        others = [self.streams[each] for each in earlier]
        return (
            bool(own.on_air)
            and own.on_air.isdisjoint(earlier)
            and all(it.on_air and index not in it.on_air for it in others)
        )


def _may_change(stream: AudioStream) -> bool:
    return stream.cctx is not None and stream.cctx.codec.canonical_name in CHANGEABLE
