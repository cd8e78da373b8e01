"""The mean of both frame orders."""

from vstrt.stages.stage import Interpolation, MotionFix


class Ensemble(MotionFix):
    name = "ensemble"

    def around(self, inner: Interpolation) -> Interpolation:
        return inner._replace(between=lambda a, b, t: (inner.between(a, b, t) + inner.between(b, a, 1 - t)) / 2)
