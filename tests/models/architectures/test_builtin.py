"""The promises of the model card, checked by the script that made its figures."""

import json
import subprocess
import sys
from itertools import islice

import av
import numpy as np
import pytest
from safetensors import safe_open

import vstrt
from tests.support import ROOT, psnr
from vstrt.models.store.locate import find_model


def evaluate(assets, *arguments):
    command = [sys.executable, ROOT / "scripts/evaluate.py", assets, *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def test_the_files_are_small_and_versioned():
    paths = [find_model("builtin", role) for role in ("rife", "upscale")]
    assert sum(path.stat().st_size for path in paths) < 1_500_000
    for path in paths:
        with safe_open(path, "numpy") as file:
            assert file.metadata()["vstrt_format"] == "1"


@pytest.fixture(scope="module")
def restored(assets):
    return evaluate(assets, "--rife", "builtin")["interpolation"]


@pytest.mark.slow
def test_the_interpolator_follows_real_motion(restored):
    assert restored["bikes 76-116, 2x"]["blend"] == pytest.approx(25.4, abs=0.1)
    assert restored["bikes 76-116, 2x"]["model"] >= 27.2
    assert restored["bikes 140-149, 3x"]["model"] >= restored["bikes 140-149, 3x"]["blend"] + 1
    assert restored["carphone 0-20, 2x"]["model"] >= 30.7


def test_still_areas_of_a_moving_shot_stay_still(assets):
    scores = evaluate(assets, "--rife", "builtin", "--stillness")["stillness"]
    assert len(scores) == 4
    for name, score in scores.items():
        assert score["rms"] < 1.1 and score["visible"] < 1, name


def test_nothing_flickers_between_equal_frames():
    picture = np.random.default_rng(0).choice(np.uint8([0, 255]), (32, 32, 3))
    assert np.array_equal(vstrt.between(picture, picture, rife="builtin", backend="cpu"), picture)


def test_the_interpolator_puts_a_pan_where_it_is_at_any_timestep(assets):
    with av.open(assets / "bigbuckbunny.mp4") as file:
        picture = next(islice(file.decode(video=0), 40, None)).to_ndarray(format="rgb24")
    pan = [picture[200 + step :, 400 + 3 * step :][:192, :320].copy() for step in range(6)]
    with vstrt.process(pan[::5], rife="builtin", factor=5, scene_threshold=0, backend="cpu") as frames:
        made = list(frames)
    for step in range(1, 5):
        *others, best = sorted((psnr(made[step], truth, peak=255), at) for at, truth in enumerate(pan))
        assert best[1] == step
        assert best[0] > others[-1][0] + 8


@pytest.mark.slow
def test_the_upscaler_beats_lanczos_and_does_not_sharpen_compression_noise(assets):
    clips = evaluate(assets, "--upscale", "builtin", "--every", "130")["upscaling"]
    assert len(clips) == 3
    for name, scores in clips.items():
        gains = {kind: pair["model"] - pair["lanczos"] for kind, pair in scores.items()}
        assert gains["clean"] >= 0.8, name
        assert min(gains["compressed"], gains["smooth"]) >= 0, name
