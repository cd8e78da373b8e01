"""Counts a run's output frames, and sums the run up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from vstrt.conversion.plan import ConversionPlan
from vstrt.options.settings import Progress


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What `convert` did. For a folder it has the totals, and `files` has each output's own."""

    frames: int = 0
    """In the output; 0 if it was finished already."""
    made: int = 0
    """By this run; fewer if it resumed."""
    seconds: float = 0.0
    startup_seconds: float = 0.0
    """Those of them that passed before the first frame could be made."""
    width: int = 0
    height: int = 0
    pace: str = ""
    """The stage that set it."""
    damage: str = ""
    """What a damaged source has lost and when, in words."""
    stand_ins: tuple[str, ...] = ()
    """The default models that could not be had, for which built-in ones stood in."""
    files: Mapping[Path, "Summary"] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.work}; damaged or cut short: {self.damage}" if self.damage else self.work

    @property
    def work(self) -> str:
        """What was written, and how fast, in words."""
        text = f"wrote {self.frames} frame(s) of {self.width}x{self.height} in {self.seconds:.1f} s"
        if self.made:
            rate = self.made / max(self.seconds - self.startup_seconds, 1e-3)
            text += f": {self.startup_seconds:.1f} s to start, then {rate:.1f} fps; {self.pace} set the pace"
        return text + "".join(f"; the built-in model stood in for {name}" for name in self.stand_ins)


class Tally:
    """Tells `progress` how many frames the output has, and how many it will have if the source's header is right."""

    def __init__(self, plan: ConversionPlan, progress: Progress | None) -> None:
        clip, self._progress = plan.clip, progress
        self._frames_a_second = float(plan.encoding.rate * plan.encoding.slow)
        self._seconds_left = None if clip.likely_end is None else float(clip.likely_end - clip.origin)
        self.done = self.made = 0

    def add(self, frames: int, seconds: float | Fraction, *, made: bool = True) -> None:
        """So many more frames, for so many seconds of the source. Those of an earlier run are not `made`."""
        self.done, self.made, total = self.done + frames, self.made + frames * made, None
        if self._seconds_left is not None:
            self._seconds_left -= float(seconds)
            total = self.done + max(0, round(self._seconds_left * self._frames_a_second))
        if self._progress and made:
            self._progress(self.done, total)

    def finish(self) -> None:
        """The header may have been wrong."""
        if self._progress and (self._seconds_left is None or round(self._seconds_left * self._frames_a_second) > 0):
            self._progress(self.done, self.done)
