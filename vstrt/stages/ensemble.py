"""The mean of both frame orders."""

from typing import Self

from vstrt.errors import UsageError
from vstrt.options.settings import Work
from vstrt.stages.stage import Interpolation, MotionFix, Stage


class Ensemble(MotionFix):
    name = "ensemble"

    @classmethod
    def asked(cls, work: Work, stage: Stage) -> Self | None:
        if (fix := super().asked(work, stage)) and stage.model.description.reads_third_frame:
            raise UsageError(f"{stage.model.path.name} reads three frames in their order; leave ensemble out")
        return fix

    def around(self, inner: Interpolation) -> Interpolation:
        return inner._replace(between=lambda a, b, t: (inner.between(a, b, t) + inner.between(b, a, 1 - t)) / 2)
