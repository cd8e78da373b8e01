"""Blends a model's result with a plain resize of its source."""

from dataclasses import dataclass
from typing import Self

from vstrt.frames.colour import Colour
from vstrt.frames.format import Image
from vstrt.frames.resample import resize
from vstrt.options.settings import Work
from vstrt.stages.stage import ResultFix, Stage


@dataclass(frozen=True)
class Strength(ResultFix):
    name = "strength"
    share: float
    """The model's."""

    @classmethod
    def asked(cls, work: Work, stage: Stage) -> Self | None:
        return cls(float(work.strength)) if work.strength < 1 else None

    def __call__(self, source: Image, made: Image, colour: Colour) -> Image:
        plain = resize(source, made.shape[2], made.shape[1])
        return plain + self.share * (made - plain)
