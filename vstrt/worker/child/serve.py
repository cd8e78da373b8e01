"""The worker's loop: start frames as they are asked for, answer as they finish, and keep the GPU warm."""

import gc
import json
import os
import threading
from collections.abc import Callable
from functools import partial
from mmap import mmap
from queue import SimpleQueue
from time import perf_counter

from vstrt.backends.base import Backend, DeviceError, Wait
from vstrt.backends.select import select_for_job
from vstrt.errors import UsageError, VstrtError
from vstrt.models.loading import has_changed
from vstrt.stages.job import Job, Request
from vstrt.worker import bad_shapes
from vstrt.worker.child.channel import Host
from vstrt.worker.progress import ProgressLog
from vstrt.worker.protocol import DONE, Info, Setup
from vstrt.worker.ring import ANSWERED, CLOSED, COST, FED, FRAMES, PULSE, WHOLES, CallKind, Ring, Status

LONG_PAUSE = 10.0
"""Seconds without a request after which keep-warm stops."""
_WAKE_UP = 0.001
"""A dummy starts this much early, since noticing the gap and enqueueing take time too."""
_PATIENCE = 1.0


def _check_unchanged(job: Job) -> None:
    """A worker may start hours after the host read the models. Other weights would silently give other frames."""
    for model in job.models:
        if has_changed(model):
            raise VstrtError(f"{model.path} has changed since it was opened; start the job again")


def serve(host: Host, setup: Setup, earlier: Backend | None) -> Backend:
    """Run a job until its queue closes, and free what it held. A GPU's back end is kept from the job before."""
    _check_unchanged(setup.job)
    backend = earlier if earlier and earlier.name != "cpu" else select_for_job(setup.job, setup.backend, setup.device)
    memory = host.channel.attach(setup.memory_address, setup.layout.size)
    Server(host, setup, backend, memory).run()
    gc.collect()
    backend.release()
    host.send(DONE, None)
    return backend


class Server:
    """The main thread owns the runner. A second thread waits for what it has started, and answers."""

    def __init__(self, host: Host, setup: Setup, backend: Backend, memory: mmap) -> None:
        job, extra_padding = setup.job, setup.extra_padding
        if extra_padding is None:
            extra_padding = bad_shapes.recall(job, backend.name, backend.version, backend.device_name)
        self._host = host
        self._ring, self._queue = Ring(memory, setup.memory_address, setup.layout, is_new=False), setup.queue
        self._counts = self._ring.counts[setup.queue]
        self._interpolates = job.rife is not None
        self._runner = backend.open(job, memory, ProgressLog(), extra_padding)
        if backend.name != "cpu":
            self._runner.warm()()  # Whatever a first run compiles falls under the deadline for builds.
        self._keep_warm = backend.wants_keep_warm if setup.keep_warm is None else setup.keep_warm
        self._gap = job.options.keep_warm_ms / 1000 - _WAKE_UP
        self._waits: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._started = self._finished = 0  # Each is written by one thread alone.
        self._last_frame = self._last_finish = -LONG_PAUSE
        self._injected: CallKind | None = None
        info = Info(
            backend=backend.name,
            version=backend.version,
            device=setup.device,
            device_name=backend.device_name,
            shape=self._runner.shape,
            depth=self._runner.depth,
            keep_warm=self._keep_warm,
            extra_padding=extra_padding,
            pid=os.getpid(),
        )
        host.send(DONE, info)

    def run(self) -> None:
        """Serve the queue from the last answer of any earlier worker on, which is all that a replay takes."""
        (answering := threading.Thread(target=self._answer, daemon=True)).start()
        ticket = self._counts[ANSWERED] + 1
        with self._host.reporting_faults():
            while not self._counts[CLOSED]:
                due = self._until_dummy()
                if found := self._ring.next(self._queue, ticket, _PATIENCE if due is None else due):
                    ticket += 1
                    self._handle(*found)
                elif self._until_dummy() == 0:
                    self._counts[PULSE] += 1
                    self._start(partial(self._finish_dummy, self._runner.warm()))
        self._waits.put(None)
        answering.join()

    def _until_dummy(self) -> float | None:
        """None while work is in flight, so a request never finds more than one dummy ahead of it."""
        if not self._keep_warm or self._started != self._finished:
            return None
        now = perf_counter()  # On Windows, `monotonic` ticks more slowly than keep-warm.
        return None if now - self._last_frame >= LONG_PAUSE else max(0.0, self._last_finish + self._gap - now)

    def _handle(self, kind: int, request: Request | None) -> None:
        try:
            if kind == CallKind.FRAME and request:
                if self._injected:
                    self._act_out_fault()
                is_whole = request.right is not None or not self._interpolates
                self._start(partial(self._finish_frame, perf_counter(), self._runner.submit(request), is_whole))
                return
            idle = threading.Event()
            self._start(idle.set)
            idle.wait()
            if kind in (CallKind.STALL, CallKind.ILLEGAL):
                self._injected, figures = CallKind(kind), {}
            else:
                figures = self._runner.profile(request) if request else self._runner.measure()
            self._ring.answer(self._queue, Status.DONE, json.dumps(figures))
        except VstrtError as error:
            self._start(partial(self._refuse, error))

    def _start(self, finish: Callable[[], None]) -> None:
        self._started += 1
        self._waits.put(finish)

    def _answer(self) -> None:
        with self._host.reporting_faults():
            while finish := self._waits.get():
                finish()
                self._last_finish = perf_counter()
                self._finished += 1
                if self._keep_warm and self._finished == self._started:
                    self._ring.bell(self._queue)  # Only wakes the main thread, to time the next dummy.

    def _finish_frame(self, began: float, wait: Wait, is_whole: bool) -> None:
        counts = self._counts
        try:
            wait()
        except VstrtError as error:
            self._refuse(error)
            return
        self._last_frame = perf_counter()
        counts[FRAMES] += 1
        counts[FED] += self._started - self._finished > self._runner.depth
        if is_whole:
            cost = (self._last_frame - max(began, self._last_finish)) * 1e9
            counts[COST] = round(counts[COST] + (cost - counts[COST]) * (0.1 if counts[COST] else 1))
            counts[WHOLES] += 1
        self._ring.answer(self._queue)

    def _finish_dummy(self, wait: Wait) -> None:
        wait()
        self._counts[PULSE] += 1

    def _refuse(self, error: VstrtError) -> None:
        self._ring.answer(self._queue, Status.MISUSED if isinstance(error, UsageError) else Status.FAILED, str(error))

    def _act_out_fault(self) -> None:
        """For tests: a GPU enqueues a faulty kernel ahead of a frame; the CPU does what that would."""
        kind, self._injected = self._injected, None
        if kind and hasattr(self._runner, "_inject"):
            self._runner._inject(kind.name.lower())
        elif kind == CallKind.STALL:
            threading.Event().wait()
        else:
            raise DeviceError("an injected fault")
