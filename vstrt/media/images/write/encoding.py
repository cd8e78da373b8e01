"""Takes the place of FFmpeg's encoders and muxers. A packet is a whole image, or one frame of an animation."""

import itertools
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
import pyvips
from av import VideoCodecContext, VideoFrame

from vstrt.errors import VstrtError, one_line
from vstrt.log import log
from vstrt.media.containers import new_packet
from vstrt.media.encode.encoding import Encoding, Frames, Write, Writer
from vstrt.media.encode.target import Target
from vstrt.media.images.arrays import Pixels, with_channels
from vstrt.media.images.metadata import Metadata
from vstrt.media.images.write.animations import Spool, assemble, packed
from vstrt.media.images.write.stills import ENCODERS, Style
from vstrt.media.pixels import Layout
from vstrt.threads import in_parallel
from vstrt.timeline.steps import Moment

_LARGEST_PACKET = 2**31 - 2**10


@contextmanager
def _encoding(style: Style) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, OSError, pyvips.Error) as error:
        if getattr(error, "errno", None):
            raise
        raise VstrtError(f"encoding as {style.form.name} failed: {one_line(error)}") from error


@dataclass(frozen=True, kw_only=True)
class ImageEncoding(Encoding):
    """An output that the image libraries write. `pix_fmt` is planar RGB or gray."""

    style: Style
    metadata_at: Callable[[Fraction], Metadata]
    """By the time in the source."""
    is_animation: bool

    def open(
        self, target: Target, encoder: VideoCodecContext | None = None, *, again: bool = False
    ) -> VideoCodecContext:
        """An encoder that only passes on a frame's times."""
        return Encoding.open(replace(self, codec="wrapped_avframe", options={}), target, again=True)

    def packets(self, encoder: VideoCodecContext, frames: Frames) -> Generator[av.Packet[Any]]:
        waiting: deque[tuple[Moment, VideoFrame]] = deque()

        def noted() -> Iterator[tuple[Moment, VideoFrame]]:
            for each in frames:
                waiting.append(each)
                yield each

        def encode(job: tuple[av.Packet[Any], Moment, VideoFrame]) -> av.Packet[Any]:
            times, moment, frame = job
            planes = Layout.nearest(self.pix_fmt, self.width, self.height).planes(frame)
            data = self.encode(with_channels(np.dstack(planes), self.style.channels), self.metadata_at(moment.time))
            if len(data) > _LARGEST_PACKET:
                raise VstrtError("the image is past the limit of 2 GB; give a smaller --size, or fewer bits")
            return new_packet(data, self.time_base, times.pts, times.pts, times.duration)

        with closing(super().packets(encoder, noted())) as timed:
            yield from in_parallel(encode, ((packet, *waiting.popleft()) for packet in timed))

    def encode(self, pixels: Pixels, metadata: Metadata) -> bytes:
        with _encoding(self.style):
            if self.is_animation:
                return packed(pixels, self.style)
            return ENCODERS[self.style.form.name](pixels, self.style, metadata)

    def own_writer(self, target: Target) -> Writer | None:
        return None if target.is_sequence else self._one_file(target)

    @contextmanager
    def _one_file(self, target: Target) -> Iterator[Write]:
        """The file is put together when the block ends."""
        times: list[Fraction] = []
        end, dropped, shortest = Fraction(0), 0, self.style.form.shortest_delay
        with tempfile.TemporaryFile(dir=None if target.is_stream else target.folder) as scratch:
            spool = Spool(scratch)

            def write(packet: av.Packet[Any]) -> None:
                nonlocal end, dropped
                time = (packet.pts or 0) * self.time_base
                end = time + (packet.duration or 1) * self.time_base
                if times and time - times[-1] < shortest:
                    dropped += 1
                else:
                    times.append(time)
                    spool.append(bytes(packet))

            yield write
            delays = [max(until - since, shortest) for since, until in itertools.pairwise([*times, end])]
            with target.written.open("wb") as file, _encoding(self.style):
                if self.is_animation:
                    assemble(file, spool, delays, (self.width, self.height), self.style, self.metadata_at(self.zero))
                else:
                    file.write(spool[0])
        if dropped:
            log.warning(
                "%d frame(s) are left out, as browsers slow down a %s frame of under %d ms",
                dropped, self.style.form.name, 1000 * shortest,
            )  # fmt: skip
