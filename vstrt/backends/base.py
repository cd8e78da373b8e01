"""The few parts that every back end has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from mmap import mmap

from vstrt.stages.job import Job, Request

type Wait = Callable[[], None]
"""Blocks until some work is done. One other thread calls these, in the order they were made."""

type Progress = Callable[[str, float | None], None]
"""Told what a long step is doing, and which share of it is done if that is known."""


class DeviceError(Exception):
    """The device failed, and only a new process can go on. A `VstrtError` is not worth a retry."""


class Runner(ABC):
    """A job made ready to run. `submit` and `warm` are called from the thread that opened it."""

    depth: int = 1
    """How many requests it works on at once. More may be submitted; they queue."""
    shape: str = ""
    """The input shapes of its models, such as `1x7x576x704`."""

    @abstractmethod
    def submit(self, request: Request) -> Wait:
        """Start a frame. It is in shared memory when the returned function returns."""

    @abstractmethod
    def warm(self) -> Wait:
        """Run the real models once, on in-range data, into scratch memory."""

    def measure(self) -> dict[str, float]:
        """Figures for reports; call it with nothing in flight.

        A GPU gives `gpu_bytes`, the memory in use, and `longest_idle_ms` since the last call.
        """
        return {}

    @abstractmethod
    def profile(self, request: Request) -> dict[str, float]:
        """Milliseconds that each stage of `request` takes alone; call it with nothing in flight."""


class Backend(ABC):
    """A runtime on one device."""

    name: str
    version: str
    device_name: str
    wants_keep_warm: bool = False

    @abstractmethod
    def open(self, job: Job, memory: mmap, progress: Progress, extra_padding: int = 0) -> Runner:
        """Build or load what the job needs. `extra_padding` pads inputs by so many further size steps."""

    def release(self) -> None:  # noqa: B027
        """Make ready for another job, once the last one's runner has been collected."""
