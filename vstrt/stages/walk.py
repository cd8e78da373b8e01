"""The way of a request through a job's stages, which every back end follows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial

from vstrt.stages.job import Job, Request, SharedFrame
from vstrt.stages.stage import Window


class Walk[P, S](ABC):
    """A back end supplies the steps. `P` is its picture, and `S` a source of its interpolator."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.runs: Counter[str] = Counter()
        """By the name of the stage."""

    @abstractmethod
    def take(self, frame: SharedFrame) -> P: ...

    @abstractmethod
    def keep(self, index: int, key: Hashable, work_out: Callable[[], P]) -> P:
        """A picture that a stage reads for several requests, from an earlier one if it is still there."""

    @abstractmethod
    def run(self, index: int, window: Window[P]) -> P:
        """A stage that does not interpolate. Its next run may write over the result."""

    @abstractmethod
    def encode(self, key: Hashable, window: Callable[[], Window[P]]) -> S:
        """A source, from an earlier request if it is still there."""

    @abstractmethod
    def between(self, left: S, right: S, t: float) -> P: ...

    @abstractmethod
    def give(self, picture: P, request: Request) -> None: ...

    def make(self, request: Request) -> None:
        job, index = self.job, self.job.per_source
        if request.right:
            sides = request.left, request.right
            left, right = (self.encode(job.behind(index + 1, it), partial(self._window, index, it)) for it in sides)
            picture = self.between(left, right, request.t)
            self.runs[job.stages[index].name] += 1
        else:
            picture = self._input(index, request.left)
        for later in range(index + 1, len(job.stages)):
            picture = self._run(later, Window([picture], request.left.colour))
        self.give(picture, request)

    def _window(self, index: int, frame: SharedFrame) -> Window[P]:
        pictures = [self._input(index, frame.moved(steps)) for steps in self.job.stages[index].window]
        return Window(pictures, frame.colour, len(frame.earlier), len(frame.later))

    def _input(self, index: int, frame: SharedFrame) -> P:
        """A source frame's picture after the first so many stages."""

        def work_out() -> P:
            return self._run(index - 1, self._window(index - 1, frame)) if index else self.take(frame)

        return self.keep(index, self.job.behind(index, frame), work_out) if index in self.job.kept else work_out()

    def _run(self, index: int, window: Window[P]) -> P:
        self.runs[self.job.stages[index].name] += 1
        return self.run(index, window)
