"""A short clip in a real session, and ways to look at processes from outside."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from vstrt.frames.colour import Colour
from vstrt.options import RunOptions
from vstrt.tools.soak import panning_frames, soak_job
from vstrt.worker.host.session import Input, Session

FRAMES = 35
"""More than a session has slots, and no multiple of their number."""
TIMEOUT = 1.0
BACKENDS = ["cpu", pytest.param("tensorrt-rtx", marks=pytest.mark.gpu)]


class Clip(Session):
    def __init__(self, model, backend="cpu", size=(64, 48), **options):
        super().__init__(soak_job(model, *size, RunOptions(backend=backend, **options)))
        self.pictures = panning_frames(self.job.source, FRAMES + 1)
        self.threads = ThreadPoolExecutor(FRAMES)

    def input(self, number):
        return Input(number, self.pictures[number], Colour())

    def frame(self, number):
        planes = self.job.output.empty()
        self.render(number, self.input(number), self.input(number + 1) if self.job.rife else None, 0.5, planes)
        return b"".join(plane.tobytes() for plane in planes)

    def begin_all(self):
        return [self.threads.submit(self.frame, number) for number in range(FRAMES)]

    def all_frames(self):
        return results(self.begin_all())

    def begin_all_on_a_stopped_worker(self):
        """The worker, and the frames, of which it has been sent as many as it can be."""
        worker = self.worker()
        worker.suspend()
        futures = self.begin_all()
        until(lambda: self._pool.supervisors[0].pending == self.parallel)
        return worker, futures

    def worker(self, index=0):
        return psutil.Process(self.infos()[index].pid)

    def __exit__(self, *exception):
        self.close()
        self.threads.shutdown()


def results(futures):
    return [future.result(120) for future in futures]


def until(condition):
    """The condition's first true value. The limit only keeps a failing test from hanging."""
    end = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.01)
    return value


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def workers(host=None):
    found = []
    for child in psutil.Process(host).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(word.endswith("boot.py") for word in child.cmdline()):
                found.append(child)
    return found


def next_worker(seen, host=None):
    """Wait for a worker that is not among `seen`, and add it to them."""
    seen.append(until(lambda: set(workers(host)) - set(seen)).pop())
    return seen[-1]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
