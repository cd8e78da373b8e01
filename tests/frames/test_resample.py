import numpy as np
import pytest
import vapoursynth as vs
from hypothesis import given
from hypothesis import strategies as st

from tests.plugin.support import clip_of, read
from vstrt.frames.resample import resize, resize_taps

sides = st.integers(1, 300)


@given(sides, sides)
def test_taps_stay_inside_the_source_and_sum_to_one(source, target):
    taps = resize_taps(source, target)
    assert taps.first.min() >= 0 and taps.first.max() + taps.weights.shape[1] <= source
    assert len(taps.first) == len(taps.weights) == target
    np.testing.assert_allclose(taps.weights.sum(1), 1, atol=1e-5)


@given(sides, sides)
def test_resizing_a_mirror_image_gives_the_mirror_image(source, target):
    row = np.random.default_rng(source).random((1, 1, source), np.float32)
    np.testing.assert_allclose(resize(row[..., ::-1], target, 1)[..., ::-1], resize(row, target, 1), atol=1e-5)


@given(st.integers(8, 100), st.integers(1, 200))
def test_enlarging_a_ramp_shifts_nothing(source, extra):
    places = (np.arange(source + extra) + 0.5) * source / (source + extra) - 0.5
    ramp = resize(np.arange(source, dtype=np.float32)[None, :, None], 1, source + extra).ravel()
    inside = (places >= 1) & (places <= source - 2)
    np.testing.assert_allclose(ramp[inside], places[inside], atol=1e-3)


@pytest.mark.parametrize("size", [(20, 15), (17, 41), (96, 7)])
def test_resizing_agrees_with_vapoursynth(size):
    image = np.random.default_rng(0).random((3, 30, 40), np.float32)
    (expected,) = read(clip_of([image], vs.RGBS).resize.Bicubic(*size, filter_param_a=0, filter_param_b=0.5))
    np.testing.assert_allclose(resize(image, *size), expected, atol=1e-5)
