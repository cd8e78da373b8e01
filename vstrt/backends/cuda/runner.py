"""A job on one GPU: streams that take frames in turn, and the results for source frames that they share."""

import itertools
import math
import threading
import time
from collections import Counter, defaultdict
from mmap import mmap
from statistics import median

from vstrt.backends.base import Runner, Wait
from vstrt.backends.cuda.context import Context
from vstrt.backends.cuda.device.driver import TooLarge
from vstrt.backends.cuda.fitting.fit import Fitting
from vstrt.backends.cuda.fitting.trial import draw_sample
from vstrt.backends.cuda.frames.convert import channels_of
from vstrt.backends.cuda.pipeline import Pipeline
from vstrt.backends.cuda.stages.deinterlace import FieldPipeline
from vstrt.backends.cuda.turns import MOST_TURNS, Results, Turns
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.stages.job import Job, Request

_STREAMS = {128 << 20: 6, 224 << 20: 4, 512 << 20: 3, 4 << 30: 2}
"""By the most bytes that the first stream takes. A small frame's kernels leave most of a GPU idle."""
_ENGINE_STREAMS = 4
"""Where they take at most a quarter of the memory. Some of an engine's kernels use little of a GPU at any size."""
_MOST_KEPT = 12
"""Results of one step, beside those of a window. Front ends ask out of order by about as many frames."""
_KEPT_BYTES = 1536 << 20
_STALL_SECONDS = 12
_PROFILE_RUNS, _PROFILE_SECONDS = 7, 0.2


class CudaRunner(Runner):
    def __init__(self, context: Context, job: Job, memory: mmap, extra_padding: int) -> None:
        self._context, self._job = context, job
        self._fittings = [Fitting(context, job, stage, extra_padding) for stage in job.stages]
        self._host = context.gpu.pin(memory)
        self._turns = Turns(context.gpu.stream())
        self._kept: dict[int, Results] = {}
        """By stage, the pictures that it reads; and at the place after the interpolator's, its sources."""
        try:
            self._pipelines = [self._first_pipeline()]
        except TooLarge as error:
            raise VstrtError(f"the frames alone do not fit the GPU ({error}); free some GPU memory") from error
        self._add_what_fits()
        self.depth = len(self._pipelines)
        self.shape = ", ".join(fitting.shape for fitting in self._fittings)
        width = max(1, len(job.stages))
        overflowed, on_gpu = context.gpu.shared_ints(MOST_TURNS * width)
        self._overflowed = [row.data for row in overflowed.reshape(MOST_TURNS, width)]
        """By turn and stage."""
        self._flags = [[on_gpu.after(4 * (turn * width + i)) for i in range(width)] for turn in range(MOST_TURNS)]
        self._streams = itertools.cycle(self._pipelines)
        self._next = next(self._streams)
        self._enqueuing = threading.Lock()
        """The thread that waits enqueues too, when it repeats a frame."""
        self._fill_with_a_picture()

    def _new_pipeline(self) -> Pipeline:
        kind = FieldPipeline if self._job.keeps_planes else Pipeline
        return kind(self._context, self._job, self._turns, self._kept)

    def _first_pipeline(self) -> Pipeline:
        gpu, job = self._context.gpu, self._job
        pipeline = self._new_pipeline()
        if self._fittings and not job.keeps_planes:
            pipeline.expect(self._fittings[-1].likely_squares())
        pixel_bytes = 4 * channels_of(job.source)
        for index in job.kept:
            stage = job.stages[index]
            size = job.source.nbytes if stage.keeps_planes else pixel_bytes * math.prod(stage.size)
            self._kept[index] = Results(self._turns, [gpu.allocate(size) for _ in range(len(stage.window) + 1)])
        # The stages that are still to fit share what their pictures leave. Estimates are rough, so some is held back.
        for index, fitting in enumerate(self._fittings):
            rest = job.stages[index:]
            pictures = sum(pixel_bytes * math.prod(stage.output_size) for stage in rest if not stage.interpolates)
            share = (1 / 2 if rest[0].takes_pairs else 2 / 3) / len(rest)
            fitting.fit(pipeline.stream, int(max(0, gpu.budget - gpu.allocated - pictures) * share), pipeline.add)
        return pipeline

    def _add_what_fits(self) -> None:
        """Further streams and results only add speed, so the job goes on with as many as there is memory for."""
        gpu, job, every = self._context.gpu, self._job, self._kept.values()
        kept = sum(len(results) * results.each_bytes for results in every)
        streams = next((n for most, n in _STREAMS.items() if gpu.allocated - kept <= most), 1)
        if any(fitting.form_name == "whole" for fitting in self._fittings):
            streams = max(streams, min(_ENGINE_STREAMS, gpu.budget // 4 // gpu.allocated))
        streams = job.options.streams or streams
        try:
            while len(self._pipelines) < streams:
                pipeline = self._new_pipeline()
                for fitting in self._fittings:
                    pipeline.add(fitting.form)
                for results in every:
                    results.add(gpu.allocate(results.each_bytes))
                self._pipelines.append(pipeline)
            wanted = sum(job.reach) + min(_MOST_KEPT, _KEPT_BYTES // max(1, sum(each.each_bytes for each in every)))
            while short := [results for results in every if len(results) < wanted]:
                for results in short:
                    results.add(gpu.allocate(results.each_bytes))
        except TooLarge:
            if job.options.streams and len(self._pipelines) < streams:
                log.warning("there is GPU memory for %d of the %d streams", len(self._pipelines), streams)

    def _fill_with_a_picture(self) -> None:
        """So that `warm` has data in range before the first frame."""
        if not self._fittings:
            return
        pipeline = self._pipelines[0]
        draw_sample(pipeline.stream, pipeline.images[0])
        self._turns.begin(pipeline.stream.raw)
        pipeline.prime()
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
        turn = self._turns.current % MOST_TURNS
        self._turns.begin(pipeline.stream.raw)
        pipeline.enqueue(request, self._host, self._flags[turn])
        return self._overflowed[turn]

    def _repeat(self, request: Request, overflowed: memoryview) -> None:
        """Make a frame that was not finite again, from its sources. Only if it fails again has a stage overflowed."""
        first = _take_first(overflowed)
        with self._enqueuing:
            for pipeline in self._pipelines:
                pipeline.stream.raw.synchronize()
            for results in self._kept.values():
                results.forget()
            overflowed = self._enqueue(pipeline, request)  # The turn is left open, for the next frame to take over.
            pipeline.stream.raw.synchronize()
            if any(overflowed):
                for results in self._kept.values():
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
            pipeline.warm()
            return self._end()

    def measure(self) -> dict[str, float]:
        figures = {"gpu_bytes": self._context.gpu.used_bytes(), "longest_idle_ms": self._turns.longest_idle_ms}
        self._turns.restart_timing()
        runs = sum((pipeline.runs for pipeline in self._pipelines), Counter[str]())
        return figures | {f"runs of {name}": count for name, count in runs.items()}

    def profile(self, request: Request) -> dict[str, float]:
        """The right frame is taken to be new each time, as in a clip that is played."""
        job, times, deadline = self._job, defaultdict(list), time.monotonic() + _PROFILE_SECONDS
        for _ in range(_PROFILE_RUNS):
            frame = request.right or request.left
            for index in sorted(self._kept.keys() & {job.per_source, job.per_source + 1}, reverse=True):
                self._kept[index].forget(job.behind(index, frame))
                frame = frame.moved(job.stages[job.per_source].window[-1])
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
