"""What a worker is set up for, and what it is asked."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat
from vstrt.models.description import ModelFile
from vstrt.options import RunOptions

type StageRole = Literal["restore", "rife", "upscale"]


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One model of a job. It keeps no state from frame to frame, so any frame can be made again."""

    role: StageRole
    name: str
    """The role, with a number if several stages have it."""
    model: ModelFile
    size: tuple[int, int]
    """Width and height of the pictures that it reads."""
    window: tuple[int, ...] = (0,)
    """The frames that it reads, counted from the one that it makes. The interpolator reads that of each side."""
    protect: bool = False
    """The interpolator is given what is behind still overlays, which its window is there to find."""
    ensemble: bool = False
    """The interpolator's result is the mean of both frame orders."""
    color_fix: bool = False
    """The result gets the coarse colour and brightness of the picture that it is made of."""

    @property
    def output_size(self) -> tuple[int, int]:
        scale = self.model.description.scale
        return self.size[0] * scale, self.size[1] * scale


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
        return next(iter(self.models_for("rife")), None)

    @cached_property
    def per_source(self) -> int:
        """How many stages come before any interpolator, and so run once for each source frame."""
        return next((index for index, stage in enumerate(self.stages) if stage.role == "rife"), len(self.stages))

    @cached_property
    def kept(self) -> frozenset[int]:
        """The stages whose input several requests need, so that a worker keeps it."""
        return frozenset(
            index for index, stage in enumerate(self.stages) if stage.window != (0,) or (index and stage.role == "rife")
        )

    @cached_property
    def reach(self) -> tuple[int, int]:
        """How many source frames before and after its own the stages read, taken together."""
        return -sum(min(stage.window) for stage in self.stages), sum(max(stage.window) for stage in self.stages)

    @cached_property
    def only_interpolates(self) -> bool:
        """Whether a frame at a source frame's moment shows that frame's own picture."""
        same_size = (self.source.width, self.source.height) == (self.output.width, self.output.height)
        return same_size and all(stage.role == "rife" for stage in self.stages)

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

    @property
    def row(self) -> Hashable:
        """Names it together with all its neighbours."""
        return len(self.earlier), self.token, *(frame.token for frame in self.earlier + self.later)

    def moved(self, steps: int) -> "SharedFrame":
        """The frame so many later, or the nearest one in the shot."""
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
