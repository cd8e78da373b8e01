"""The rate and the unit of time that an output can hold."""

import math
from fractions import Fraction

import av

from vstrt.errors import UsageError
from vstrt.media.clock import storable, time_base_for
from vstrt.media.encode.target import Target
from vstrt.options.kinds import LARGEST_RATIO

_MILLISECONDS = 1000
_MPEG4_TICKS = 2**16 - 1
_MP4_TICKS = 2**31 - 1
_NTSC = Fraction(30000, 1001)
_DV_RATES = {480: [_NTSC], 576: [Fraction(25)], 720: [Fraction(50), 2 * _NTSC], 1080: [Fraction(25), _NTSC]}


def usable_rate(target: Target, codec: str | None, rate: Fraction) -> Fraction:
    """Frames at a constant rate are placed by time, so one that is a hair off does not drift."""
    if not Fraction(1, LARGEST_RATIO) <= rate <= LARGEST_RATIO:
        raise UsageError(
            f"the output would have {float(rate):g} frames a second, outside the limits of 1/{LARGEST_RATIO} and "
            f"{LARGEST_RATIO}; check --fps or --factor"
        )
    if not target.needs_constant_rate:
        return rate
    if target.format == "avi" and codec in (None, "mpeg4") and rate < _MPEG4_TICKS < rate.numerator:
        return 1 / (1 / rate).limit_denominator(_MPEG4_TICKS)
    return storable(rate)


def check_rate(target: Target, codec: str, height: int, rate: Fraction) -> None:
    """Some formats have only a few rates. At any other, their encoders fail, or the file plays at the wrong speed."""
    fixed = {"dv": _DV_RATES.get(height), "h261": [_NTSC]}.get(target.format)
    rates = fixed or [Fraction(it.numerator, it.denominator) for it in av.Codec(codec, "w").frame_rates or ()]
    if rates and rate not in rates:
        raise UsageError(
            f"{codec} in {target.name} cannot hold {float(rate):.5g} frames a second; write a .mkv or .mp4 file with "
            f"another codec, or give --fps {min(rates, key=lambda each: abs(each - rate))}"
        )


def time_base_of(target: Target, rate: Fraction) -> Fraction:
    if target.format == "gif":
        return Fraction(1, 100)
    time_base = 1 / rate if target.needs_constant_rate else time_base_for(rate)
    if target.is_mp4 and 1 / (rate * time_base) > _MP4_TICKS:
        raise UsageError(
            f"{target.name} cannot hold a frame that lasts {float(1 / rate):.0f} s; raise --fps or --factor, "
            "or write a .mkv file"
        )
    return time_base


def least_step(target: Target, rate: Fraction, time_base: Fraction) -> int:
    """In ticks, between two frames that the container can tell apart."""
    if not target.is_matroska and target.format not in ("flv", "asf"):
        return 1
    if rate > _MILLISECONDS:
        raise UsageError(
            f"{target.name} keeps time in milliseconds, so it cannot hold {float(rate):g} frames a second; "
            "lower --fps or --factor, or write a .mp4 file"
        )
    return math.ceil(1 / (_MILLISECONDS * time_base))
