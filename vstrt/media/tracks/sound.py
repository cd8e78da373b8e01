"""Converts sound: cuts it at the sample, keeps it in step across gaps, and stretches it at its own pitch."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import av
from av import AudioFrame
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.filter import Graph

from vstrt.media.clock import exact
from vstrt.media.containers import MP4_FORMATS, new_packet
from vstrt.media.tracks.info import Excerpt

JITTER = Fraction(1, 25)
"""How far sound may drift from its timestamps before it is put back."""
CHANGEABLE = ("aac", "aac_latm", "ac3", "eac3", "mp1", "mp2", "mp3")
"""The codecs of broadcasts, which may change their channels, or give way to each other, within a stream."""
FRAMED_FORMATS = ("mxf", "dv")
"""They store each frame with its sound, and drop a frame that has none."""
COUNTING_FORMATS = ("avi", *FRAMED_FORMATS)
"""They have no timestamps: a sample's time is its count."""

_LOOSE_CLOCKS = ("asf", "rm")
"""Their timestamps stray further from the count of samples."""
_LONGEST_SILENCE = 3600
_BITS_A_CHANNEL = 96_000
_LARGEST_STEP = 2  # Of FFmpeg's atempo.


class SoundEncoding(NamedTuple):
    codec: str
    rate: int
    layout: str
    bits: int
    is_discrete: bool = False
    """Opus codes each channel by itself, with no label."""

    def add_to(self, output: OutputContainer) -> AudioStream:
        stream = output.add_stream(self.codec, self.rate, {"mapping_family": "255"} if self.is_discrete else None)
        assert isinstance(stream, AudioStream)
        encoder = stream.cctx
        encoder.layout, encoder.time_base = self.layout, Fraction(1, self.rate)
        if self.codec == "flac" and self.bits > 16:
            encoder.format = "s32"
        elif not encoder.codec.lossless:
            encoder.bit_rate = _BITS_A_CHANNEL * encoder.channels
        return stream


def _codec_of(packet: av.Packet[Any]) -> str | None:
    """By the sync word that it begins with."""
    first, second, *_, sixth = bytes(memoryview(packet)[:6]).ljust(6, b"\0")
    if (first, second) == (0x0B, 0x77):
        return "eac3" if sixth >> 3 > 10 else "ac3"
    if first == 0xFF and second >> 5 == 7:
        return ("aac", "mp3", "mp2", "mp1")[second >> 1 & 3]
    return "aac_latm" if (first, second >> 5) == (0x56, 7) else None


class SoundDecoder:
    """Decodes one stream. In a broadcast it goes by each packet, since PyAV does not follow a change of codec."""

    def __init__(self, stream: AudioStream, *, is_own: bool = False) -> None:
        """With `is_own` it leaves the stream's decoder to another, which takes a `CHANGEABLE` codec."""
        self.codec = stream.cctx.codec.canonical_name
        """That of the last packet."""
        self._may_change = self.codec in CHANGEABLE and stream.container.format.name == "mpegts"
        self._decoders = {} if self._may_change or is_own else {self.codec: stream.cctx}
        self._tick, self._header = stream.time_base, None if self._may_change else stream.cctx.extradata

    def decode(self, packet: av.Packet[Any] | None) -> list[AudioFrame] | None:
        """A packet's frames; None if it is damaged."""
        if packet is not None and self._may_change:
            self.codec = _codec_of(packet) or self.codec
        if self.codec not in self._decoders:
            self._decoders[self.codec] = decoder = av.Codec(self.codec).create("audio")
            decoder.pkt_timebase, decoder.extradata = self._tick, self._header
        try:
            return self._decoders[self.codec].decode(packet)
        except av.FFmpegError:
            return None


def _part(frame: AudioFrame, start: int, stop: int) -> AudioFrame | None:
    """Those of its samples, if there are any."""
    start, stop = max(start, 0), min(stop, frame.samples)
    if stop - start in (frame.samples, 0) or stop < start:
        return frame if stop > start else None
    fifo, frame.pts = av.AudioFifo(), None
    fifo.write(frame)
    if start:
        fifo.read(start)
    return fifo.read(stop - start)


def _silence(form: str, layout: av.AudioLayout, rate: int, samples: int) -> Iterator[AudioFrame]:
    """A second at a time."""
    for done in range(0, samples, rate):
        frame = AudioFrame(form, layout, min(rate, samples - done))
        for plane in frame.planes:
            plane.update((b"\x80" if form.startswith("u8") else b"\0") * plane.buffer_size)
        frame.sample_rate = rate
        yield frame


class GapFiller:
    """Fills the gaps of a copied track with silence in its own codec, for a container whose players count samples."""

    def __init__(self, source: AudioStream) -> None:
        self._source = source.cctx
        self._reached: Fraction | None = None
        self._owed = Fraction(0)
        """What whole packets could not fill."""

    @cached_property
    def _silent(self) -> tuple[bytes, Fraction] | None:
        """A packet and its length, if FFmpeg makes such as fit among the source's."""
        source, name = self._source, self._source.codec.canonical_name
        is_plain_aac = name == "aac" and source.profile == "LC" and bool(source.extradata)
        if not (is_plain_aac or name in ("ac3", "eac3", "mp2", "mp3") or name.startswith("pcm_")):
            return None
        with suppress(av.FFmpegError, ValueError, IndexError):
            encoder = av.Codec(name, "w").create("audio")
            encoder.rate, encoder.layout, encoder.bit_rate = source.rate, source.layout, source.bit_rate or 0
            encoder.format = (encoder.codec.audio_formats or [])[0]
            encoder.options = {"reservoir": "0"} if name == "mp3" else {}
            encoder.open()
            samples = encoder.frame_size or 64
            frames = _silence("s16", encoder.layout, encoder.rate, samples * (8 if encoder.frame_size else 1))
            packets = [packet for frame in frames for packet in encoder.encode(frame)]
            return bytes(packets[-1]), Fraction(samples, encoder.rate)
        return None

    def filled(self, packet: av.Packet[Any]) -> Iterator[av.Packet[Any]]:
        """It, after the silence that belongs before it."""
        tick, reached = exact(packet.time_base), self._reached
        time = (packet.pts or 0) * tick
        self._reached = time + packet.duration * tick if packet.duration else None
        if reached is not None and JITTER < time - reached <= _LONGEST_SILENCE and self._silent:
            data, length = self._silent
            count, self._owed = divmod(time - reached + self._owed, length)
            step = min(length, (time - reached) / max(count, 1))
            for number in range(count):
                start = round((reached + number * step) / tick)
                yield new_packet(data, tick, start, start, round(length / tick))
        yield packet


def _stretching(slow: Fraction, rate: int) -> list[tuple[str, str]]:
    steps = math.ceil(math.log(slow, _LARGEST_STEP))
    tempo = max(1 / _LARGEST_STEP, float(slow) ** (-1 / steps))
    # atempo stretches about the middle of its first window, which lasts 1/24 s or up to twice that.
    middle = 1 << max(0, (rate // 24 - 1).bit_length() - 1)
    # Silence at the end pushes out what each step holds back, and is cut off again.
    padding = [("adelay", f"{middle}S:all=1"), ("apad", "pad_dur=0.2")]
    return [*padding, *[("atempo", repr(tempo))] * steps, ("atrim", f"start_sample={middle}")]


class SoundRecoder:
    """Encodes the frames that lie in the excerpt. Its own times count from the excerpt's start."""

    def __init__(self, stream: AudioStream, excerpt: Excerpt) -> None:
        self._encoder, self._zero, self._slow = stream.cctx, excerpt.zero, excerpt.slow
        self._jitter = Fraction(1, 10) if excerpt.contents.container in _LOOSE_CLOCKS else JITTER
        self._end = None if excerpt.end is None else excerpt.end - excerpt.zero
        container = stream.container.format.name
        self._longest_silence = (
            math.inf if container in COUNTING_FORMATS else _LONGEST_SILENCE if container in MP4_FORMATS else 10
        )
        """Seconds. A longer gap stays a jump in the timestamps."""
        self._graph: Graph | None = None
        self._kind: tuple[object, ...] = ()
        self._reached = Fraction(0) if container in COUNTING_FORMATS else None
        """The time after the last sample that was taken."""
        self._next = None if excerpt.is_trimmed else Fraction(0)
        """The time of a frame that has none."""
        self._given = 0
        """The output's time after the last sample that was encoded, in samples."""

    def finish(self) -> Iterator[av.Packet[Any]]:
        yield from self._filter(None)
        yield from self._encoder.encode(None)

    def pad(self, time: Fraction) -> Iterator[av.Packet[Any]]:
        """Add silence up to that time on the source's clock."""
        rate, length = self._encoder.rate, time - self._zero - (self._reached or 0)
        for silence in _silence("s16", self._encoder.layout, rate, round(length * rate)):
            yield from self._filter(silence)

    def take(self, frame: AudioFrame, time: Fraction | None) -> Iterator[av.Packet[Any]]:
        """A frame with its time on the source's clock. Silence fills a gap before it, and what is early is cut off."""
        rate, reached = frame.sample_rate, self._reached
        if (time := self._next if time is None else time - self._zero) is None:
            return
        self._next = time + Fraction(frame.samples, rate)
        if reached and abs(time - reached) < self._jitter:
            time = reached
        if reached is None or time - reached > self._longest_silence:
            yield from self._filter(None)
            self._reached = reached = max(time, Fraction(0))
            self._given = round(reached * self._slow * self._encoder.rate)
        stop = frame.samples if self._end is None else round((self._end - time) * rate)
        if (kept := _part(frame, round((reached - time) * rate), stop)) is not None:
            for silence in _silence(kept.format.name, kept.layout, rate, round((time - reached) * rate)):
                yield from self._filter(silence)
            yield from self._filter(kept)

    def _open(self, like: AudioFrame) -> Graph:
        graph, encoder = Graph(), self._encoder
        graph.threads = 1
        # Channels with no labels get the encoder's, so that FFmpeg does not guess at others and mix them.
        is_relabelled = like.layout.name.endswith("channels") and like.layout.nb_channels == encoder.channels
        layout = encoder.layout if is_relabelled else like.layout
        source = graph.add_abuffer(sample_rate=like.sample_rate, format=like.format, layout=layout)
        filters = _stretching(self._slow, like.sample_rate) if self._slow != 1 else []
        assert encoder.format
        filters.append(("aformat", f"f={encoder.format.name}:r={encoder.rate}:cl={encoder.layout.name}"))
        graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("abuffersink")).configure()
        return graph

    def _filter(self, frame: AudioFrame | None) -> Iterator[av.Packet[Any]]:
        """None drains the filters, as another kind of frame does: a broadcast may go from stereo to 5.1 and back."""
        if frame is not None:
            if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._kind:
                yield from self._filter(None)
                self._graph, self._kind = self._open(frame), kind
            frame.pts, self._reached = None, (self._reached or 0) + Fraction(frame.samples, frame.sample_rate)
        if self._graph is None or self._reached is None:
            return
        self._graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while (room := round(self._reached * self._slow * self._encoder.rate) - self._given) > 0:
                made = self._graph.pull()
                assert isinstance(made, AudioFrame)
                if (kept := _part(made, 0, room) if frame is None else made) is not None:
                    kept.pts, kept.time_base = self._given, self._encoder.time_base
                    self._given += kept.samples
                    yield from self._encoder.encode(kept)
        if frame is None:
            self._graph, self._kind = None, ()
