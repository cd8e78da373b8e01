"""Interpolators that read three frames, as DistilDRBA does."""

import random

import numpy as np
import onnx.parser
import pytest
import vapoursynth as vs

import vstrt
from tests.graphs import saved
from tests.plugin.support import BACKENDS, clip_of, planes, with_props

LEVELS = [0.1, 0.3, 0.2, 0.6, 0.9, 0.7]
CUT_AFTER = 3


@pytest.fixture(scope="module")
def witness(models):
    """Its red is the first frame's, its green the second's, and its blue the third's times half the timestep."""
    picture = "float[1,3,h,w]"
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        g ({picture} img0, {picture} img1, {picture} img2, float[1] timestep) => ({picture} out)
        <float[1,3,1,1] r = {{1,0,0}}, float[1,3,1,1] g = {{0,1,0}}, float[1,3,1,1] b = {{0,0,0.5}}> {{
            first = Mul(img0, r)  second = Mul(img1, g)  late = Mul(img2, timestep)  third = Mul(late, b)
            both = Add(first, second)  out = Add(both, third)
        }}"""
    )
    return saved(model, models, "three.onnx")


def expected(number):
    left, t = number // 4, number % 4 / 4
    if not t or left in (CUT_AFTER, len(LEVELS) - 1):
        return [LEVELS[left]] * 3
    middle, (start, end) = left + (t >= 0.5), (0, CUT_AFTER) if left < CUT_AFTER else (CUT_AFTER + 1, len(LEVELS) - 1)
    return [LEVELS[max(middle - 1, start)], LEVELS[middle], LEVELS[min(middle + 1, end)] * (t + (t < 0.5)) / 2]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("options", [{}, {"protect": True, "grain": True, "tile": 24}], ids=["plain", "with fixes"])
def test_it_gets_the_three_frames_round_each_moment_within_the_shot(witness, backend, options):
    source = clip_of([[np.full((20, 40), level)] * 3 for level in LEVELS], vs.RGBS)
    source = with_props(source, _SceneChangeNext=[int(n == CUT_AFTER) for n in range(len(LEVELS))])
    clip = vstrt.RIFE(source, witness, factor_num=4, scene_threshold=0, backend=backend, **options)
    for number in random.Random(0).sample(range(len(clip)), len(clip)):
        made = np.array(planes(clip.get_frame(number)))
        np.testing.assert_allclose(
            made, np.broadcast_to(np.reshape(expected(number), (3, 1, 1)), made.shape), atol=2e-3
        )


def test_a_moment_beside_a_frame_stays_apart_from_it_in_fp16(witness):
    ones = np.ones((8, 8, 3), np.float32)
    blues = (vstrt.between(ones / 2, ones, t, rife=witness, backend="cpu")[0, 0, 2] for t in (1e-4, 1 - 1e-4))
    assert [np.sign(np.float16(2 * blue) - 1) for blue in blues] == [1, -1]


@pytest.mark.parametrize(
    ("asked", "message"), [({"ensemble": True}, "leave ensemble out"), ({"scale": 0.5}, "drop scale")]
)
def test_what_it_cannot_do_is_refused(witness, asked, message):
    with pytest.raises(vs.Error, match=message):
        vstrt.RIFE(vs.core.std.BlankClip(), witness, backend="cpu", **asked)
