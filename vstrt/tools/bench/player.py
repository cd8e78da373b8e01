"""Plays a filter's clip, and notes what its frames cost."""

import itertools
import threading
import time
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import vapoursynth as vs

from vstrt.plugin.answers import GENERATED, Watcher
from vstrt.plugin.terms import Answer
from vstrt.stages.job import Job
from vstrt.worker.host.session import Session
from vstrt.worker.ring import Running


class Meter(Watcher):
    """Keeps a filter's session, and the CPU time of its Python code."""

    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self._spent = array("d")

    @property
    def gil_seconds(self) -> float:
        """The time in the shim's calls of Python, less that of carrying frames. NumPy's share is counted too."""
        return sum(self._spent)

    def session(self, job: Job) -> Session:
        spent = self._spent

        class Metered(Session):
            def _carry(self, running: Running) -> int:
                began = time.thread_time()
                status = super()._carry(running)
                spent.append(began - time.thread_time())
                return status

        self.sessions.append(Metered(job))
        return self.sessions[-1]

    def around(self, render: Callable[..., Answer]) -> Callable[..., Answer]:
        def timed(**arguments: Any) -> Answer:
            began = time.thread_time()
            answer = render(**arguments)
            self._spent.append(time.thread_time() - began)
            return answer

        return timed


class Player:
    """Asks for frames in order and drops them. Like vspipe, it keeps one request open for each thread."""

    def __init__(self, clip: vs.VideoNode, session: Session, idle_ms: float | None) -> None:
        self._clip, self._idle_ms = clip, idle_ms
        self._times_all = not session.job.only_interpolates
        self.requests = vs.core.num_threads if idle_ms is None else 1
        self.position = 0
        self.latencies = array("d")
        """Seconds, for each frame that needed a model."""

    def _get(self, number: int) -> None:
        began = time.perf_counter()
        frame = self._clip.get_frame(number)
        if self._times_all or frame.props[GENERATED]:
            self.latencies.append(time.perf_counter() - began)

    def step(self) -> bool:
        """Get one frame, and say whether it was generated."""
        before = len(self.latencies)
        self._get(self.position)
        self.position += 1
        return len(self.latencies) > before

    def play(self, frames: float, seconds: float) -> None:
        """Go on until so many more frames are generated, or the time is up and at least one is."""
        start, deadline = len(self.latencies), time.perf_counter() + seconds

        def wants_more() -> bool:
            made = len(self.latencies) - start
            return made < frames and (not made or time.perf_counter() < deadline)

        if self._idle_ms is None:
            self._stream(wants_more)
            return
        while wants_more():
            if self.step():
                time.sleep(self._idle_ms / 1000)

    def _stream(self, wants_more: Callable[[], bool]) -> None:
        """Threads that wait cost less than callbacks, for each of which Python would make and free a thread state."""
        numbers, stop = itertools.count(self.position), threading.Event()

        def ask() -> None:
            while not stop.is_set() and wants_more():
                self._get(next(numbers))

        with ThreadPoolExecutor(self.requests) as threads:
            try:
                for asker in as_completed([threads.submit(ask) for _ in range(self.requests)]):
                    asker.result()
            finally:
                stop.set()
        self.position = next(numbers)
