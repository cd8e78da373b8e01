"""How many slots a job has for frames, and the frames that callers bring to them."""

from collections.abc import Callable
from typing import NamedTuple

from vstrt.frames.colour import Colour
from vstrt.frames.format import Planes
from vstrt.stages.job import Job
from vstrt.worker.ring import RingLayout

SLOT_BUDGET = 768 << 20
"""Bytes for one device. A GPU pins them all when it starts, at about 0.3 s a gigabyte."""
_COPYING = 6
"""Frames that host threads copy in or out, beside those that a device has queued."""
_QUEUED, _QUEUED_IF_SMALL, _SMALL = 6, 10, 4 << 20
_MOST = 48
"""As ring.c has it."""


class Input(NamedTuple):
    """A source frame in the caller's memory. Within a session, equal keys mean equal content."""

    key: int
    planes: Planes
    colour: Colour
    earlier: tuple["Input", ...] = ()
    """Its neighbours in the same shot, as far as the job reaches, oldest first."""
    later: tuple["Input", ...] = ()

    def each(self, change: Callable[["Input"], "Input"]) -> "Input":
        """The same window, with each frame changed."""
        return change(self)._replace(earlier=tuple(map(change, self.earlier)), later=tuple(map(change, self.later)))


def frames_in_flight(job: Job) -> int:
    """How many frames a job can have under way at once. Small ones go through a GPU on more streams."""
    devices = len(job.options.device)
    wanted = _COPYING + max(_QUEUED_IF_SMALL if job.output.nbytes < _SMALL else _QUEUED, job.options.streams or 0)
    each = job.output.nbytes + job.source.nbytes * (2 if job.rife else 1)
    return min(_MOST, devices * max(2, min(wanted, SLOT_BUDGET // each)))


def layout_of(job: Job) -> RingLayout:
    """Every output slot has source slots to go with it. Requests that lie close together share their neighbours."""
    outputs, sides = frames_in_flight(job), 2 if job.rife else 1
    sources = (outputs + sum(job.reach)) * sides
    return RingLayout(len(job.options.device), outputs, sources, job.output.nbytes, job.source.nbytes)
