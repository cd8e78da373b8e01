"""Upscale, Enhance, Model, and the plugin as VapourSynth and Python show it."""

import subprocess
import sys
import threading
import typing

import numpy as np
import pytest
import vapoursynth as vs

import vstrt
from tests.plugin.support import BACKENDS, clip_of, core, drifting, planes, ramp, read, save_graph, with_props, worst
from tests.support import psnr
from vstrt.plugin.signatures import SIGNATURES
from vstrt.worker.host.session import Session

FILTERS = ["RIFE", "Upscale", "Enhance", "Model", "Deinterlace"]


def test_the_plugin_is_listed_with_the_signatures_of_the_options():
    (plugin,) = (plugin for plugin in core.plugins() if plugin.namespace == "vstrt")
    loaded = {function.name: (function.signature, function.return_signature) for function in plugin.functions()}
    assert loaded.pop("Bridge")
    assert loaded == SIGNATURES, "the installed shim is stale"
    assert core.vstrt.Version()["version"] == vstrt.__version__


@pytest.mark.parametrize("name", FILTERS)
def test_typed_functions_take_what_the_plugin_takes(name):
    hints = typing.get_type_hints(getattr(vstrt, name))
    (options,) = typing.get_args(hints.pop("options"))
    typed = {*hints, *typing.get_type_hints(options)} - {"return"}
    assert typed == {argument.partition(":")[0] for argument in SIGNATURES[name][0].split(";")[:-1]}


def test_typed_functions_make_the_same_clips(blend, compact):
    source = ramp(2)
    made = [
        vstrt.RIFE(source, blend, factor_num=3, tile=None),
        vstrt.Upscale(source, compact, width=24),
        vstrt.Enhance(source, blend, compact, dedup=True),
        vstrt.Model([source] * 3, compact, device=(0,)),
    ]
    assert [(len(clip), clip.height) for clip in made] == [(6, 16), (2, 24), (4, 32), (2, 32)]


def test_importing_vstrt_does_not_import_vapoursynth():
    code = "import sys, vstrt; sys.exit('vapoursynth' in sys.modules or 'RIFE' not in dir(vstrt))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_frames_are_served_in_parallel(blend, monkeypatch):
    """A watcher around the real `render` lets no call go on until two are in it."""
    both, render = threading.Barrier(2, timeout=60), Session.render
    monkeypatch.setattr(Session, "render", lambda *arguments: (both.wait(), render(*arguments)))
    threads, core.num_threads = core.num_threads, 4
    try:
        clip = ramp(3).vstrt.RIFE(blend, backend="cpu")
        assert [planes(f.result())[0][0, 0] for f in [clip.get_frame_async(1), clip.get_frame_async(3)]] == [5, 15]
    finally:
        core.num_threads = threads


@pytest.mark.parametrize("backend", BACKENDS)
def test_enhance_is_rife_and_then_upscale(rife, compact, backend):
    source = drifting(vs.RGBS, 48, 32)
    stepwise = source.vstrt.RIFE(rife, backend=backend).vstrt.Upscale(compact, backend=backend)
    clip = source.vstrt.Enhance(rife, compact, backend=backend)
    assert (clip.width, clip.height, clip.fps, len(clip)) == (96, 64, 48, 6)
    assert psnr(read(clip), read(stepwise)) > 55
    assert dict(clip.get_frame(2).props) == dict(stepwise.get_frame(2).props)


def test_upscale_resizes_and_keeps_the_picture_as_it_looked(compact, caplog):
    source = drifting(vs.YUV420P8, 48, 32, 1, _Matrix=2, _SARNum=32, _SARDen=27)
    source = source.std.ClipToProp(core.std.BlankClip(source, format=vs.GRAY8))
    frame = source.vstrt.Upscale(compact, width=64, height=36, backend="cpu").get_frame(0)
    assert (frame.width, frame.height, frame.format.id) == (64, 36, vs.YUV420P8)
    assert [frame.props.get(key) for key in ("_Matrix", "_SARNum", "_SARDen", "_Alpha")] == [6, 1, 1, None]
    assert "_Alpha property is dropped" in caplog.text
    plain = planes(source.resize.Bicubic(64, 36).get_frame(0))
    assert min(psnr(a, b, 255) for a, b in zip(planes(frame), plain, strict=True)) > 25


def test_upscale_reuses_its_result_for_an_identical_frame(compact):
    still = np.full((64, 64), 100)
    speck = still.copy()
    speck[1, 1] = 200
    source = with_props(clip_of([[still], [still], [speck]], vs.GRAY8), Number=[0, 1, 2])
    clip = source.vstrt.Upscale(compact, backend="cpu")
    frames = [clip.get_frame(n) for n in range(3)]
    assert frames[0].get_read_ptr(0).value == frames[1].get_read_ptr(0).value
    assert worst(planes(frames[1]), planes(frames[2])) > 0
    assert [frame.props["Number"] for frame in frames] == [0, 1, 2]


@pytest.mark.parametrize("backend", BACKENDS)
def test_model_takes_several_clips_and_the_names_of_vs_mlrt(tmp_path, backend):
    path = save_graph(tmp_path / "m.onnx", 4, 1, lambda g, x: g.op("Sub", g.channels(x, 1, 2), g.channels(x, 3, 4)))
    picture = drifting(vs.RGBS, 70, 50, 2)
    strength = core.std.BlankClip(picture, format=vs.GRAYS, color=0.75)
    clip = core.vstrt.Model(
        [picture, strength], engine_path=path, tilesize=[32, 24], overlap=[4, 2], device_id=0, num_streams=2,
        use_cuda_graph=False, verbosity=2, backend=backend,
    )  # fmt: skip
    assert clip.format.id == vs.GRAYS
    assert psnr(read(clip), [[green - 0.75] for _, green, _ in read(picture)]) > 60
    assert "_Matrix" not in clip.get_frame(0).props


def test_model_runs_a_rife_file_as_vs_mlrt_scripts_do(blend):
    a, b = (core.std.BlankClip(width=16, height=16, format=vs.RGBH, color=[level] * 3) for level in (0, 0.5))
    clip = core.vstrt.Model([a, b, core.std.BlankClip(a, format=vs.GRAYH, color=0.25)], blend, backend="cpu")
    assert clip.format.id == vs.RGBH
    assert np.all(np.array(planes(clip.get_frame(0))) == 0.125)
