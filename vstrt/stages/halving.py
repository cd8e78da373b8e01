"""An interpolator with no timestep gives only midpoints. Other moments are reached by halving again."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from vstrt.errors import UsageError
from vstrt.frames.colour import Colour
from vstrt.frames.format import Image
from vstrt.models.description import ModelFile
from vstrt.options.settings import Work
from vstrt.stages.stage import Interpolation, MotionFix, Stage, Window

_FINEST = 256


def check_halving_rate(model: ModelFile, factor: Fraction | None, *, dedup: bool = False) -> None:
    """Refuse what halving cannot reach. `factor` is output frames per source frame, or None if not yet known."""
    if not model.description.halves_only:
        return
    if dedup:
        raise _refusal(model, "spread motion over held drawings", "leave dedup out")
    if factor is not None and _FINEST % factor.numerator:
        raise _refusal(model, f"raise the rate by {float(factor):g}", "give a factor of 2, 4, 8 or so on")


@dataclass(frozen=True)
class Halving(MotionFix):
    name = "halving"
    model: ModelFile

    @classmethod
    def asked(cls, work: Work, stage: Stage) -> Self | None:
        return cls(stage.model) if stage.model.description.halves_only else None

    def around(self, inner: Interpolation) -> Interpolation:
        def between(left: Any, right: Any, t: float) -> Image:
            return self.reach(left, right, t, inner.between, lambda made, _: inner.encode(Window([made], Colour())))

        return inner._replace(between=between)

    def reach[S, P](
        self, left: S, right: S, t: float, between: Callable[[S, S, float], P], keep: Callable[[P, int], S]
    ) -> P:
        """Take midpoints until one lies at `t`. `keep` makes one the new left (0) or right (1) source."""
        if not 0 < t < 1 or (t * _FINEST) % 1:
            task = f"make the moment {t:.3g} of the way to the next frame"
            raise _refusal(self.model, task, "give a factor of 2, 4, 8 or so on")
        ends, made = [left, right], between(left, right, 0.5)
        while t != 0.5:
            side = int(t < 0.5)
            ends[side], t = keep(made, side), 2 * t % 1
            made = between(ends[0], ends[1], 0.5)
        return made


def _refusal(model: ModelFile, task: str, cure: str) -> UsageError:
    return UsageError(
        f"{model.path.name} has no timestep, so it can only halve the time between two frames, and cannot {task}; "
        f"{cure}, or use a model with a timestep"
    )
