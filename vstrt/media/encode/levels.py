"""The levels of H.264, HEVC and AV1: what a player must be able to decode."""

from fractions import Fraction
from typing import NamedTuple

_MACROBLOCK = 16 * 16
_MEGA = 10**6


class Level(NamedTuple):
    name: str
    pixels: int
    pixels_a_second: int
    bits_a_second: int
    high_tier_bits_a_second: int = 0


# Each begins at the level that ordinary televisions have. The figures are from Annex A of each standard.
_H264 = (
    Level("4.2", 8704 * _MACROBLOCK, 522_240 * _MACROBLOCK, 50 * _MEGA),
    Level("5.1", 36_864 * _MACROBLOCK, 983_040 * _MACROBLOCK, 240 * _MEGA),
    Level("5.2", 36_864 * _MACROBLOCK, 2_073_600 * _MACROBLOCK, 240 * _MEGA),
    Level("6.1", 139_264 * _MACROBLOCK, 8_355_840 * _MACROBLOCK, 480 * _MEGA),
    Level("6.2", 139_264 * _MACROBLOCK, 16_711_680 * _MACROBLOCK, 800 * _MEGA),
)
_HEVC_AND_AV1 = (
    Level("5.1", 8_912_896, 534_773_760, 40 * _MEGA, 160 * _MEGA),
    Level("5.2", 8_912_896, 1_069_547_520, 60 * _MEGA, 240 * _MEGA),
    Level("6.1", 35_651_584, 2_139_095_040, 100 * _MEGA, 480 * _MEGA),
    Level("6.2", 35_651_584, 4_278_190_080, 160 * _MEGA, 800 * _MEGA),
)
_WIDEST_PLAYABLE_H264 = 4096


def level_for(standard: str, width: int, height: int, rate: Fraction) -> Level | None:
    """The lowest that holds this size and rate. `standard` is h264, hevc or av1."""
    levels, block = (_H264, 16) if standard == "h264" else (_HEVC_AND_AV1, 8)
    width, height = width + -width % block, height + -height % block
    pixels = max(width * height, max(width, height) ** 2 // 8)
    return next((it for it in levels if pixels <= it.pixels and width * height * rate <= it.pixels_a_second), None)


def plays_as_h264(width: int, height: int, rate: Fraction) -> bool:
    """Televisions decode H.264 up to 2160p30 or 1080p120, and more only as HEVC."""
    return level_for("h264", width, height, rate) in _H264[:2] and max(width, height) <= _WIDEST_PLAYABLE_H264
