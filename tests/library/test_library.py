import itertools
import subprocess
import sys
import threading
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import vapoursynth as vs

import vstrt
from tests.media.files import VIDEO, ffmpeg, shape, video
from tests.plugin.support import clip_of, decode, planes
from tests.support import ROOT
from tests.worker.support import until, workers
from vstrt.cli.main import run as run_command
from vstrt.worker.host import parking


def flat(level, shape=(16, 16, 3), dtype=np.uint8):
    return np.full(shape, level, dtype)


def run(frames, **options):
    with vstrt.process(frames, backend="cpu", **options) as results:
        return list(results)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("flags", "keywords", "arguments"),
    [
        ("", {}, {}),
        ("--fps 60 --dedup", {"fps": 60, "dedup": True}, {"fps_num": 60, "dedup": True}),
        (
            "--factor 3/2 --size 96x40 --no-color-fix",
            {"factor": 1.5, "size": (96, 40)},
            {"factor_num": 3, "factor_den": 2},
        ),
    ],
)
def test_the_plugin_the_library_and_the_command_give_the_same_frames(
    tmp_path, assets, models, backend, flags, keywords, arguments
):
    """On real footage with a cut and a held frame, at a rate that Matroska rounds. It needs no ffmpeg program."""
    source, result = tmp_path / "in.mkv", tmp_path / "out.mkv"
    with av.open(assets / "bikes.mp4") as footage, av.open(source, "w") as file:
        stream = file.add_stream("ffv1", Fraction(24000, 1001), width=64, height=32)
        small = [frame.reformat(64, 32) for frame in itertools.islice(footage.decode(video=0), 24, 35)]
        for number, frame in enumerate([*small[:3], *small[2:]]):
            frame.pts, frame.time_base = number, Fraction(1001, 24000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    models = {"rife": str(models["rife"])} | ({"upscale": str(models["double"])} if "size" in keywords else {})

    clip = clip_of(decode(source), vs.YUV420P8, fps=(24000, 1001))
    if "size" in keywords:
        clip = vstrt.Enhance(clip, **models, **arguments, width=96, height=40, backend=backend)
    else:
        clip = vstrt.RIFE(clip, models["rife"], **arguments, backend=backend)
    wanted = [np.concatenate(planes(frame), None) for frame in clip.frames()]
    del clip

    words = [f"--{name}={path}" for name, path in models.items()] + flags.split()
    assert run_command(["convert", source, result, *words, "--codec", "ffv1", "--backend", backend]) == 0
    assert np.array_equal([np.concatenate(frame, None) for frame in decode(result)], wanted)

    with av.open(source) as file:
        frames = vstrt.process(file.decode(video=0), **models, **keywords, source_fps=23.976, backend=backend)
        assert np.array_equal([frame.to_ndarray().ravel() for frame in frames], wanted)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((16, 16), np.float32), ((16, 16, 3), np.uint8), ((16, 16, 4), np.uint8)],
)
def test_arrays_come_back_in_their_own_kind(models, shape, dtype):
    unit = 1 / 256 if dtype == np.float32 else 1
    results = run((flat(level * unit, shape, dtype) for level in (0, 40)), rife=models["blend"], scene_threshold=0)
    assert [(each.shape, each.dtype) for each in results] == [(shape, dtype)] * 4
    assert np.array(results) == pytest.approx(np.array([flat(n * unit, shape, dtype) for n in (0, 20, 40, 40)]))


def test_a_caller_may_reuse_its_buffer_and_draw_on_results(models):
    def frames():
        buffer = flat(0)
        for level in 10, 10, 10, 20, *[10] * 30:
            buffer[...] = level
            yield buffer

    seen = []
    with vstrt.process(frames(), upscale=models["double"], backend="cpu") as results:
        for result in results:
            seen.append(int(result.max()))
            result[...] = 255
    assert seen == [10, 10, 10, 20, *[10] * 30]


def test_frames_keep_their_format_and_get_their_times(models):
    def frame(level, pts):
        made = av.VideoFrame.from_ndarray(flat(level), "bgr24")
        made.pts, made.time_base = pts, Fraction(1, 10)
        return made

    results = run([frame(0, 10), frame(40, 11), frame(80, 15)], rife=models["blend"], scene_threshold=0)
    assert [each.time for each in results] == pytest.approx([1, 1.05, 1.1, 1.3, 1.5, 1.7])
    assert [each.to_ndarray().max() for each in results] == [0, 20, 40, 60, 80, 80]
    assert {each.format.name for each in results} == {"bgr24"}


@pytest.mark.parametrize(
    "name", ["gray", "ya8", "nv21", "p010le", "uyvy422", "yuvj422p", "yuv420p10be", "yuva444p", "bgra", "rgb48be"]
)
def test_source_frames_pass_through_in_any_pixel_format(models, name):
    noise = np.random.default_rng(0).integers(0, 256, (18, 34, 4), np.uint8)
    source = av.VideoFrame.from_ndarray(noise, "rgba").reformat(format=name)
    (result,) = run([source], rife=models["blend"], factor=1)
    assert result.format.name == name
    for before, after in zip(source.planes, result.planes, strict=True):
        rows = (np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width] for plane in (before, after))
        assert np.array_equal(*rows)


def test_an_endless_source_is_read_a_little_ahead_and_leaving_ends_the_work(models):
    parking.end_all()
    others, taken = set(workers()), itertools.count()
    with vstrt.process((flat(next(taken) % 200) for _ in itertools.count()), rife=models["blend"], backend="cpu") as it:
        assert len(list(itertools.islice(it, 200))) == 200
        assert set(workers()) - others
    assert next(taken) < 100 + 20
    assert not set(workers()) - others
    until(lambda: not any(thread.name.startswith("vstrt-render") for thread in threading.enumerate()))


def test_no_frames_give_no_frames(models):
    assert run([], rife=models["blend"]) == []


def test_an_error_of_the_source_reaches_the_caller(models):
    def frames():
        yield from [flat(0)] * 5
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        run(frames(), rife=models["blend"])


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([flat(0)], {"factor": 0}, "factor must be a positive"),
        ([flat(0)], {"factor": 2, "fps": 60}, "not both"),
        ([flat(0)], {"fps": 60}, "needs source_fps"),
        ([flat(0)], {"size": 64}, "size must be"),
        ([flat(0)], {"tiles": 64}, "no option tiles"),
        ([flat(0, (2, 16, 16))], {}, r"not \(2, 16, 16\) uint8"),
        ([flat(0, dtype=np.int64)], {}, "int64"),
        ([flat(0, dtype=float), flat(200, dtype=float)], {}, "frame 1 reaches 200; divide it by 255"),
        (["in.mkv"], {}, "not a str"),
        ("in.mkv", {}, "takes an iterable of frames"),
        (flat(0, (16, 16, 3)), {}, "is one picture"),
        ([flat(0), flat(0, (8, 8, 3))], {}, "frame 1 is"),
    ],
)
def test_bad_input(models, frames, options, message):
    with pytest.raises(vstrt.VstrtError, match=message):
        run(frames, rife=models["blend"], **options)


def turn(path):
    """As a phone held upright does: a quarter clockwise."""
    data = bytearray(Path(path).read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    Path(path).write_bytes(data)


def test_a_phones_frames_come_out_upright(convert, models):
    ffmpeg(f"{VIDEO} -frames:v 2 in.mp4")
    turn("in.mp4")
    with av.open("in.mp4") as file:
        a, b = file.decode(video=0)
    upright = np.rot90(a.to_ndarray()[:48], -1)
    for result in run([a, b], rife=models["blend"])[0], vstrt.between(a, b, 0, rife=models["blend"], backend="cpu"):
        assert np.array_equal(result.to_ndarray()[:64], upright) and not result.rotation
    assert np.array_equal(run([a], factor=1, crop=(48, 60, 0, 0))[0].to_ndarray()[:60], upright[:60])
    large = vstrt.upscale(b, models["double"], backend="cpu")
    assert (large.width, large.height, large.time) == (96, 128, b.time)


def test_the_example_runs_without_vapoursynth(convert, models):
    colours = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
    ffmpeg(f"{VIDEO} -vf {colours},setsar=4/3 -chroma_sample_location topleft in.mp4")
    turn("in.mp4")
    command = [sys.executable, "-X", "importtime", ROOT / "scripts/pyav_example.py", "in.mp4", "out.mp4"]
    done = subprocess.run([*command, models["blend"]], capture_output=True, text=True, check=True)
    assert shape("out.mp4") == (50, 48, 64)
    tags = {"color_primaries": "bt2020", "color_transfer": "smpte2084", "color_space": "bt2020nc"}
    assert video("out.mp4").items() >= (tags | {"sample_aspect_ratio": "3:4", "chroma_location": "topleft"}).items()
    assert "vstrt.render.renderer" in done.stderr
    assert "vapoursynth" not in done.stderr
