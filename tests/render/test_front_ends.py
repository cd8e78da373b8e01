"""The plugin, `process`, `between` and `convert` go through one renderer, and give the same frames."""

from fractions import Fraction

import av
import numpy as np
import pytest
import vapoursynth as vs

import vstrt
from tests.graphs import doubler, saved
from tests.plugin.support import clip_of, core, read
from vstrt.cli.main import run
from vstrt.frames.resample import resize

WIDTH, HEIGHT = 48, 32


def footage():
    """Drawings on twos and threes, and a cut."""
    one, two = (resize(np.random.default_rng(n).random((3, 8, 12), np.float32), WIDTH, HEIGHT) for n in (0, 1))
    pictures = [np.roll(one, n, 2) for n in (0, 0, 1, 1, 1, 2)] + [np.roll(two, n, 2) for n in (0, 1, 1, 2)]
    samples = (np.clip(pictures, 0, 1) * 160 + 48).astype(np.uint8)
    return [[y, u[::2, ::2], v[::2, ::2]] for y, u, v in samples]


def arrays(frame):
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


def decoded(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("footage") / "in.mkv"
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 24, width=WIDTH, height=HEIGHT, pix_fmt="yuv420p")
        stream.codec_context.colorspace, stream.codec_context.color_range = 6, 1
        for planes in footage():
            packed = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, WIDTH)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(packed, "yuv420p")))
        container.mux(stream.encode(None))
    return path


def assert_equal(ours, theirs):
    assert len(ours) == len(theirs)
    assert [n for n, pair in enumerate(zip(ours, theirs, strict=True)) if not all(map(np.array_equal, *pair))] == []


@pytest.mark.parametrize("chain", [False, True], ids=["rife", "chain at 10 bits in 709"])
def test_a_clip_with_a_cut_holds_and_a_fractional_rate_is_the_same_everywhere(source, rife, compact, tmp_path, chain):
    shared, of_plugin, of_others = {"dedup": True, "backend": "cpu"}, {}, {}
    flags = ["--rife", rife, "--fps", "60000/1001", "--dedup", "--backend", "cpu", "--codec", "ffv1"]
    if chain:
        double = saved(doubler(), tmp_path)
        shared |= {"restore": [double], "upscale": [compact, double], "matrix_out": "709"}
        of_plugin, of_others = {"format": vs.YUV422P10}, {"pix_fmt": "yuv422p10le"}
        flags += ["--restore", double, "--upscale", compact, "--upscale", double]
        flags += ["--matrix-out", "709", "--pix-fmt", "yuv422p10le", "--no-color-fix"]
    clip = clip_of(footage(), vs.YUV420P8, _Matrix=6)
    clip = (vstrt.Enhance if chain else vstrt.RIFE)(clip, rife, fps_num=60000, fps_den=1001, **shared, **of_plugin)
    expected = read(clip)
    generated = [frame.props["VstrtGenerated"] for frame in clip.frames(collect_garbage=False)]
    assert len(expected) == 25 and generated == [0, *[1] * 12, 0, 0, *[1] * 8, 0, 0]

    frames = list(
        vstrt.process(decoded(source), rife=rife, fps=Fraction(60000, 1001), source_fps=24, **shared, **of_others)
    )
    assert_equal(list(map(arrays, frames)), expected)
    assert run(["convert", str(source), str(tmp_path / "out.mkv"), *map(str, flags)]) == 0
    written = decoded(tmp_path / "out.mkv")
    assert_equal(list(map(arrays, written)), expected)
    assert clip.get_frame(0).props["_Matrix"] == frames[0].colorspace == written[0].colorspace == (1 if chain else 6)


def test_between_gives_the_picture_that_process_gives(source, rife):
    a, _, b = decoded(source)[:3]
    frames = list(vstrt.process([a, b], rife=rife, factor=4, backend="cpu"))
    quarter = vstrt.between(a, b, 0.25, rife=rife, backend="cpu")
    assert_equal([arrays(quarter)], [arrays(frames[1])])
    assert quarter.time == pytest.approx(0.75 * a.time + 0.25 * b.time, abs=1e-3)


def test_between_takes_arrays_for_one_shot_and_keeps_its_ends(blend):
    a, b = np.zeros((16, 24, 3), np.uint8), np.full((16, 24, 3), 200, np.uint8)
    pictures = [vstrt.between(a, b, t, rife=blend, backend="cpu") for t in (0, 0.5, Fraction(3, 4), 1)]
    assert [np.unique(picture).tolist() for picture in pictures] == [[0], [100], [150], [200]]
    assert not any(np.shares_memory(picture, each) for picture in pictures for each in (a, b))
    assert vstrt.between(a, b, rife=blend, backend="cpu", scene_threshold=0.5).max() == 0


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ((16, 24, 3), {"t": 1.5}, "t must be a number from 0 to 1"),
        ((16, 24, 3), {"t": float("nan")}, "t must be a number from 0 to 1"),
        ((16, 24, 3), {"factor": 3}, "no option factor"),
        ((16, 24, 3), {"pix_fmt": "rgb48le"}, "pix_fmt is for PyAV frames"),
        ((16, 24, 3), {"pix_fmt": "cuda"}, "pix_fmt must be the name of a pixel format"),
        ((16, 20, 3), {}, r"frame 1 is \(16, 20, 3\) uint8, but the first was"),
    ],
)
def test_between_names_what_is_wrong(blend, second, options, message):
    with pytest.raises(vstrt.VstrtError, match=message):
        vstrt.between(np.zeros((16, 24, 3), np.uint8), np.zeros(second, np.uint8), rife=blend, **options)


def test_a_filter_refuses_what_cannot_be(blend, compact):
    clip = core.std.BlankClip(width=4100, height=17, format=vs.RGB24)
    for make, message in [
        (lambda: clip.vstrt.Upscale([compact] * 3), r"stage upscale 2 \(compact.safetensors\) .* 16400x68"),
        (lambda: clip.vstrt.RIFE(blend, matrix_out="709"), "matrix_out needs a YUV output, not RGB24"),
        (lambda: clip.vstrt.RIFE(blend, format=vs.YUV420P8), "height must be a multiple of 2 for YUV420P8"),
        (lambda: clip.vstrt.RIFE(blend, format=12345), "format must be a VapourSynth format"),
    ]:
        with pytest.raises(vs.Error, match=message):
            make()
