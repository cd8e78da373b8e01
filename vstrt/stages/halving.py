"""An interpolator with no timestep gives only midpoints. Other moments are reached by halving again."""

from collections.abc import Callable
from fractions import Fraction

from vstrt.errors import UsageError
from vstrt.models.description import ModelFile

_FINEST = 256


def check_halving_rate(model: ModelFile, factor: Fraction | None, *, dedup: bool = False) -> None:
    """`factor` is output frames per source frame, or None where that is not yet known."""
    if not model.description.halves_only:
        return
    if dedup:
        raise _refusal(model, "spread motion over held drawings", "leave dedup out")
    if factor is not None and _FINEST % factor.numerator:
        raise _refusal(model, f"raise the rate by {float(factor):g}", "give a factor of 2, 4, 8 or so on")


def by_halving[T](
    model: ModelFile, left: T, right: T, t: float, midpoint: Callable[[T, T], None], keep: Callable[[int], T]
) -> None:
    """Call `midpoint` until its result lies at `t`. `keep` makes that result the new left (0) or right (1) source."""
    if not 0 < t < 1 or (t * _FINEST) % 1:
        raise _refusal(
            model, f"make the moment {t:.3g} of the way to the next frame", "give a factor of 2, 4, 8 or so on"
        )
    ends = [left, right]
    midpoint(*ends)
    while t != 0.5:
        side = int(t < 0.5)
        ends[side], t = keep(side), 2 * t % 1
        midpoint(*ends)


def _refusal(model: ModelFile, task: str, cure: str) -> UsageError:
    return UsageError(
        f"{model.path.name} has no timestep, so it can only halve the time between two frames, and cannot {task}; "
        f"{cure}, or use a model with a timestep"
    )
