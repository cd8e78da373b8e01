"""Converts an audio or text track that the output's container cannot hold as it is."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Protocol

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from vstrt.media.clock import exact
from vstrt.media.tracks.subtitles import Stretcher

_BITS_A_CHANNEL = 96_000
_LONGEST_SILENCE = 3600
"""Seconds. A longer gap stays a jump in the timestamps."""
_USUAL_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}


class Recoder(Protocol):
    damaged: int
    """Packets that could not be read."""

    @property
    def stream(self) -> Stream: ...

    def recode(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        """The packets that are ready after this one. None ends the track."""


def samples_within(time: Fraction, samples: int, rate: int, start: Fraction | None, end: Fraction | None) -> range:
    """Which of so many samples, the first of them at `time`, lie from `start` up to `end`."""
    first = 0 if start is None else max(0, round((start - time) * rate))
    return range(first, samples if end is None else min(samples, round((end - time) * rate)))


def _second_of_silence(like: av.AudioFrame, pts: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout, like.sample_rate)
    for plane in frame.planes:
        plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
    frame.sample_rate, frame.time_base, frame.pts = like.sample_rate, like.time_base, pts
    return frame


class AudioRecoder:
    """It keeps the samples from `start` to `end`, on the clock of the packets that it is given."""

    def __init__(self, source: AudioStream, output: OutputContainer, codec: str) -> None:
        self._source = source
        self.damaged = 0
        self.start: Fraction | None = None
        self.end: Fraction | None = None
        self.stretch: Stretcher | None = None
        self._reached: Fraction | None = None
        rates = av.Codec(codec, "w").audio_rates
        rate = source.cctx.sample_rate if not rates or source.cctx.sample_rate in rates else 48000
        stream = output.add_stream(codec, rate)
        assert isinstance(stream, AudioStream)
        self.stream = stream
        encoder, channels = stream.cctx, source.cctx.channels
        encoder.layout = _USUAL_LAYOUTS.get(channels, source.cctx.layout)
        encoder.time_base = Fraction(1, rate)
        if codec != "flac":
            encoder.bit_rate = _BITS_A_CHANNEL * channels
        elif source.cctx.format and source.cctx.format.bits > 16:
            encoder.format = "s32"
        self._resampler: av.AudioResampler | None = None
        self._taking: tuple[object, ...] = ()

    def recode(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        try:
            frames = self._source.cctx.decode(packet)
        except av.FFmpegError:
            frames = []
            self.damaged += 1
        for frame in frames:
            frame.time_base = self._source.time_base
            if (kept := self._within(frame)) is not None:
                for each in self.stretch(kept) if self.stretch else [kept]:
                    yield from self._take(each)
        if packet is None:
            for each in self.stretch(None) if self.stretch else []:
                yield from self._take(each)
            yield from self._encode(None)
            yield from self.stream.cctx.encode(None)

    def _within(self, frame: av.AudioFrame) -> av.AudioFrame | None:
        if frame.pts is None:
            return frame
        time = frame.pts * exact(frame.time_base)
        kept = samples_within(time, frame.samples, frame.sample_rate, self.start, self.end)
        if len(kept) in (0, frame.samples):
            return frame if kept else None
        fifo, frame.pts = av.AudioFifo(), None
        fifo.write(frame)
        if kept.start:
            fifo.read(kept.start)
        part = fifo.read(len(kept))
        assert part is not None
        part.time_base = frame.time_base
        part.pts = round((time + Fraction(kept.start, frame.sample_rate)) / exact(frame.time_base))
        return part

    def _take(self, frame: av.AudioFrame) -> Iterator[av.Packet[Any]]:
        encoder, tick = self.stream.cctx, exact(frame.time_base)
        time = self._reached if frame.pts is None else frame.pts * tick
        gap = Fraction(0) if time is None or self._reached is None else time - self._reached
        kind = (frame.format.name, frame.layout.name, frame.sample_rate)
        if kind != self._taking or gap > _LONGEST_SILENCE:  # A broadcast may go from stereo to 5.1 and back.
            yield from self._encode(None)
            # It fills gaps with silence, so that what follows one stays in time, but each in one piece.
            self._resampler = av.AudioResampler(encoder.format, encoder.layout, encoder.rate, options={"async": "1"})
            self._taking = kind
        if self._reached is not None and gap <= _LONGEST_SILENCE:
            for second in range(int(gap)):
                yield from self._encode(_second_of_silence(frame, round((self._reached + second) / tick)))
        if time is not None:
            after = time + Fraction(frame.samples, frame.sample_rate)
            self._reached = after if self._reached is None else max(after, self._reached)
        yield from self._encode(frame)

    def _encode(self, frame: av.AudioFrame | None) -> Iterator[av.Packet[Any]]:
        for resampled in self._resampler.resample(frame) if self._resampler else ():
            yield from self.stream.cctx.encode(resampled)


class TextRecoder:
    def __init__(self, source: SubtitleStream, output: OutputContainer, codec: str) -> None:
        self._source = source
        self.damaged = 0
        source.cctx.open(strict=False)
        stream = output.add_stream(codec)
        assert isinstance(stream, SubtitleStream)
        self.stream = stream
        stream.cctx.subtitle_header = source.cctx.subtitle_header
        stream.cctx.time_base = stream.time_base = Fraction(1, 1000)

    def recode(self, packet: av.Packet[Any] | None) -> Iterator[av.Packet[Any]]:
        if packet is None:
            return
        try:
            subtitle = self._source.cctx.decode2(packet)
            if subtitle is None or not len(subtitle):
                return
            recoded = self.stream.cctx.encode_subtitle(subtitle)
        except (av.FFmpegError, ValueError):
            self.damaged += 1
            return
        recoded.time_base, recoded.duration = packet.time_base, packet.duration
        recoded.pts = recoded.dts = packet.pts
        recoded.is_keyframe = True
        yield recoded
