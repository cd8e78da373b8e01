"""The C measures against their definitions in NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.timeline.test_cuts import lumas
from vstrt.frames.colour import raw_peak
from vstrt.frames.format import FrameFormat
from vstrt.frames.resample import resize
from vstrt.timeline import flashes, holds
from vstrt.timeline.cuts import glance_steps, is_cut, main_plane
from vstrt.timeline.likeness import Likeness, change, likeness, rules

FORMS = st.builds(
    lambda width, height, kind, depth: FrameFormat(width, height, kind[0], *depth, *kind[1:]),
    st.integers(1, 150),
    st.integers(1, 90),
    st.sampled_from([("gray", 0, 0), ("rgb", 0, 0), ("yuv", 1, 1)]),
    st.sampled_from([(8, False), (10, False), (16, False), (16, True), (32, True)]),
)


@st.composite
def pairs(draw):
    """Two frames, of which the second is moved, dimmed, noisier, barred or mixed with another picture."""
    form, chance = draw(FORMS), np.random.default_rng(draw(st.integers(0, 2**32)))
    shift, gain = draw(st.sampled_from([0, 0, 1, 4, 15])), draw(st.sampled_from([1, 1, 0.97, 0.5]))
    noise, other = draw(st.sampled_from([0, 0, 0.01, 0.06])), draw(st.sampled_from([0, 0, 0.05, 0.5, 1]))
    contrast, bars, strided = (
        draw(st.sampled_from([1, 1, 0.1, 0])),
        draw(st.sampled_from([0, 0, 0.3])),
        draw(st.booleans()),
    )
    a, b = [], []
    for height, width in form.shapes:
        one, two = resize(chance.random((2, 9, 12), np.float32), width, height) * contrast
        moved = np.roll(one, shift, 1) * gain * (1 - other) + two * other + chance.normal(0, noise, one.shape)
        for planes, picture in (a, one), (b, moved):
            picture[: int(height * bars)] = 0
            plane = (picture.clip(0, 1) * raw_peak(form)).astype(form.dtype)
            planes.append(np.asfortranarray(plane) if strided else plane)
    return form, a, b


def plane_change(a, b, slack):
    """The definition, for planes in levels of 255."""
    side = min(2, *a.shape)
    rows, columns = a.shape[0] // side, a.shape[1] // side
    a, b = (it[: rows * side, : columns * side].reshape(rows, side, columns, side).mean((1, 3)) for it in (a, b))
    wide = np.pad(own := (a + b) / 2, 1, "edge")
    slope = np.maximum(abs(wide[1:-1, 2:] - own), abs(wide[1:-1, :-2] - own))
    slope += np.maximum(abs(wide[2:, 1:-1] - own), abs(wide[:-2, 1:-1] - own))
    return max(0, (abs(a - b) - slack * slope).max()) if abs(np.mean(a - b)) <= holds.FADE else np.inf


@settings(max_examples=400)
@given(pairs(), st.sampled_from([0.1, 0.3, 0.5, 0.8, 1]))
def test_c_agrees_with_numpy(pair, threshold):
    form, a, b = pair
    found = likeness(rules(form, threshold, drawings=True), a, b)
    assert (Likeness.EQUAL in found) == ([it.tobytes() for it in a] == [it.tobytes() for it in b])
    scaled = [[plane.astype(float) * 255 / raw_peak(form) for plane in both] for both in zip(a, b, strict=True)]
    levels, compared = (max(plane_change(*both, slack) for both in scaled) for slack in (holds.JITTER, holds.SLACK))
    if min(abs(abs(np.mean(one - other)) - holds.FADE) for one, other in scaled) < 1e-3:
        return
    assert change(rules(form, 0, drawings=True), a, b, np.inf) == pytest.approx(compared, abs=1e-3)
    assert (Likeness.SAME_DRAWING in found) == (levels <= holds.CODING_NOISE) or abs(levels - holds.CODING_NOISE) < 1e-3
    assert (Likeness.QUIET in found) == (compared <= holds.AND) or abs(compared - holds.AND) < 1e-3
    assert not (Likeness.CALM in found and is_cut({0: a, 1: b}.get, 0, form, threshold))


@given(pairs(), st.booleans(), st.sampled_from([0, 0.5]))
def test_c_agrees_with_numpy_on_leaps_of_brightness(pair, backwards, threshold):
    form, *frames = pair
    a, b = frames[::-1] if backwards else frames
    found = likeness(rules(form, threshold, drawings=False), a, b)
    down, across = glance_steps(a[0].shape)
    few = (it[main_plane(form)][down // 2 :: down, across // 2 :: across].astype(float) for it in (b, a))
    gain, least = np.subtract(*few).mean() / raw_peak(form), flashes.GLIMPSED_LEAP if threshold else np.inf
    expected = gain > least, -gain > least
    assert (Likeness.BRIGHTER in found, Likeness.DARKER in found) == expected or abs(abs(gain) - least) < 1e-6


def test_c_settles_nearly_every_pair_of_real_footage(assets):
    frames = lumas(assets / "bikes.mp4")
    packed = rules(FrameFormat(*frames[0].shape[::-1], "gray"), 0.5, drawings=False)
    calm = [Likeness.CALM in likeness(packed, [a], [b]) for a, b in pairwise(frames)]
    assert np.mean(calm) > 0.95
