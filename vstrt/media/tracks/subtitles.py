"""Slow motion for what is not video: sound at its own pitch, and the times inside subtitles."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av import AudioFrame
from av.filter import Graph

from vstrt.media.clock import exact

_LARGEST_STEP = 2  # Of FFmpeg's atempo.
_JITTER = Fraction(1, 50)
"""How far the source's sound may drift from its timestamps before it is put back."""
_TAIL = Fraction(1, 5)

_ASS_BLOCK = re.compile(rb"\{[^{}]*\}")
# Each group is one or more times, in the tags for karaoke, fades, moves and transitions.
_ASS_TIMES = re.compile(
    rb"\\[kK][fo]?(\d+)|\\fade?\((?:(?:[^,()]+,){3})?([^()]*)\)|\\move\((?:[^,()]+,){4}([^()]*)\)|\\t\(\s*(\d+\s*,\s*\d+)\s*,"
)


class Stretcher:
    """Makes a track `slow` times as long. A sample's time in the result is `slow` times its own.

    It starts anew where the timestamps leave the count of samples, so neither a gap nor a fast clock adds up.
    """

    def __init__(self, slow: Fraction) -> None:
        self._slow = slow
        self._graph: Graph | None = None
        self._kind = ("", "", 1)
        self._start = self._taken = self._given = 0  # In samples; the start is on the result's clock.

    def __call__(self, frame: AudioFrame | None) -> Iterator[AudioFrame]:
        """The frames that are ready after this one. None ends the track."""
        if frame is None:
            yield from self._finish()
            return
        kind, rate = (frame.format.name, frame.layout.name, frame.sample_rate), frame.sample_rate
        expected = (self._start + self._taken * self._slow) / self._kind[2]
        time = expected if frame.pts is None else frame.pts * exact(frame.time_base) * self._slow
        if self._graph is None or kind != self._kind or abs(time - expected) > _JITTER * self._slow:
            yield from self._finish()
            self._graph, self._kind = self._open(frame), kind
            self._start, self._taken, self._given = round(time * rate), 0, 0
        frame.pts, frame.time_base = self._taken, Fraction(1, rate)
        self._taken += frame.samples
        yield from self._push(frame)

    def _open(self, like: AudioFrame) -> Graph:
        graph, steps = Graph(), max(1, math.ceil(math.log(self._slow, _LARGEST_STEP)))
        graph.threads = 1
        source = graph.add_abuffer(
            sample_rate=like.sample_rate, format=like.format, layout=like.layout,
            time_base=Fraction(1, like.sample_rate),
        )  # fmt: skip
        # atempo stretches about the middle of its first window, which lasts 1/24 s or up to twice that.
        middle = 1 << max(0, (like.sample_rate // 24 - 1).bit_length() - 1)
        head, cut = graph.add("adelay", f"{middle}S:all=1"), graph.add("atrim", f"start_sample={middle}")
        # Silence at the end pushes out what each step holds back, and is cut off again.
        tail = graph.add("apad", f"pad_dur={float(_TAIL)}")
        tempo = max(1 / _LARGEST_STEP, float(self._slow) ** (-1 / steps))
        stretching = [graph.add("atempo", repr(tempo)) for _ in range(steps)]
        graph.link_nodes(source, head, tail, *stretching, cut, graph.add("abuffersink")).configure()
        return graph

    def _push(self, frame: AudioFrame | None) -> Iterator[AudioFrame]:
        assert self._graph is not None
        self._graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while (room := round(self._taken * self._slow) - self._given) > 0:
                made = self._graph.pull()
                assert isinstance(made, AudioFrame)
                if frame is None and made.samples > room:
                    made = _shortened(made, room)
                made.pts, made.time_base = self._start + self._given, Fraction(1, made.sample_rate)
                self._given += made.samples
                yield made

    def _finish(self) -> Iterator[AudioFrame]:
        if self._graph is not None:
            yield from self._push(None)
            self._graph = None


def _shortened(frame: AudioFrame, samples: int) -> AudioFrame:
    frame.pts = None
    fifo = av.AudioFifo()
    fifo.write(frame)
    short = fifo.read(samples)
    assert short is not None
    return short


def _slowed_ass(data: bytes, slow: Fraction) -> bytes:
    def times(tag: re.Match[bytes]) -> bytes:
        start, end = (place - tag.start() for place in tag.span(tag.lastindex or 0))
        scaled = re.sub(rb"\d{1,9}(\.\d{1,9})?", lambda it: b"%d" % round(float(it[0]) * slow), tag[0][start:end])
        return tag[0][:start] + scaled + tag[0][end:]

    return _ASS_BLOCK.sub(lambda block: _ASS_TIMES.sub(times, block[0]), data)


def _slowed_dvd(data: bytes, slow: Fraction) -> bytes:
    """A DVD subtitle ends in a list of commands, each with its delay and the place of the next."""
    slowed, place, last = bytearray(data), int.from_bytes(data[2:4]), 0
    while data[:2] != b"\0\0" and last < place <= len(data) - 4:
        slowed[place : place + 2] = min(0xFFFF, round(int.from_bytes(data[place : place + 2]) * slow)).to_bytes(2)
        last, place = place, int.from_bytes(data[place + 2 : place + 4])
    return bytes(slowed)


_INNER_TIMES = {"ass": _slowed_ass, "dvd_subtitle": _slowed_dvd}


def slowed_packet(packet: av.Packet[Any], slow: Fraction) -> av.Packet[Any]:
    """A packet of anything but sound. The times that a subtitle holds within are slowed too."""
    slowed, stream = packet, packet.stream
    if stream and stream.cctx and (change := _INNER_TIMES.get(stream.cctx.codec.canonical_name)):
        slowed = av.Packet(change(bytes(packet), slow))
        slowed.stream, slowed.time_base, slowed.is_keyframe = stream, packet.time_base, packet.is_keyframe
    slowed.pts, slowed.dts = (None if it is None else round(it * slow) for it in (packet.pts, packet.dts))
    slowed.duration = round((packet.duration or 0) * slow)
    return slowed
