"""Every option, declared once with its default, check and help text.

This module uses the standard library alone, so that the wheel's build can read it too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from vstrt.errors import UsageError

type Check = Callable[[Any], Any]
"""Returns the value in its normal form, or raises ValueError with what was expected."""


def _one_of[T](*choices: T) -> Check:
    def check(value: Any) -> T:
        if value not in choices:
            raise ValueError("one of " + ", ".join(map(str, choices)))
        return choices[choices.index(value)]

    return check


def _whole(least: int, most: int = 2**63 - 1) -> Check:
    def check(value: Any) -> int:
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            span = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most}"
            raise ValueError(f"a whole number {span}")
        return int(value)

    return check


def _number(expected: str, holds: Callable[[float], bool]) -> Check:
    def check(value: Any) -> float:
        if not isinstance(value, Real) or not math.isfinite(value) or not holds(float(value)):
            raise ValueError(expected)
        return float(value)

    return check


def _several(each: Check) -> Check:
    def check(value: Any) -> tuple[Any, ...]:
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(map(each, values or [None]))

    return check


def _pair(each: Check) -> Check:
    def check(value: Any) -> tuple[Any, Any]:
        values = _several(each)(value)
        if len(values) > 2:
            raise ValueError("one number, or a width and a height")
        return values[0], values[-1]

    return check


def _option(default: Any, vs_type: str, check: Check, text: str) -> Any:
    return field(default=default, metadata={"vs_type": vs_type, "check": check, "help": text})


@dataclass(frozen=True, kw_only=True)
class _Checked:
    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            try:
                normal = option.default if value is None else option.metadata["check"](value)
            except ValueError as expected:
                raise UsageError(f"{option.name} must be {expected}, not {value!r}") from None
            object.__setattr__(self, option.name, normal)


_flag = _one_of(False, True)


def _matrix(value: Any) -> str:
    return str(_one_of("601", "709", "2020")(str(value)))


@dataclass(frozen=True, kw_only=True)
class RunOptions(_Checked):
    """How and where models run. Every filter and command takes these. None means the default."""

    backend: str = _option(
        "auto", "data", _one_of("auto", "tensorrt", "tensorrt-rtx", "cpu"),
        "auto, tensorrt, tensorrt-rtx or cpu; auto takes the first of the three that works",
    )  # fmt: skip
    device: tuple[int, ...] = _option(
        (0,), "int[]", _several(_whole(0, 255)), "GPU index; give several to run a worker on each"
    )
    precision: str = _option(
        "auto", "data", _one_of("auto", "fp16", "fp32"),
        "auto, fp16 or fp32; auto is FP16, widened if it fails the check against the reference",
    )  # fmt: skip
    tile: tuple[int, int] | None = _option(
        None, "int[]", _pair(_whole(8)), "tile size in source pixels, overlap included; chosen if not given"
    )
    overlap: tuple[int, int] | None = _option(
        None, "int[]", _pair(_whole(0)), "margin on each side of a tile; from the receptive field if not given"
    )
    streams: int | None = _option(None, "int", _whole(1, 16), "frames that a GPU works on at once; chosen if not given")
    timeout: float | None = _option(
        None, "float", _number("a positive number of seconds", lambda x: x > 0),
        "seconds that one call may take before the worker is restarted; adapts if not given",
    )  # fmt: skip
    retries: int = _option(3, "int", _whole(0), "restarts for one frame before it becomes an error")
    keep_warm: bool | None = _option(None, "int", _flag, "give an idle GPU dummy work; off unless on TensorRT-RTX 1.5")
    keep_warm_ms: float = _option(
        5.0, "float", _number("zero or more milliseconds", lambda x: x >= 0),
        "longest idle gap under keep_warm; 0 is back to back",
    )  # fmt: skip
    matrix: str | None = _option(
        None, "data", _matrix, "601, 709 or 2020; overrides the source's tag and the guess by size"
    )


@dataclass(frozen=True, kw_only=True)
class RifeOptions(_Checked):
    """What interpolation does. None means the default."""

    factor_num: int | None = _option(None, "int", _whole(1), "numerator of the rate's factor; 2 if not given")
    factor_den: int | None = _option(None, "int", _whole(1), "denominator of the rate's factor; 1 if not given")
    fps_num: int | None = _option(None, "int", _whole(1), "numerator of a target rate, in place of a factor")
    fps_den: int | None = _option(None, "int", _whole(1), "denominator of the target rate; 1 if not given")
    scale: float = _option(
        1.0, "float", _one_of(0.25, 0.5, 1.0, 2.0, 4.0), "resolution at which motion is estimated; 0.5 suits 2160p"
    )
    scene_threshold: float = _option(
        0.5, "float", _number("from 0 to 1", lambda x: 0 <= x <= 1),
        "score from which two frames are a cut; lower finds more, and 0 turns detection off",
    )  # fmt: skip
    dedup: bool = _option(False, "int", _flag, "spread motion evenly over drawings that are held for several frames")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fps_den is not None and self.fps_num is None:
            raise UsageError("fps_den needs fps_num")
        if self.fps_num is not None and self.factor != 2:
            raise UsageError("give a factor or a target rate, not both")

    @property
    def factor(self) -> Fraction:
        """Output frames per source frame, where `fps` is None."""
        return Fraction(self.factor_num or 2, self.factor_den or 1)

    @property
    def fps(self) -> Fraction | None:
        """The target rate, if there is one."""
        return None if self.fps_num is None else Fraction(self.fps_num, self.fps_den or 1)
