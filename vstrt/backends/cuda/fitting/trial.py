"""Runs a form on two generated pictures, to see what it gives, whether it always gives that, and how fast."""

import itertools
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from vstrt.backends.cuda.context import Stream
from vstrt.backends.cuda.device.driver import Buffer, TooLarge
from vstrt.backends.cuda.form import ImageForm, RifeForm
from vstrt.backends.cuda.frames.convert import Flattener
from vstrt.frames.format import Image
from vstrt.models.description import Description
from vstrt.stages.inputs import sample_input

_REPEAT_SECONDS, _MOST_REPEATS = 0.8, 1000
_MOST_STREAMS, _STREAMS_BYTES = 6, 2 << 30
"""At least as many streams as a job gets by default."""
_TIMING_SECONDS = 0.3
"""Long enough for an idle card's clocks to rise."""
_DIGEST_THREADS = 1 << 17


class _Copy:
    """A form in one stream, with its own buffers. In turn 0 or 1 it works on that picture."""

    def __init__(self, stream: Stream, form: RifeForm | ImageForm, trial: "Trial") -> None:
        self.stream, self._pictures = stream, trial.pictures
        channels, height, width = trial.picture.shape
        self._image = self.output = stream.context.image(3 if trial.is_rife else channels, width, height)
        self._flatten: Callable[[], None] = lambda: None
        if trial.is_rife:
            assert isinstance(form, RifeForm)
            rife = form.interpolator(stream, self._image)
            sources = [stream.context.gpu.allocate(form.source_bytes) for _ in range(2)]
            stream.raw.copy(self._image.buffer, self._pictures[1])
            rife.encode(sources[1])

            def work(turn: int) -> None:
                rife.encode(sources[turn])
                rife.interpolate(sources[1 - turn], sources[turn], 0.5)
        else:
            assert isinstance(form, ImageForm)
            upscaler = form.upscaler(stream, self._image)
            flattener = Flattener(stream, upscaler.output)
            self.output, self._flatten = flattener.output, flattener.run

            def work(turn: int) -> None:
                upscaler.run()

        self._work = work

    def run(self, turn: int, *, flat: bool = True) -> None:
        self.stream.raw.copy(self._image.buffer, self._pictures[turn])
        self._work(turn)
        if flat:
            self._flatten()


class Trial:
    """`picture` is the model's input, channels x height x width. For RIFE, its two frames are the two pictures."""

    def __init__(
        self, stream: Stream, form: RifeForm | ImageForm, description: Description, size: tuple[int, int]
    ) -> None:
        self._context, self._form, gpu = stream.context, form, stream.context.gpu
        self.is_rife = description.interpolates
        self.picture = picture = sample_input(description, size)
        pair = (picture[3:6], picture[:3]) if self.is_rife else (picture, picture[:, ::-1, ::-1])
        self.pictures = [gpu.constant(np.ascontiguousarray(each)) for each in pair]
        before = gpu.allocated
        self._copy = _Copy(stream, form, self)
        self._stream_bytes = gpu.allocated - before

    def result(self) -> Image:
        """What the form makes of `picture`."""
        self._copy.run(0)
        image = self._copy.output
        return self._read(image.buffer, np.empty((image.channels, image.height, image.width), np.float32))

    def differing_repeats(self, streams: int | None) -> tuple[int, int]:
        """How many repeats, of how many, differ from the first run on their picture. Streams work side by side."""
        gpu, kernel = self._context.gpu, self._context.kernel("digest.cu", "digest", {})
        sums = [gpu.allocate(4 * _DIGEST_THREADS) for _ in self.pictures]
        differs = np.zeros(_MOST_REPEATS, np.int32)
        flags, copies = gpu.constant(differs), [self._copy]
        with suppress(TooLarge):  # Then the job will have fewer streams, too.
            while len(copies) < (streams or min(_MOST_STREAMS, max(2, _STREAMS_BYTES // self._stream_bytes))):
                copies.append(_Copy(Stream(self._context, gpu.stream()), self._form, self))

        def run(copy: _Copy, turn: int, repeat: int | None) -> None:
            copy.run(turn)
            values = copy.output.buffer
            result = values, struct.pack("Q", values.size // 4), _DIGEST_THREADS, sums[turn]
            grid = _DIGEST_THREADS // 256, 1, 1
            copy.stream.launch(kernel, grid, *result, repeat is None, flags.after(4 * (repeat or 0)))

        for turn in 0, 1:
            run(self._copy, turn, None)
        self._copy.stream.raw.synchronize()
        count, deadline = 0, time.monotonic() + _REPEAT_SECONDS
        while not count or (time.monotonic() < deadline and count + 2 * len(copies) <= _MOST_REPEATS):
            for turn, copy in itertools.product((0, 1), copies):
                run(copy, turn, count)
                count += 1
            for copy in copies:
                copy.stream.raw.synchronize()
        return int(self._read(flags, differs).sum()), count

    def milliseconds(self) -> float:
        """For a frame."""
        return self._copy.stream.least_ms(partial(self._copy.run, 0, flat=False), _TIMING_SECONDS)

    def _read[T: np.ndarray](self, source: Buffer, values: T) -> T:
        raw = self._copy.stream.raw
        raw.download(values.ctypes.data, source, values.nbytes)
        raw.synchronize()
        return values
