import os
from pathlib import Path

import pytest
import vapoursynth as vs

from tests.plugin.support import core


def blank(**arguments):
    return core.std.BlankClip(**{"width": 32, "height": 32, "format": vs.YUV420P8, "length": 2} | arguments)


def assert_refused(name, words, make):
    with pytest.raises(vs.Error, match=words) as caught:
        make()
    assert f"vstrt.{name}: " in str(caught.value)
    assert "\n" not in str(caught.value).strip()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"factor_num": 0}, "factor_num must be a whole number of at least 1, not 0"),
        ({"factor_den": -2}, "factor_den must be"),
        ({"fps_num": 60, "factor_num": 3}, "not both"),
        ({"factor_num": 2**40}, "past VapourSynth's limit"),
        ({"factor_num": 2**62 + 1, "factor_den": 2**62}, "simpler fraction"),
        ({"backend": "cuda"}, "backend must be one of auto, tensorrt"),
        ({"device": -1}, "device must be"),
        ({"device": 200}, "device 200"),
        ({"device": []}, "device"),
        ({"scale": 0.3}, "scale must be one of"),
        ({"scene_threshold": float("nan")}, "scene_threshold must be"),
        ({"matrix": "ycgco"}, "matrix must be"),
        ({"tile": 64, "overlap": 32}, "overlap"),
    ],
)
def test_wrong_options(rife, options, words):
    with pytest.raises(vs.Error, match=words):
        core.vstrt.RIFE(blank(), rife, **options)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: core.std.Splice([blank(), blank(format=vs.RGB24)], mismatch=True), "format or size varies"),
        (lambda: core.std.Splice([blank(), blank(width=64)], mismatch=True), "format or size varies"),
        (lambda: blank(format=vs.GRAY32), "Gray32 is not supported"),
        (lambda: blank(width=16386), "16386x32, but a side must be from 1 to 16384"),
        (lambda: blank(fpsnum=0), "needs the clip's rate"),
    ],
)
def test_wrong_clips(rife, make, words):
    assert_refused("RIFE", words, lambda: core.vstrt.RIFE(make(), rife, fps_num=60))


def test_wrong_models(rife, compact, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(rife.read_bytes()[:-100])
    (tmp_path / "notes.onnx").write_text("no model")
    for engine in "missing.pkl", "cut.safetensors", "notes.onnx":
        assert_refused("RIFE", engine, lambda engine=engine: blank().vstrt.RIFE(tmp_path / engine))
    assert_refused("RIFE", "not a RIFE model", lambda: blank().vstrt.RIFE(compact))
    assert_refused("Upscale", "not an upscaler", lambda: blank().vstrt.Upscale(rife))
    assert_refused("RIFE", "flownet_v4.25.pkl", lambda: blank().vstrt.RIFE("rife-4.25"))


def test_wrong_sizes(rife, compact):
    assert_refused("Upscale", "multiple of 2 for YUV420P8, not 63", lambda: blank().vstrt.Upscale(compact, width=63))
    assert_refused("Enhance", "height must be", lambda: blank().vstrt.Enhance(rife, compact, height=0))
    assert_refused("Upscale", "past the size limit", lambda: blank(width=10000).vstrt.Upscale(compact))


def test_wrong_use_of_model(compact):
    rgb, model = blank(format=vs.RGBS), core.vstrt.Model
    assert_refused("Model", "name a model", lambda: model(rgb))
    assert_refused("Model", "tilesize and tile are one argument", lambda: model(rgb, compact, tile=32, tilesize=32))
    assert_refused("Model", "differ in size", lambda: model(blank(), compact))
    assert_refused("Model", r"clips\[1\] is 1 frames", lambda: model([rgb, rgb[0]], compact))
    assert_refused("Model", "takes 3 planes, but the clips have 6", lambda: model([rgb, rgb], compact))


def test_what_only_a_frame_can_show_is_a_frame_error(rife):
    assert_refused("RIFE", "code 8", lambda: blank().std.SetFrameProps(_Matrix=8).vstrt.RIFE(rife).get_frame(1))


@pytest.mark.skipif(any(Path("/dev").glob("nvidia*")) or os.name == "nt", reason="needs a machine with no driver")
def test_a_gpu_back_end_with_no_gpu_is_refused_when_the_filter_is_made(rife):
    assert_refused("RIFE", "no NVIDIA GPU|not installed", lambda: blank().vstrt.RIFE(rife, backend="tensorrt-rtx"))


def test_the_bridge_is_not_for_scripts():
    with pytest.raises(vs.Error, match="private"):
        core.vstrt.Bridge(print)
