"""Converts sound: cuts it at the sample, keeps it in step across gaps, and stretches it at its own pitch."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av import AudioFrame
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.filter import Graph

from vstrt.media.clock import exact
from vstrt.media.tracks.info import Excerpt, Sound

_BITS_A_CHANNEL = 96_000
_JITTER = Fraction(1, 25)
"""How far sound may drift from its timestamps before it is put back."""
_LONGEST_SILENCE = 3600
"""Seconds. A longer gap stays a jump in the timestamps."""
_LARGEST_STEP = 2  # Of FFmpeg's atempo.
_USUAL_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}


class SoundEncoding(NamedTuple):
    codec: str
    sound: Sound

    def add_to(self, output: OutputContainer) -> AudioStream:
        rates = av.Codec(self.codec, "w").audio_rates
        stream = output.add_stream(self.codec, self.sound.rate if not rates or self.sound.rate in rates else 48000)
        assert isinstance(stream, AudioStream)
        encoder = stream.cctx
        encoder.layout = _USUAL_LAYOUTS.get(self.sound.channels, self.sound.layout)
        encoder.time_base = Fraction(1, encoder.rate)
        if self.codec == "flac" and self.sound.bits > 16:
            encoder.format = "s32"
        elif not encoder.codec.lossless:
            encoder.bit_rate = _BITS_A_CHANNEL * self.sound.channels
        return stream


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


def _silence(like: AudioFrame, samples: int) -> Iterator[AudioFrame]:
    """A second at a time."""
    for done in range(0, samples, like.sample_rate):
        frame = AudioFrame(like.format.name, like.layout, min(like.sample_rate, samples - done))
        for plane in frame.planes:
            plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
        frame.sample_rate = like.sample_rate
        yield frame


def _stretching(slow: Fraction, rate: int) -> list[tuple[str, str]]:
    steps = math.ceil(math.log(slow, _LARGEST_STEP))
    tempo = max(1 / _LARGEST_STEP, float(slow) ** (-1 / steps))
    # atempo stretches about the middle of its first window, which lasts 1/24 s or up to twice that.
    middle = 1 << max(0, (rate // 24 - 1).bit_length() - 1)
    # Silence at the end pushes out what each step holds back, and is cut off again.
    padding = [("adelay", f"{middle}S:all=1"), ("apad", "pad_dur=0.2")]
    return [*padding, *[("atempo", repr(tempo))] * steps, ("atrim", f"start_sample={middle}")]


class SoundRecoder:
    """Takes packets whose time 0 is the excerpt's start."""

    def __init__(self, source: AudioStream, stream: AudioStream, excerpt: Excerpt) -> None:
        self._source, self._encoder, self._slow = source, stream.cctx, excerpt.slow
        self._end = None if excerpt.end is None else excerpt.end - excerpt.zero
        self.damaged = 0
        """Packets that could not be read."""
        self._graph: Graph | None = None
        self._kind: tuple[object, ...] = ()
        self._reached: Fraction | None = None
        """The source's time after the last sample that was taken."""
        self._given = 0
        """The output's time after the last sample that was encoded, in samples."""

    def recode(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        """The packets that are ready after this one. None ends the track."""
        try:
            frames = self._source.cctx.decode(packet)
        except av.FFmpegError:
            frames = []
            self.damaged += 1
        for frame in frames:
            yield from self._place(frame, None if frame.pts is None else frame.pts * exact(self._source.time_base))
        if packet is None:
            yield from self._filter(None)
            yield from self._encoder.encode(None)

    def _place(self, frame: AudioFrame, time: Fraction | None) -> Iterator[av.Packet[Any]]:
        """Silence fills a gap before it. What is early, or outside the excerpt, is cut off."""
        rate, reached = frame.sample_rate, self._reached
        if time is None or (reached and abs(time - reached) < _JITTER):
            time = reached or Fraction(0)
        if reached is None or time - reached > _LONGEST_SILENCE:
            yield from self._filter(None)
            self._reached = reached = max(time, Fraction(0))
            self._given = round(reached * self._slow * self._encoder.rate)
        stop = frame.samples if self._end is None else round((self._end - time) * rate)
        if (kept := _part(frame, round((reached - time) * rate), stop)) is not None:
            for silence in _silence(kept, round((time - reached) * rate)):
                yield from self._filter(silence)
            yield from self._filter(kept)

    def _open(self, like: AudioFrame) -> Graph:
        graph, encoder = Graph(), self._encoder
        graph.threads = 1
        source = graph.add_abuffer(sample_rate=like.sample_rate, format=like.format, layout=like.layout)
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
