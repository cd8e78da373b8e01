"""What an image's numbers mean: ICC profiles, the profile that gamma or H.273 codes amount to, and conversions."""

import struct
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pyvips
from numpy.typing import NDArray

from vstrt.media.images.arrays import Pixels, colours, from_vips, has_alpha, to_vips, with_channels, with_type

type Curve = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""From samples to linear light, both from 0 to 1."""

SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
"""x and y of white, red, green and blue."""
_WIDE_PRIMARIES = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_D50 = np.array([0.9642, 1, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_CURVE_POINTS = 1024


def srgb_curve(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(x < 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)


def power_curve(exponent: float) -> Curve:
    return lambda x: x**exponent


def _rolled_off(light: NDArray[np.float64]) -> NDArray[np.float64]:
    """HDR, with diffuse white at 1, for an ordinary screen: unchanged up to half of white, and then compressed."""
    return np.where(light < 0.5, light, 1 - 0.25 / np.maximum(light, 0.5))


def _pq_curve(x: NDArray[np.float64]) -> NDArray[np.float64]:
    root = x ** (32 / 2523)
    nits = 10000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (16384 / 2610)
    return _rolled_off(nits / 203)


def _hlg_curve(x: NDArray[np.float64]) -> NDArray[np.float64]:
    scene = np.where(x < 0.5, x * x / 3, (np.exp((x - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _rolled_off(1000 * scene**1.2 / 203)


_CURVES: dict[int, Curve] = {
    4: power_curve(2.2), 5: power_curve(2.8), 8: power_curve(1), 16: _pq_curve, 17: power_curve(2.6), 18: _hlg_curve,
}  # fmt: skip


def _fixed(values: NDArray[np.float64]) -> bytes:
    return np.round(values * 65536).astype(">i4").tobytes()


def matrix_profile(name: str, chromaticities: Sequence[float], curve: Curve) -> bytes:
    """An ICC profile of version 2 for RGB. Raises `LinAlgError` if the chromaticities span no space."""
    white, *primaries = (np.array([x, y, 1 - x - y]) for x, y in np.reshape(chromaticities, (4, 2)))
    white, matrix = white / white[1], np.transpose(primaries)
    adaptation = np.linalg.solve(_BRADFORD, np.diag(_BRADFORD @ _D50 / (_BRADFORD @ white)) @ _BRADFORD)
    columns = (adaptation @ (matrix * np.linalg.solve(matrix, white))).T
    points = np.round(65535 * curve(np.linspace(0, 1, _CURVE_POINTS))).astype(">u2")
    tags = {
        b"desc": struct.pack(f">4s4xI{len(name)}s79x", b"desc", len(name) + 1, name.encode()),
        b"cprt": b"text\0\0\0\0CC0\0",
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(_D50),
    }
    for letter, column in zip((b"r", b"g", b"b"), columns, strict=True):
        tags[letter + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed(column)
        tags[letter + b"TRC"] = struct.pack(">4s4xI", b"curv", len(points)) + points.tobytes()
    table, body, start = b"", b"", 132 + 12 * len(tags)
    for signature, data in tags.items():
        table += struct.pack(">4s2I", signature, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    fields = (start + len(body), 0x02100000, b"mntrRGB XYZ ", 2000, 1, 1, b"acsp", _fixed(_D50), len(tags))
    return struct.pack(">I4xI12s3H6x4s28x12s48xI", *fields) + table + body


def profile_of_codes(primaries: int, transfer: int) -> bytes | None:
    """The ICC profile for H.273 codes; None for what viewers show as sRGB, as they do SD and HD video."""
    if primaries not in _WIDE_PRIMARIES and transfer not in _CURVES:
        return None
    chromaticities = _WIDE_PRIMARIES.get(primaries, SRGB_CHROMATICITIES)
    return matrix_profile(f"H.273 {primaries}/{transfer}", chromaticities, _CURVES.get(transfer, srgb_curve))


def space_of(profile: bytes | None) -> bytes | None:
    """Such as `RGB `, `GRAY` or `CMYK`."""
    return profile[16:20] if profile else None


def profiled_to_srgb(image: pyvips.Image, profile: bytes) -> pyvips.Image:
    """The image in sRGB. It has no alpha, and integer samples."""
    image = image.copy()
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return image.icc_transform("srgb", embedded=True, intent="perceptual", depth=8 if image.format == "uchar" else 16)


@cache
def srgb_profile() -> bytes:
    black = to_vips(np.zeros((1, 1, 3), np.uint8))
    return bytes(black.icc_transform("srgb", input_profile="srgb").get("icc-profile-data"))


def to_srgb(pixels: Pixels, profile: bytes) -> Pixels:
    """The pixels in sRGB, with the same channels and type. Floats are clipped."""
    given = with_channels(colours(pixels), 1 if space_of(profile) == b"GRAY" else 3)
    given = with_type(given, np.dtype(np.uint16)) if given.dtype.kind == "f" else given
    shown = with_type(from_vips(profiled_to_srgb(to_vips(given), profile)), pixels.dtype)
    result = with_channels(shown, pixels.shape[2])
    if has_alpha(pixels):
        result[..., -1] = pixels[..., -1]
    return result
