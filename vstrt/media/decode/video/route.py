"""The streams that carry one picture in turn, as when a broadcast moves to new PIDs or to another codec."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, Self

import av
from av.container import InputContainer

from vstrt.media.clock import exact
from vstrt.media.containers import new_packet
from vstrt.media.decode.video import headers

_MPEG = ("mpeg1video", "mpeg2video")

type Mark = tuple[int, int | None, int]
"""Tells a packet again in another reading."""


def mark_of(packet: av.Packet[Any]) -> Mark:
    return packet.stream_index, packet.dts, packet.size


class HeldPacket(NamedTuple):
    """A copy that outlives its container."""

    mark: Mark
    data: bytes
    pts: int | None
    duration: int | None
    tick: Fraction
    is_keyframe: bool

    @classmethod
    def of(cls, packet: av.Packet[Any]) -> Self:
        return cls(
            mark_of(packet), bytes(packet), packet.pts, packet.duration, exact(packet.time_base), packet.is_keyframe
        )

    def packet(self, container: InputContainer) -> av.Packet[Any]:
        packet = new_packet(self.data, self.tick, self.pts, self.mark[1], self.duration, is_keyframe=self.is_keyframe)
        packet.stream = container.streams[self.mark[0]]
        return packet


class Coding(NamedTuple):
    """What one decoder can follow."""

    stream: int
    codec: str | None
    size: bytes | None
    """Of MPEG-2, whose decoder drops the frame that it holds when the size changes."""


class Route(NamedTuple):
    """The streams that carry a picture. `streams` are indices, in the order in which they begin."""

    streams: tuple[int, ...]
    codec: str | None = None
    """That of the first packet, in a container where it may change."""
    held_back: Mapping[Mark, list[HeldPacket]] = {}
    """Before the packet with this mark belong these, which the demuxer gives only later."""
    is_plain: bool = True
    """It has one stream and one codec."""
    is_late: bool = False
    """Only `Source.open(late=True)` shows its streams."""

    def in_order(self, container: InputContainer, packets: Iterable[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
        """The container's packets, with those that were held back in their place."""
        given: set[Mark] = set()
        for packet in packets:
            mark = mark_of(packet) if self.held_back else None
            for held in self.held_back.get(mark, ()) if mark else ():
                given.add(held.mark)
                yield held.packet(container)
            if mark not in given:
                yield packet

    def stretches(self, packets: Iterable[av.Packet[Any]]) -> Iterator[tuple[Coding, Iterator[av.Packet[Any]]]]:
        """Its packets in runs that each need a decoder of their own."""
        for coding, run in itertools.groupby(self._coded(packets), operator.itemgetter(0)):
            yield coding, map(operator.itemgetter(1), run)

    def _coded(self, packets: Iterable[av.Packet[Any]]) -> Iterator[tuple[Coding, av.Packet[Any]]]:
        codec, size, previous = self.codec, None, None
        for packet in packets:
            before, codec = codec, headers.codec_of(packet, codec) if codec and not self.is_plain else codec
            if packet.is_keyframe and packet.stream and (codec or packet.stream.name) in _MPEG:
                size = headers.mpeg_size(packet) or size
            coding = Coding(packet.stream_index, codec, size)
            if codec and codec != before and previous and (beginning := headers.beginning_in(previous, codec)):
                yield coding, beginning
            yield coding, (previous := packet)
