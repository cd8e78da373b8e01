"""Converts subtitles from one text format to another, and slows the times inside them."""

import html
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream

from vstrt.media.containers import new_packet
from vstrt.media.tracks.info import Cue
from vstrt.media.tracks.placing import dvd_commands

_ASS_BLOCK = re.compile(rb"\{[^{}]*\}")
# Each group is one or more times, in the tags for karaoke, fades, moves and transitions.
_ASS_TIMES = re.compile(
    rb"\\[kK][fo]?(\d+)|\\fade?\((?:(?:[^,()]+,){3})?([^()]*)\)|\\move\((?:[^,()]+,){4}([^()]*)\)|\\t\(\s*(\d+\s*,\s*\d+)\s*,"
)


class TextEncoding(NamedTuple):
    codec: str

    def add_to(self, output: OutputContainer) -> SubtitleStream:
        stream = output.add_stream(self.codec)
        assert isinstance(stream, SubtitleStream)
        stream.cctx.subtitle_header = b"[Script Info]\n"
        stream.cctx.time_base = stream.time_base = Fraction(1, 1000)
        return stream

    def packet(self, cue: Cue) -> av.Packet[Any]:
        text = (html.escape(cue.text, quote=False) if self.codec == "webvtt" else cue.text).encode()
        data = len(text).to_bytes(2) + text if self.codec == "mov_text" else text
        start, end = round(1000 * cue.start), round(1000 * cue.end)
        return new_packet(data, Fraction(1, 1000), start, duration=end - start)


class TextRecoder:
    def __init__(self, source: SubtitleStream, stream: SubtitleStream) -> None:
        self._decoder, self._encoder = source.cctx, stream.cctx
        self._decoder.open(strict=False)
        self._encoder.subtitle_header = self._decoder.subtitle_header

    def recode(self, packet: av.Packet[Any]) -> Iterator[av.Packet[Any]]:
        if not (subtitle := self._decoder.decode2(packet)):
            return
        recoded = self._encoder.encode_subtitle(subtitle)
        if self._decoder.codec.canonical_name == "eia_608":  # A caption is known only once a later packet ends it.
            recoded.time_base, recoded.duration = Fraction(1, av.time_base), 1000 * (recoded.duration or 0)
        else:
            recoded.time_base, recoded.duration = packet.time_base, packet.duration
            recoded.pts = recoded.dts = packet.pts
        recoded.is_keyframe = True
        yield recoded


def _slowed_ass(data: bytes, slow: Fraction) -> bytes:
    def times(tag: re.Match[bytes]) -> bytes:
        start, end = (place - tag.start() for place in tag.span(tag.lastindex or 0))
        scaled = re.sub(rb"\d{1,9}(\.\d{1,9})?", lambda it: b"%d" % round(float(it[0]) * slow), tag[0][start:end])
        return tag[0][:start] + scaled + tag[0][end:]

    return _ASS_BLOCK.sub(lambda block: _ASS_TIMES.sub(times, block[0]), data)


def _slowed_dvd(data: bytes, slow: Fraction) -> bytes:
    slowed = bytearray(data)
    for place in dvd_commands(data):
        slowed[place : place + 2] = min(0xFFFF, round(int.from_bytes(data[place : place + 2]) * slow)).to_bytes(2)
    return bytes(slowed)


_INNER_TIMES = {"ass": _slowed_ass, "dvd_subtitle": _slowed_dvd}


def slowed_packet(packet: av.Packet[Any], codec: str, slow: Fraction) -> av.Packet[Any]:
    """A packet of anything but sound. The times that a subtitle holds within are slowed too."""
    slowed = packet
    if change := _INNER_TIMES.get(codec):
        slowed = new_packet(change(bytes(packet), slow), packet.time_base, is_keyframe=packet.is_keyframe)
    slowed.pts, slowed.dts = (None if it is None else round(it * slow) for it in (packet.pts, packet.dts))
    slowed.duration = round((packet.duration or 0) * slow)
    return slowed
