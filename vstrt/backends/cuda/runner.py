"""A job on one GPU: streams that take frames in turn, and the results for source frames that they share."""

import itertools
import logging
import math
import threading
import time
from collections import Counter, defaultdict
from mmap import mmap
from statistics import median

from vstrt.backends.base import Runner, Wait
from vstrt.backends.cuda.context import Context
from vstrt.backends.cuda.device.driver import Buffer, TooLarge
from vstrt.backends.cuda.fitting.fit import Fitting, Form
from vstrt.backends.cuda.form import RifeForm
from vstrt.backends.cuda.frames.convert import channels_of
from vstrt.backends.cuda.pipeline import Pipeline
from vstrt.backends.cuda.stages.protect import Protector, frame_bytes, layer_bytes
from vstrt.backends.cuda.turns import MOST_TURNS, Results, Turns
from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.stages.inputs import sample_input
from vstrt.stages.job import Job, Request, SharedFrame

log = logging.getLogger("vstrt.backends")

_STREAMS = {128 << 20: 6, 224 << 20: 4, 512 << 20: 3, 4 << 30: 2}
"""By the most bytes that the first stream takes. A small frame's kernels leave most of a GPU idle."""
_MOST_KEPT = 12
"""Results of one step, beside those of a window. Front ends ask out of order by about as many frames."""
_KEPT_BYTES = 1536 << 20
_STALL_SECONDS = 12
_PROFILE_RUNS, _PROFILE_SECONDS = 7, 0.2


class CudaRunner(Runner):
    def __init__(self, context: Context, job: Job, memory: mmap, extra_padding: int) -> None:
        self._context, self._job = context, job
        self._fittings = [Fitting(context, job, stage, extra_padding) for stage in job.stages]
        self._turns = Turns(context.gpu.stream())
        self._kept: dict[int, Results] = {}
        """By stage, the pictures that it reads."""
        self._encoded: Results | None = None
        """The interpolator's sources. With `protect`, each follows the layer that was taken off it."""
        self._layer_bytes = sum(layer_bytes(*stage.size) for stage in job.stages if stage.protect)
        try:
            self._pipelines = [self._first_pipeline()]
        except TooLarge as error:
            raise VstrtError(f"the frames alone do not fit the GPU ({error}); free some GPU memory") from error
        self._add_what_fits()
        self.depth = len(self._pipelines)
        self.shape = ", ".join(fitting.shape for fitting in self._fittings)
        self._host = context.gpu.pin(memory)
        width = max(1, len(job.stages))
        overflowed, on_gpu = context.gpu.shared_ints(MOST_TURNS * width)
        self._overflowed = [row.data for row in overflowed.reshape(MOST_TURNS, width)]
        """By turn and stage."""
        self._flags = [[on_gpu.after(4 * (turn * width + i)) for i in range(width)] for turn in range(MOST_TURNS)]
        self._streams = itertools.cycle(self._pipelines)
        self._next = next(self._streams)
        self._runs: Counter[int] = Counter()
        self._enqueuing = threading.Lock()
        """The thread that waits enqueues too, when it repeats a frame."""
        self._fill_with_a_picture()

    def _first_pipeline(self) -> Pipeline:
        gpu, job = self._context.gpu, self._job
        pipeline = Pipeline(self._context, job)
        pixel_bytes = 4 * channels_of(job.source)
        for index in job.kept:
            stage = job.stages[index]
            size = frame_bytes(*stage.size) if stage.protect else pixel_bytes * math.prod(stage.size)
            self._kept[index] = Results(self._turns, [gpu.allocate(size) for _ in range(len(stage.window) + 1)])

        def add(form: Form) -> None:
            buffers = []
            if len(pipeline.images) == job.per_source + 1 and isinstance(form, RifeForm):
                buffers = [gpu.allocate(self._layer_bytes + form.source_bytes) for _ in range(2)]
            pipeline.add(form)
            if buffers:
                self._encoded = Results(self._turns, buffers)

        # The stages that are still to fit share what their pictures leave. Estimates are rough, so some is held back.
        for index, fitting in enumerate(self._fittings):
            rest = job.stages[index:]
            pictures = sum(pixel_bytes * math.prod(stage.output_size) for stage in rest if stage.role != "rife")
            share = (1 / 2 if rest[0].role == "rife" else 2 / 3) / len(rest)
            fitting.fit(pipeline.stream, int(max(0, gpu.budget - gpu.allocated - pictures) * share), add)
        return pipeline

    def _add_what_fits(self) -> None:
        """Further streams and results only add speed, so the job goes on with as many as there is memory for."""
        gpu, job = self._context.gpu, self._job
        kept = sum(len(results) * results.each_bytes for results in self._kept.values()) + 2 * self._layer_bytes
        streams = job.options.streams or next((n for most, n in _STREAMS.items() if gpu.allocated - kept <= most), 1)
        try:
            while len(self._pipelines) < streams:
                pipeline = Pipeline(self._context, job)
                for fitting in self._fittings:
                    pipeline.add(fitting.form)
                for results in self._all_results():
                    results.add(gpu.allocate(results.each_bytes))
                self._pipelines.append(pipeline)
            every = self._all_results()
            wanted = sum(job.reach) + min(_MOST_KEPT, _KEPT_BYTES // max(1, sum(each.each_bytes for each in every)))
            while short := [results for results in every if len(results) < wanted]:
                for results in short:
                    results.add(gpu.allocate(results.each_bytes))
        except TooLarge:
            if job.options.streams and len(self._pipelines) < streams:
                log.warning("there is GPU memory for %d of the %d streams", len(self._pipelines), streams)

    def _all_results(self) -> list[Results]:
        return [*self._kept.values(), *filter(None, [self._encoded])]

    def _fill_with_a_picture(self) -> None:
        """So that `warm` has data in range before the first frame."""
        if not self._fittings:
            return
        pipeline = self._pipelines[0]
        image, corner = pipeline.images[0], sample_input(self._job.models[0].description, (64, 64))
        rows = corner[[min(channel, len(corner) - 1) for channel in range(image.channels)]]
        across, down = ([i % 64 for i in range(length)] for length in (image.width, image.height))
        self._context.gpu.write(image.buffer, rows[:, :, across][:, down])
        self._turns.begin(pipeline.stream.raw)
        for index, stage in enumerate(self._job.stages[: self._job.per_source]):
            for position in range(len(stage.window)) if index in self._kept else ():
                pipeline.place(index, position, pipeline.images[index].buffer)
            pipeline.run(index, Colour())
        if self._encoded:
            for _ in range(len(self._encoded)):
                self._encoded.put(object(), lambda into: pipeline.rife.encode(into.after(self._layer_bytes)))
        self._turns.end()()

    def submit(self, request: Request) -> Wait:
        with self._enqueuing:
            pipeline, self._next = self._next, next(self._streams)
            overflowed = self._enqueue(pipeline, request)
            finish = self._end()

        def wait() -> None:
            finish()
            if any(overflowed):
                self._repeat(request, overflowed)

        return wait

    def _enqueue(self, pipeline: Pipeline, request: Request) -> memoryview:
        """Begins a turn. Returns its flags, by stage, for NaN and infinity."""
        job, turn = self._job, self._turns.current % MOST_TURNS
        self._turns.begin(pipeline.stream.raw)
        if request.right:
            self._interpolate(pipeline, request.left, request.right, request.t)
            self._ran(pipeline, job.per_source)
        else:
            self._make(pipeline, job.per_source, request.left)
        for index in range(job.per_source + 1, len(job.stages)):
            pipeline.run(index, request.left.colour)
            self._ran(pipeline, index)
        pipeline.give(self._host + request.output, request.colour, self._flags[turn][-1])
        return self._overflowed[turn]

    def _interpolate(self, pipeline: Pipeline, left: SharedFrame, right: SharedFrame, t: float) -> None:
        if not (protector := pipeline.protector):
            pipeline.rife.interpolate(self._encode(pipeline, left), self._encode(pipeline, right), t)
            return
        first, second = self._part(pipeline, protector, left), self._part(pipeline, protector, right)
        frames = [self._keep(pipeline, self._job.per_source, side) for side in (left, right)]
        pipeline.rife.interpolate(first.after(self._layer_bytes), second.after(self._layer_bytes), t)
        protector.put_back(frames[0], first, frames[1], second, t)

    def _part(self, pipeline: Pipeline, protector: Protector, frame: SharedFrame) -> Buffer:
        assert self._encoded
        if found := self._encoded.find(frame.row):
            return found
        index = self._job.per_source
        window = [self._keep(pipeline, index, frame.moved(steps)) for steps in self._job.stages[index].window]

        def write(into: Buffer) -> None:
            protector.part(window, len(frame.earlier), len(frame.later), into)
            pipeline.rife.encode(into.after(self._layer_bytes))

        return self._encoded.put(frame.row, write)

    def _encode(self, pipeline: Pipeline, frame: SharedFrame) -> Buffer:
        assert self._encoded
        key = self._job.behind(self._job.per_source, frame)
        if found := self._encoded.find(key):
            return found
        self._make(pipeline, self._job.per_source, frame)
        return self._encoded.put(key, pipeline.rife.encode)

    def _make(self, pipeline: Pipeline, stages: int, frame: SharedFrame) -> None:
        """Put a source frame's picture after the first so many stages into the stream's image for that."""
        if stages in self._kept:
            pipeline.load(stages, self._keep(pipeline, stages, frame))
        else:
            self._work_out(pipeline, stages, frame)

    def _keep(self, pipeline: Pipeline, stages: int, frame: SharedFrame) -> Buffer:
        kept, key = self._kept[stages], self._job.behind(stages, frame)
        if found := kept.find(key):
            return found
        self._work_out(pipeline, stages, frame)
        return kept.put(key, lambda buffer: pipeline.store(stages, buffer, frame.colour))

    def _work_out(self, pipeline: Pipeline, stages: int, frame: SharedFrame) -> None:
        if not stages:
            pipeline.take(self._host + frame.offset, frame.colour)
            return
        index = stages - 1
        if index in self._kept:
            for position, steps in enumerate(self._job.stages[index].window):
                pipeline.place(index, position, self._keep(pipeline, index, frame.moved(steps)))
        else:
            self._work_out(pipeline, index, frame)
        pipeline.run(index, frame.colour)
        self._ran(pipeline, index)

    def _ran(self, pipeline: Pipeline, index: int) -> None:
        self._runs[index] += 1
        pipeline.check(index, self._flags[self._turns.current % MOST_TURNS][index])

    def _repeat(self, request: Request, overflowed: memoryview) -> None:
        """Make a frame that was not finite again, from its sources. Only if it fails again has a stage overflowed."""
        first = _take_first(overflowed)
        with self._enqueuing:
            for pipeline in self._pipelines:
                pipeline.stream.raw.synchronize()
            for results in self._all_results():
                results.forget()
            overflowed = self._enqueue(pipeline, request)  # The turn is left open, for the next frame to take over.
            pipeline.stream.raw.synchronize()
            if any(overflowed):
                for results in self._all_results():
                    results.forget()
                self._blame(request, _take_first(overflowed))
        name = self._job.stages[first].model.path.name if self._job.stages else "the GPU"
        log.warning("%s gave NaN or infinity for a frame, but not when that was made again", name)

    def _blame(self, request: Request, first: int) -> None:
        """The first stage whose result was not finite made it so."""
        if first == self._job.per_source and not request.right:  # The interpolator did not run.
            first -= 1
        if first < 0:
            raise VstrtError("the frame's samples are too large for the output's format")
        raise self._fittings[first].overflow_error()

    def _end(self) -> Wait:
        finish, gpu = self._turns.end(), self._context.gpu

        def wait() -> None:
            gpu.make_current()
            finish()

        return wait

    def warm(self) -> Wait:
        pipeline = self._pipelines[0]
        with self._enqueuing:
            self._turns.begin(pipeline.stream.raw)
            for index in range(len(self._job.stages)):
                if self._encoded and index == self._job.per_source:
                    left, right = (source.after(self._layer_bytes) for source in self._encoded.newest())
                    pipeline.rife.interpolate(left, right, 0.5)
                else:
                    pipeline.run(index, Colour())
            return self._end()

    def measure(self) -> dict[str, float]:
        figures = {"gpu_bytes": self._context.gpu.used_bytes(), "longest_idle_ms": self._turns.longest_idle_ms}
        self._turns.restart_timing()
        return figures | {f"runs of {self._job.stages[index].name}": count for index, count in self._runs.items()}

    def profile(self, request: Request) -> dict[str, float]:
        """The right frame is taken to be new each time, as in a clip that is played."""
        job, times, deadline = self._job, defaultdict(list), time.monotonic() + _PROFILE_SECONDS
        last = request.right or request.left
        new = [job.behind(job.per_source, last)]
        if self._layer_bytes:
            new = [last.row, job.behind(job.per_source, last.moved(job.stages[job.per_source].window[-1]))]
        for _ in range(_PROFILE_RUNS):
            for results in filter(None, [self._encoded, self._kept.get(job.per_source)]):
                for key in new:
                    results.forget(key)
            stream = self._next.stream
            # Other work goes first, so that the steps are all queued when their turn comes.
            for _ in range(2):
                self.warm()
            stream.raw.wait_event(self._pipelines[0].stream.raw.record())
            stream.laps = laps = [("", stream.raw.record())]
            wait, stream.laps = self.submit(request), None
            wait()
            totals: dict[str, float] = defaultdict(float)
            for (_, before), (step, after) in itertools.pairwise(laps):
                totals[step] += after.ms_since(before)
            for step, total in totals.items():
                times[step].append(total)
            if time.monotonic() > deadline:
                break
        return {step: median(values) for step, values in times.items()}

    def _inject(self, kind: str) -> None:
        """For tests: a real fault, ahead of the next frame."""
        kernel = self._context.kernel("faults.cu", kind, {})
        self._next.stream.launch(kernel, (1, 1, 1), _STALL_SECONDS if kind == "stall" else 8)


def _take_first(flags: memoryview) -> int:
    """The index of the first flag that is set. All are cleared."""
    first = flags.tolist().index(1)
    for index in range(len(flags)):
        flags[index] = 0
    return first
