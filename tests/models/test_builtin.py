"""The promises of the model card, checked by the script that made its figures."""

import json
import subprocess
import sys

import pytest
from safetensors import safe_open

from tests.support import ROOT
from vstrt.models.locate import find_model


def evaluate(assets, *arguments):
    command = [sys.executable, ROOT / "scripts/evaluate.py", assets, *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def test_the_files_are_small_and_versioned():
    paths = [find_model("builtin", role) for role in ("rife", "upscale")]
    assert sum(path.stat().st_size for path in paths) < 1_500_000
    for path in paths:
        with safe_open(path, "numpy") as file:
            assert file.metadata()["vstrt_format"] == "1"


def test_the_interpolator_follows_real_motion_at_any_timestep(assets):
    scores = evaluate(assets, "--rife", "builtin")["interpolation"]
    assert scores["bikes 76-116, 2x"]["blend"] == pytest.approx(25.4, abs=0.1)
    assert scores["bikes 76-116, 2x"]["model"] >= 27.0
    assert scores["bikes 140-149, 3x"]["model"] >= scores["bikes 140-149, 3x"]["blend"] + 1


def test_the_upscaler_beats_lanczos_and_does_not_sharpen_compression_noise(assets):
    clips = evaluate(assets, "--upscale", "builtin", "--every", "130")["upscaling"]
    assert len(clips) == 3
    for name, scores in clips.items():
        gains = {kind: pair["model"] - pair["lanczos"] for kind, pair in scores.items()}
        assert gains["clean"] >= 0.8, name
        assert min(gains["compressed"], gains["smooth"]) >= 0, name
