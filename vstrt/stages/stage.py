"""The stages of a job, and the fixes that are switched on round their models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

from vstrt.frames.colour import Colour
from vstrt.frames.format import Image
from vstrt.models.description import ModelFile
from vstrt.options.settings import Work

type StageRole = Literal["restore", "rife", "upscale"]


class Window[P](NamedTuple):
    """The pictures that a stage reads for one frame, oldest first. Past the shot's ends, its first or last repeats."""

    pictures: Sequence[P]
    colour: Colour
    before: int = 0
    """How many frames of the shot come before this one, as far as the job reaches; and `after`, behind it."""
    after: int = 0

    def near(self, steps: int) -> P:
        """So many from the middle picture, which in an interpolator's window is the frame's own; or the farthest."""
        middle = len(self.pictures) // 2
        return self.pictures[middle + max(-middle, min(steps, middle))]

    def with_own(self, picture: P) -> "Window[P]":
        middle = len(self.pictures) // 2
        return self._replace(pictures=[*self.pictures[:middle], picture, *self.pictures[middle + 1 :]])


class Interpolation(NamedTuple):
    """An interpolator on the CPU."""

    encode: Callable[[Window[Image]], Any]
    """Makes a source: all that can be worked out for one frame, whichever pair it is in."""
    between: Callable[[Any, Any, float], Image]


@dataclass(frozen=True)
class Fix:
    """A picture option. It is defined in NumPy; the module of its `name` in `backends.cuda.stages` runs it on a GPU."""

    name: ClassVar[str]
    window: ClassVar[tuple[int, ...] | None] = None
    """The frames that its stage must read."""

    @classmethod
    def asked(cls, work: Work, stage: "Stage") -> Self | None:
        """The fix, if the stage gets it. Usually a switch of the same name says so."""
        return cls() if work.values()[cls.name] else None

    def applies_to(self, colour: Colour) -> bool:
        return True


class ResultFix(Fix, ABC):
    @abstractmethod
    def __call__(self, source: Image, made: Image, colour: Colour) -> Image:
        """A better picture than the one that a model has made of `source`."""


class MotionFix(Fix, ABC):
    @abstractmethod
    def around(self, inner: Interpolation) -> Interpolation:
        """A better interpolator, which uses `inner`."""


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One model of a job. It keeps no state from frame to frame, so any frame can be made again."""

    interpolates: ClassVar[bool] = False
    """Its rate: whether it makes a frame for any moment between two, and not one for each."""
    takes_pairs: ClassVar[bool] = False
    """Its model is given two pictures and a moment."""
    keeps_planes: ClassVar[bool] = False
    """It reads and makes frames in their own format, and not RGB."""

    role: StageRole
    """The option that names its model."""
    name: str
    """The role, with a number if several stages have it."""
    model: ModelFile
    size: tuple[int, int]
    """Width and height of the pictures that it reads."""
    window: tuple[int, ...] = (0,)
    """The frames that it reads, counted from the one that it makes. An interpolator reads that of each side."""
    fixes: tuple[Any, ...] = ()
    """From the innermost."""

    @property
    def output_size(self) -> tuple[int, int]:
        scale = self.model.description.scale
        return self.size[0] * scale, self.size[1] * scale


class InterpolatingStage(Stage):
    interpolates = takes_pairs = True
