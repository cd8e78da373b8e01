"""With `dedup`, a drawing that is held is upscaled once."""

import random

import numpy as np
import pytest
import vapoursynth as vs
from evaluation import drawings

import vstrt
from tests.plugin.support import clip_of, planes, read, watched
from tests.timeline.test_holds import compressed

FIRSTS = [0, 0, 2, 2, 2, 5, 6, 6]


@pytest.fixture(scope="module")
def frames():
    lossy = compressed([drawings.face(4)(n)[:96, :160, 1].copy() for n in FIRSTS], 28)
    assert not np.array_equal(lossy[6], lossy[7])  # A key frame.
    return lossy


def test_every_frame_of_a_hold_has_the_first_ones_result_in_any_order(frames, compact):
    source = clip_of(frames, vs.GRAY8, _Range=1)
    each, clip = (
        read(vstrt.Upscale(source, compact, backend="cpu")),
        vstrt.Upscale(source, compact, dedup=True, backend="cpu"),
    )
    for number in random.Random(0).sample(range(8), 8):
        assert np.array_equal(planes(clip.get_frame(number)), each[FIRSTS[number]])


def test_the_model_runs_once_for_each_drawing_and_process_agrees(frames, compact):
    with watched() as meter:
        clip = vstrt.Upscale(clip_of(frames, vs.GRAY8, _Range=1, _Matrix=1), compact, dedup=True, backend="cpu")
    before = meter.sessions[0].measure().get("runs of upscale", 0)  # An earlier test's worker may be used again.
    made = [planes(clip.get_frame(number))[0] for number in range(8)]
    assert meter.sessions[0].measure()["runs of upscale"] - before == len(set(FIRSTS))
    with vstrt.process([frame[0] for frame in frames], upscale=compact, dedup=True, backend="cpu") as results:
        assert np.array_equal(list(results), made)


def test_a_change_of_alpha_alone_is_kept(compact):
    pictures = [
        np.dstack([drawings.face(9)(n // 2)[:32, :96], np.full((32, 96), 100 + 50 * n, "u1")]) for n in range(4)
    ]
    with vstrt.process(pictures, upscale=compact, dedup=True, backend="cpu") as results:
        assert [frame[0, 0, 3] for frame in results] == [100, 150, 200, 250]
