"""The fixes on a GPU, through real workers, against the CPU back end."""

import random

import numpy as np
import pytest
import vapoursynth as vs
from evaluation import grain, scenes

import vstrt
from tests.graphs import doubler, saved
from tests.plugin.support import clip_of, planes, read
from tests.stages.support import eventful
from tests.support import psnr
from tests.weights import compact_tensors, save

pytestmark = pytest.mark.gpu


def footage(which=slice(None)):
    return clip_of(eventful(scenes.landscape())[which, :-3, 21:-30].transpose(0, 3, 1, 2) / 255, vs.RGBS)


def check(make, least_db):
    """Every frame is near the CPU's, and the same again when all are asked for at once, in another order."""
    first, clip = make("tensorrt-rtx"), make("tensorrt-rtx")
    ours, theirs = read(first), read(make("cpu"))
    assert min(map(psnr, ours, theirs)) >= least_db
    asked = {n: clip.get_frame_async(n) for n in random.Random(0).sample(range(len(clip)), len(clip))}
    assert [n for n, frame in asked.items() if not np.array_equal(planes(frame.result()), ours[n])] == []


@pytest.mark.parametrize(("switch", "which"), [("protect", slice(None)), ("ensemble", slice(4))])
def test_with_a_fused_interpolator(switch, which, monkeypatch):
    monkeypatch.setenv("VSTRT_FORM", "fused")
    check(lambda backend: vstrt.RIFE(footage(which), "builtin", backend=backend, **{switch: True}), 48)


def test_grain(monkeypatch):
    monkeypatch.setenv("VSTRT_FORM", "fused")
    frames = np.array(grain.grainy([np.full((150, 300, 3), 100.0)] * 4, 0.7, 8))
    clip = clip_of(frames.transpose(0, 3, 1, 2) / 255, vs.RGBS)
    check(lambda backend: vstrt.RIFE(clip, "builtin", backend=backend, grain=True), 55)
    assert read(vstrt.RIFE(clip, "builtin", backend="tensorrt-rtx", grain=True))[1][1].std() > 0.95 * 8 / 255


@pytest.mark.parametrize("scale", [3, 4])
def test_color_fix_with_a_fused_upscaler(scale, tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_FORM", "fused")
    model = save(tmp_path / "weights", compact_tensors(scale))
    check(lambda backend: vstrt.Upscale(footage(slice(4, 8)), model, color_fix=True, backend=backend), 52)


@pytest.mark.parametrize("width", [None, 300])
def test_strength_and_the_cap_on_hdr_with_a_fused_upscaler(width, tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_FORM", "fused")
    model, clip = save(tmp_path / "weights", compact_tensors(2)), footage(slice(4, 8)).std.SetFrameProps(_Transfer=16)
    check(lambda backend: vstrt.Upscale(clip, model, width=width, strength=0.7, backend=backend), 55)


def test_dither_is_the_cpus():
    clip = footage(slice(4, 6)).std.CropAbs(200, 120)
    ours, theirs = (
        vstrt.RIFE(clip, "builtin", format=vs.YUV420P8, backend=name).get_frame(0) for name in ("tensorrt-rtx", "cpu")
    )
    assert min(psnr(own, other, 255) for own, other in zip(ours, theirs, strict=True)) > 70


def test_all_in_a_chain_of_whole_engines_in_tiles_with_dedup(blend, tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_FORM", "whole")
    options = {"protect": True, "ensemble": True, "color_fix": True, "dedup": True, "tile": 96, "precision": "fp32"}
    double = saved(doubler(), tmp_path)
    check(lambda backend: vstrt.Enhance(footage(), blend, double, backend=backend, **options), 55)
