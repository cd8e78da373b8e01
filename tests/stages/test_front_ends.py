"""All three together give the same frames in every front end and in any order."""

import json
import random

import av
import numpy as np
import pytest
import vapoursynth as vs
from evaluation import scenes

import vstrt
from tests.graphs import doubler, noise, saved
from tests.plugin.support import clip_of, planes
from tests.stages.support import eventful
from vstrt.cli.main import run

ALL = {"protect": True, "ensemble": True, "color_fix": True}
FLAGS = ["--protect", "--ensemble", "--color-fix", "--backend", "cpu"]


@pytest.fixture(scope="module")
def double(models):
    return saved(doubler(), models, "double.onnx")


def test_the_plugin_in_any_order_process_and_segments_agree(blend, double, tmp_path, capfd):
    frames = np.ascontiguousarray(eventful(scenes.landscape())[1:13, 48:, 16:176, 1])
    shared = {"rife": blend, "upscale": double, "backend": "cpu", "tile": 96, "dedup": True}
    expected = np.array(list(vstrt.process(list(frames), **shared, **ALL)))

    clip = vstrt.Enhance(clip_of(frames[:, None], vs.GRAY8, _Range=1, _Matrix=1), **shared, **ALL)
    for number in random.Random(0).sample(range(len(clip)), len(clip)):
        assert np.array_equal(planes(clip.get_frame(number))[0], expected[number]), number

    with av.open(tmp_path / "in.mkv", "w") as container:
        stream = container.add_stream("ffv1", 24, width=160, height=80, pix_fmt="gray")
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, 2
        for frame in [*(av.VideoFrame.from_ndarray(each, "gray") for each in frames), None]:
            container.mux(stream.encode(frame))
    flags = ["--rife", blend, "--upscale", double, "--tile", 96, "--dedup", "--codec", "ffv1", *FLAGS]
    flags += ["--resume", "--segment-seconds", "0.2"]
    assert run(["convert", *map(str, [tmp_path / "in.mkv", tmp_path / "out.mkv", *flags])]) == 0, capfd.readouterr().err
    with av.open(tmp_path / "out.mkv") as container:
        assert np.array_equal([frame.to_ndarray() for frame in container.decode(video=0)], expected)


def test_ensemble_is_the_mean_of_both_orders(rife):
    a, b = noise(2, 32, 48, 3)
    work = {"rife": rife, "backend": "cpu"}
    forwards, backwards = vstrt.between(a, b, 0.25, **work), vstrt.between(b, a, 0.75, **work)
    assert np.abs(forwards - backwards).max() > 0.01
    np.testing.assert_allclose(vstrt.between(a, b, 0.25, ensemble=True, **work), (forwards + backwards) / 2, atol=1e-6)


def test_bench_runs_them_and_says_so(blend, double, capfd):
    models = ["--rife", str(blend), "--upscale", str(double)]
    assert run(["bench", "--size", "64x48", "--frames", "4", "--json", *models, *FLAGS]) == 0
    report = json.loads(capfd.readouterr().out)
    assert ALL.items() <= report.items()
    assert {"protect", "color_fix"} <= report["stage_ms"].keys()
