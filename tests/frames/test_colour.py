"""The conversions against VapourSynth's own resizer, on colour bars."""

import itertools

import av
import numpy as np
import pytest
import vapoursynth as vs

import vstrt
from tests.plugin.support import clip_of, read, worst
from vstrt.frames.colour import Colour, from_image, to_image
from vstrt.frames.guess import MATRIX_CODES
from vstrt.plugin.clips import form_of

COLOURS = np.array([*itertools.product([0, 0.75], repeat=3), (1, 1, 1)], np.float32)
BARS = COLOURS[(np.arange(24)[:, None] // 12 + np.arange(72) // 8) % 9].transpose(2, 0, 1)
CATMULL_ROM = {"filter_param_a": 0, "filter_param_b": 0.5}
CASES = [
    *((vs.YUV420P8, Colour(matrix, full)) for matrix in MATRIX_CODES for full in (False, True)),
    *((vs.YUV420P10, Colour(chroma_location=location)) for location in range(6)),
    *((format, Colour("2020")) for format in (vs.YUV422P12, vs.YUV444P16, vs.YUV411P8, vs.YUV440P8, vs.GRAY8)),
    *((format, Colour("601", True)) for format in (vs.YUV444P16, vs.YUV420PS, vs.YUV444PH, vs.GRAY16, vs.RGB24)),
    (vs.RGB30, Colour()),
]


@pytest.mark.parametrize(("format", "colour"), CASES, ids=lambda value: getattr(value, "name", None) or str(value))
def test_conversions_agree_with_resize_to_one_level(format, colour):
    is_rgb = vs.core.get_video_format(format).color_family == vs.RGB
    encoded = clip_of([BARS], vs.RGBS).resize.Bicubic(
        format=format,
        matrix=0 if is_rgb else MATRIX_CODES[colour.matrix],
        range_s="full" if colour.full_range else "limited",
        chromaloc=colour.chroma_location,
        **CATMULL_ROM,
    )
    form, (expected,) = form_of(encoded), read(encoded)
    ours = form.empty()
    from_image(BARS, form, colour, ours)
    assert worst(ours, expected) <= (2**-10 if form.is_float else 1)

    (decoded,) = read(encoded.resize.Bicubic(format=vs.RGBS, range_s="full", **CATMULL_ROM))
    assert worst(to_image(expected, form, colour), decoded) <= 2 ** -(10 if form.is_float else form.bits)


@pytest.mark.parametrize("size", [None, (512, 64)], ids=["passed through", "made by the worker"])
def test_a_deep_ramp_keeps_its_local_means_at_eight_bits_and_gray_stays_gray(size):
    ramp = np.rint(np.linspace(160, 184, 256))
    planes = np.concatenate([np.tile(ramp, (64, 1)), np.full((32, 256), 512)]).astype(np.uint16)
    frame = av.VideoFrame.from_ndarray(planes, "yuv420p10le")
    with vstrt.process([frame] * 2, rife="builtin", factor=1, pix_fmt="yuv420p", size=size, matrix="709") as made:
        first, second = (each.to_ndarray() for each in made)
    assert np.abs(first[:64].reshape(64, 32, -1).mean((0, 2)) - ramp.reshape(32, 8).mean(1) / 4).max() < 0.05
    assert (first[64:] == 128).all()
    assert np.array_equal(first, second)
