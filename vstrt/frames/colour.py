"""Planes to RGB and back. This is the definition; the kernels take their numbers from here."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vstrt.frames.format import FrameFormat, Image, Plane, Planes
from vstrt.frames.resample import Taps, taps

_RED_AND_BLUE = {
    "601": (0.299, 0.114),
    "709": (0.2126, 0.0722),
    "2020": (0.2627, 0.0593),
    "240m": (0.212, 0.087),
    "fcc": (0.3, 0.11),
}
# Where a chroma sample lies between its first and last luma sample, across and down, by H.273 code.
_SITING = [(0.0, 0.5), (0.5, 0.5), (0.0, 0.0), (0.5, 0.0), (0.0, 1.0), (0.5, 1.0)]
_Y, _X = np.mgrid[:8, :8]
_RANKS = sum((2 * ((_X ^ _Y) >> bit & 1) + (_Y >> bit & 1)) << 4 - 2 * bit for bit in range(3))
_BAYER = np.array((_RANKS + 0.5) / 64 - 0.5, np.float32)


@dataclass(frozen=True)
class Colour:
    """What the samples of a frame mean."""

    matrix: str = "709"
    full_range: bool = False
    chroma_location: int = 0
    """As in H.273 and VapourSynth: left, centre, top left, top, bottom left, bottom."""
    hdr: bool = False
    """The transfer is PQ or HLG."""
    field: int | None = None
    """If only every second line shows this frame's moment: the first such, 0 or 1."""


def luma_weights(colour: Colour) -> NDArray[np.float64]:
    red, blue = _RED_AND_BLUE[colour.matrix]
    return np.array([red, 1 - red - blue, blue])


def encoding(form: FrameFormat, colour: Colour) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The matrix and offset of `samples = matrix @ rgb + offset`. Gray keeps the first row alone."""
    matrix = np.eye(3)
    if form.family != "rgb":
        luma = luma_weights(colour)
        matrix = np.stack([luma, (matrix[2] - luma) / (2 - 2 * luma[2]), (matrix[0] - luma) / (2 - 2 * luma[0])])
    chroma = np.array([False, True, True]) & (form.family != "rgb")
    if form.is_float:
        return matrix, np.zeros(3)
    unit = 2.0 ** (form.bits - 8)
    if colour.full_range:
        return matrix * (2**form.bits - 1), np.where(chroma, 128, 0) * unit
    return matrix * np.where(chroma, 224, 219)[:, None] * unit, np.where(chroma, 128, 16) * unit


def chroma_taps(form: FrameFormat, colour: Colour, *, up: bool) -> tuple[Taps, Taps]:
    """Taps across and down that take chroma to the luma grid (`up`) or back."""

    def along(size: int, log2: int, siting: float) -> Taps:
        step, small = 2**log2, -(-size >> log2)
        shift = siting * (step - 1)
        return taps(small, size, 1 / step, -shift / step) if up else taps(size, small, step, shift)

    across, down = _SITING[colour.chroma_location]
    return along(form.width, form.sub_w, across), along(form.height, form.sub_h, down)


def loses_depth(source: FrameFormat, output: FrameFormat) -> bool:
    """Whether the output has fewer levels than the source, so that it is dithered. Raw planes never are."""
    return not output.is_float and output.family != "raw" and output.bits < (16 if source.is_float else source.bits)


def _store(target: Plane, samples: Image, form: FrameFormat, dither: bool) -> None:
    """Ordered dither depends on a sample's place alone, and leaves a whole level as it is."""
    if dither:
        height, width = samples.shape
        samples = samples + np.tile(_BAYER, (-(-height // 8), -(-width // 8)))[:height, :width]
    target[...] = samples if form.is_float else np.rint(np.nan_to_num(samples)).clip(0, 2**form.bits - 1)


def change_depth(planes: Planes, form: FrameFormat, into: Planes, output: FrameFormat, colour: Colour) -> None:
    """The same picture in a format that differs only in its samples' type. No plane is resampled."""
    (before, old_zeros), (after, new_zeros) = encoding(form, colour), encoding(output, colour)
    gains = after.diagonal() / before.diagonal()
    for target, plane, gain, old, new in zip(into, planes, gains, old_zeros, new_zeros, strict=False):
        if not (form.is_float or output.is_float or colour.full_range) and output.bits >= form.bits:
            np.left_shift(plane, output.bits - form.bits, out=target, dtype=target.dtype)
            continue
        samples = plane.astype(np.float32) * np.float32(gain) + np.float32(new - old * gain)
        _store(target, samples, output, loses_depth(form, output))


def raw_peak(form: FrameFormat) -> float:
    """The raw sample that a model sees as 1."""
    return 1.0 if form.is_float else 2.0**form.bits - 1


def to_image(planes: Planes, form: FrameFormat, colour: Colour) -> Image:
    """RGB from a frame's planes; for a raw format, the planes themselves."""
    values = [plane.astype(np.float32) for plane in planes]
    if form.family == "raw":
        return np.stack(values) / np.float32(raw_peak(form))
    matrix, offset = encoding(form, colour)
    values = [plane - np.float32(zero) for plane, zero in zip(values, offset, strict=False)]
    if form.sub_w or form.sub_h:
        across, down = chroma_taps(form, colour, up=True)
        values[1:] = [down.apply(across.apply(plane, -1), -2) for plane in values[1:]]
    inverse = np.linalg.inv(matrix)[:, : len(values)].astype(np.float32)
    image: Image = np.einsum("ij,jhw->ihw", inverse, np.stack(values))
    return image


def from_image(image: Image, form: FrameFormat, colour: Colour, into: Planes, dither: bool = False) -> None:
    """The inverse of `to_image`. Integer samples are rounded and kept within their bits."""
    if form.family == "raw":
        values, offset = list(image * np.float32(raw_peak(form))), np.zeros(len(image))
    else:
        matrix, offset = encoding(form, colour)
        values = list(np.einsum("ij,jhw->ihw", matrix[: len(into)].astype(np.float32), image))
    if form.sub_w or form.sub_h:
        across, down = chroma_taps(form, colour, up=False)
        values[1:] = [across.apply(down.apply(plane, -2), -1) for plane in values[1:]]
    for target, plane, zero in zip(into, values, offset, strict=False):
        _store(target, plane + np.float32(zero), form, dither)
