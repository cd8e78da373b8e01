"""Decodes one video track from any time on, to frames with exact times and all the colour tags that the file has."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from vstrt.errors import VstrtError
from vstrt.media import pulldown
from vstrt.media.clock import Timed, exact
from vstrt.media.containers import packet_time
from vstrt.media.decode.damage import Losses
from vstrt.media.decode.demuxer import Demuxer
from vstrt.media.decode.nvdec import Nvdec
from vstrt.media.decode.source import Source
from vstrt.media.decode.stamps import Arrivals, Timebase, has_cadence
from vstrt.media.decode.video.container_colour import ContainerColour
from vstrt.media.decode.video.decoder import TailLost, cpu_frames
from vstrt.media.decode.video.watch import Watch

log = logging.getLogger("vstrt")

_PACKETS_A_CHECK = 256
_SAME_SHAPE = Fraction(1, 50)

type _Decoder = Nvdec | bool
"""The GPU; or else the CPU, and whether it works on several frames at once."""


class Reading(NamedTuple):
    """How a source is read."""

    timebase: Callable[..., Timebase] = Timebase.of
    heeds_container: bool = True
    """The container's crop and colour tags count."""
    uses_image_libraries: bool = True
    looks_at_every_frame: bool = True
    """For black bars. Jobs with a journal of version 1 or 2 went by samples."""


class Reader:
    """One video track. `container` is open at its start; it is kept for `piped` if it is a pipe, or else used up."""

    def __init__(self, source: Source, container: InputContainer, stream: VideoStream, reading: Reading) -> None:
        self._source, self._index = source, stream.index
        colour = ContainerColour(source.name, container, stream)
        self._completed = colour.completed if reading.heeds_container else lambda frame: frame
        self._timebase = reading.timebase(container, stream, may_read=not source.is_pipe)
        self.clock, self.period = self._timebase.clock, self._timebase.period
        # Only in broadcasts and discs; other containers state one shape for the whole track.
        self._shape = exact(stream.sample_aspect_ratio) if container.format.name.startswith("mpeg") else None

    def piped(self, container: InputContainer, losses: Losses) -> Generator[Timed]:
        try:
            yield from self._decode(container, None, losses, steady=False, decoder=True)
        except TailLost:
            log.warning("the last frames of %s may be lost to damage; from a file they can be read", self._source.name)

    def opening(self, time: Fraction) -> Generator[Timed]:
        """For a look at a few frames: from the one before `time` on."""
        return self._decode_from(time, 1, Losses(), steady=False, decoder=False)

    def near(self, time: Fraction) -> Generator[Timed]:
        """For samples: from wherever a seek to `time` lands. Where the timestamps jump, so may these."""
        point = time if self.clock.tick and time > self.clock.anchor else None
        return self._decode(self._source.open(), point, Losses(), steady=True, decoder=False)

    def frames(
        self, time: Fraction, lead: int, losses: Losses, *, steady: bool, nvdec: Nvdec | None = None
    ) -> Generator[Timed]:
        """The frames from `time` on, after `lead` earlier ones if there are so many.

        Where a decoder gives up, the next goes on from the key frame before the last frame that came.
        """

        def decode(decoder: _Decoder, after: Fraction | None) -> Generator[Timed]:
            found = Losses()
            losses.follow(found, after)
            start, before = (time, lead) if after is None else (after, 1)
            frames = self._decode_from(start, before, found, steady=steady, decoder=decoder)
            return frames if after is None else (timed for timed in frames if timed.time > after)

        reached = None
        decoders: list[_Decoder] = [nvdec, True, False] if nvdec and nvdec.usable else [True, False]
        for decoder in decoders:
            frames = decode(decoder, reached)
            try:
                with closing(decoder.watched(frames) if isinstance(decoder, Nvdec) else frames) as frames:
                    for timed in frames:
                        reached = timed.time
                        yield timed
            except TailLost:
                continue
            if not isinstance(decoder, Nvdec) or decoder.usable:
                return

    def _decode_from(
        self, time: Fraction, lead: int, losses: Losses, *, steady: bool, decoder: _Decoder
    ) -> Generator[Timed]:
        """A seek may land late, or in an open GOP, so it is tried further and further back until it gives `lead`."""
        needed = lead + pulldown.LONGEST_CYCLE * self._timebase.may_repeat
        margin = (needed + 1) * self.period
        while True:
            point = time - margin if self.clock.tick and time - margin > self.clock.anchor else None
            found = Losses()
            container = decoder.open() if isinstance(decoder, Nvdec) else self._source.open()
            with closing(self._decode(container, point, found, steady=steady, decoder=decoder)) as frames:
                early: deque[Timed] = deque(maxlen=lead)
                reached, passed = [], 0
                for timed in frames:
                    if timed.time >= time:
                        reached.append(timed)
                        break
                    early.append(timed)
                    passed += 1
                if point is None or passed >= needed:
                    losses.follow(found)
                    yield from itertools.chain(emptying(early), emptying(reached), frames)
                    return
            margin = 4 * margin + 1

    def _decode(
        self, container: InputContainer, point: Fraction | None, losses: Losses, *, steady: bool, decoder: _Decoder
    ) -> Generator[Timed]:
        with container, ExitStack() as stack:
            stream, timebase = container.streams[self._index], self._timebase
            assert isinstance(stream, VideoStream)
            watch = stack.enter_context(Watch(self._source, container, [stream], self.period, losses))
            arrivals = Arrivals(stream)
            packets = self._packets(container, point, watch, steady=steady)
            if timebase.by_arrival:
                packets = arrivals.numbered(packets)
            if isinstance(decoder, Nvdec):
                frames = decoder.frames(stream, packets)
            else:
                damaged = partial(watch.damaged_packet, is_numbered=timebase.by_arrival)
                frames = cpu_frames(stream, packets, damaged, frame_threads=decoder, keeps_all=not self.clock.tick)
            if timebase.by_arrival:
                frames = arrivals.timed(frames)
            if point is not None:  # What is shown before the key frame may lean on frames that were skipped.
                frames = itertools.dropwhile(lambda frame: not frame.key_frame, frames)
            stamped = self.clock.stamp(map(self._completed, frames), by_pts=timebase.by_arrival)
            if timebase.may_repeat:
                stamped = pulldown.even_out(stamped, unflagged=timebase.in_cadence)
            try:
                for timed in stamped:
                    watch.frame(timed)
                    if timed.frame.key_frame:
                        self._mind_shape(exact(stream.cctx.sample_aspect_ratio), timed.time)
                    yield timed
            except av.FFmpegError as error:
                raise VstrtError(f"decoding {self._source.name} failed: {error.strerror}") from error

    def _mind_shape(self, aspect: Fraction, time: Fraction) -> None:
        if self._shape and aspect and abs(aspect / self._shape - 1) > _SAME_SHAPE:
            log.warning(
                "the pixel aspect ratio of %s changes from %s to %s near %.1f s, but the output has one; "
                "for that part, add --vf setsar=%s with --start and --end",
                self._source.name, self._shape, aspect, time - self.clock.anchor, aspect,
            )  # fmt: skip
            self._shape = None

    def _packets(
        self, container: InputContainer, point: Fraction | None, watch: Watch, *, steady: bool
    ) -> Iterator[av.Packet[Any]]:
        demuxer = Demuxer(container)
        if point is not None and (steady or not demuxer.may_jump):
            try:
                container.seek(int(point / self.clock.tick), stream=container.streams[self._index])
                point = None
            except av.FFmpegError as error:
                log.debug("cannot seek in %s (%s); reading up to the place instead", self._source.name, error)
        failures = 0
        for number, packet in enumerate(demuxer, 1):
            if number % (_PACKETS_A_CHECK * (len(self._source.files) or 1)) == 0:
                self._source.file_stamp.check()
            watch.packet(packet, after_failure=demuxer.failures > failures)
            failures = demuxer.failures
            if packet.stream_index != self._index:
                continue
            if point is None or (packet.is_keyframe and (packet_time(packet) or 0) >= point):
                point = None
                yield packet
        watch.ended(after_failure=demuxer.failures > failures)

    def times(self, *, exact: bool) -> tuple[list[Fraction], bool]:
        """When each frame begins, in order, and whether the timestamps are steady.

        The packets tell, but only to within a frame under pulldown or where they lack presentation times.
        For `exact` times such a track is decoded.
        """
        clock, timebase = self.clock, self._timebase
        times, time = [], clock.anchor - self.period
        rough = timebase.may_repeat and not clock.tick
        with self._source.open() as container:
            demuxer = Demuxer(container)
            for packet in demuxer:
                if packet.stream_index == self._index:
                    timestamp = packet.dts if packet.pts is None else packet.pts
                    time = clock.time(timestamp) if timestamp is not None and clock.tick else time + self.period
                    times.append(time)
                    rough |= packet.pts is None and bool(clock.tick) and not timebase.by_arrival
        times.sort()
        if exact and times and (rough or (timebase.may_repeat and has_cadence(times))):
            times = [timed.time for timed in self.frames(clock.anchor, 1, Losses(), steady=False)]
        return times, not demuxer.jumped


def emptying[T](items: list[T] | deque[T]) -> Iterator[T]:
    """The items, each let go of as it is taken."""
    items.reverse()
    while items:
        yield items.pop()
