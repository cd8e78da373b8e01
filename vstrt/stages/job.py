"""What a worker is set up for, and what it is asked."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat
from vstrt.models.description import ModelFile
from vstrt.options import RunOptions
from vstrt.stages.stage import Stage, StageRole


@dataclass(frozen=True, kw_only=True)
class Job:
    """A frame goes to RGB, through the stages, to the output's size, and into the output's planes.

    At most one stage interpolates. Sessions with equal jobs share their workers.
    """

    source: FrameFormat
    output: FrameFormat
    stages: tuple[Stage, ...] = ()
    options: RunOptions
    cuda_graph: bool = True

    @property
    def models(self) -> list[ModelFile]:
        return [stage.model for stage in self.stages]

    def models_for(self, role: StageRole) -> list[ModelFile]:
        return [stage.model for stage in self.stages if stage.role == role]

    @cached_property
    def rife(self) -> ModelFile | None:
        return next((stage.model for stage in self.stages if stage.interpolates), None)

    @property
    def keeps_planes(self) -> bool:
        return any(stage.keeps_planes for stage in self.stages)

    @cached_property
    def per_source(self) -> int:
        """How many stages come before any interpolator, and so run once for each source frame."""
        return next((index for index, stage in enumerate(self.stages) if stage.interpolates), len(self.stages))

    @cached_property
    def kept(self) -> frozenset[int]:
        """The stages whose input several requests need, so that a worker keeps it."""
        return frozenset(
            index for index, stage in enumerate(self.stages) if stage.window != (0,) or (index and stage.interpolates)
        )

    @cached_property
    def reach(self) -> tuple[int, int]:
        """How many source frames before and after its own the stages read, taken together."""
        return -sum(min(stage.window) for stage in self.stages), sum(max(stage.window) for stage in self.stages)

    @cached_property
    def only_interpolates(self) -> bool:
        """Whether a frame at a source frame's moment shows that frame's own picture."""
        same_size = (self.source.width, self.source.height) == (self.output.width, self.output.height)
        return same_size and all(stage.interpolates for stage in self.stages)

    def behind(self, stages: int, frame: "SharedFrame") -> Hashable:
        """Names the result of the first `stages` stages for a frame, by the source frames that it is made of."""
        if not stages or self.reach == (0, 0):
            return frame.token
        return tuple(self.behind(stages - 1, frame.moved(steps)) for steps in self.stages[stages - 1].window)


class SharedFrame(NamedTuple):
    """A source frame in shared memory."""

    token: int
    """Never used again for other content or colour in a worker's life, so the worker may cache by it."""
    offset: int
    colour: Colour
    earlier: tuple["SharedFrame", ...] = ()
    """Its neighbours in the same shot, as far as the job reaches, oldest first."""
    later: tuple["SharedFrame", ...] = ()

    def moved(self, steps: int) -> "SharedFrame":
        """The frame so many later, or the nearest one in the shot."""
        if not steps:
            return self
        row = (*self.earlier, self._replace(earlier=(), later=()), *self.later)
        index = min(max(len(self.earlier) + steps, 0), len(row) - 1)
        return row[index]._replace(earlier=row[:index], later=row[index + 1 :])


class Request(NamedTuple):
    """One output frame, complete in itself."""

    left: SharedFrame
    right: SharedFrame | None
    """None skips interpolation."""
    t: float
    output: int
    """Offset in shared memory."""
    colour: Colour
    """The output's."""
