import logging

import numpy as np
import pytest
import vapoursynth as vs

from tests.plugin.support import BACKENDS, clip_of, core, decode, drifting, planes, read, worst
from tests.support import psnr

CASES = [
    (vs.YUV420P8, 720, 480),
    (vs.YUV422P10, 176, 144),
    (vs.YUV444P16, 853, 479),
    (vs.YUV420PH, 16, 16),
    (vs.RGB24, 33, 17),
    (vs.RGBS, 1, 1),
    (vs.GRAY12, 17, 33),
]


def peak(clip):
    return 1 if clip.format.sample_type == vs.FLOAT else 2**clip.format.bits_per_sample - 1


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("format", "width", "height"), CASES, ids=lambda value: getattr(value, "name", value))
def test_every_format_comes_back_as_it_went_in(blend, backend, format, width, height):
    source = drifting(format, width, height, 2)
    clip = source.vstrt.RIFE(blend, backend=backend)
    assert (clip.format.id, clip.width, clip.height) == (format, width, height)
    (a, b), frames = read(source), read(clip)
    assert [worst(frames[0], a), worst(frames[2], b), worst(frames[3], b)] == [0, 0, 0]
    for made, x, y in zip(frames[1], a, b, strict=True):
        expected = (x.astype(np.float64) + y) / 2
        assert psnr(made, expected, peak(clip)) > 50
        assert abs(made.mean(dtype=np.float64) - expected.mean()) < 0.001 * peak(clip)


@pytest.mark.gpu
@pytest.mark.parametrize(("format", "width", "height"), CASES[1:3], ids=lambda value: getattr(value, "name", value))
def test_the_gpu_agrees_with_the_cpu(rife, compact, format, width, height):
    source = drifting(format, width, height, 2)
    gpu, cpu = (read(source.vstrt.Enhance(rife, compact, backend=backend)) for backend in ("tensorrt-rtx", "cpu"))
    for made, expected in zip(gpu, cpu, strict=True):
        assert min(psnr(a, b, peak(source)) for a, b in zip(made, expected, strict=True)) > 48


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_model_sees_the_colours_that_the_tags_give(blend, backend):
    """One colour under two sets of tags: only a right reading of both blends them to that colour again."""
    rgb = core.std.BlankClip(width=16, height=16, format=vs.RGBS, length=1, color=[0.8, 0.3, 0.1])
    tags = [("709", "limited"), ("470bg", "full"), ("2020ncl", "limited"), ("170m", "limited"), ("709", "full")]
    source = core.std.Splice([rgb.resize.Point(format=vs.YUV420P10, matrix_s=m, range_s=r) for m, r in tags])
    frames = read(source.vstrt.RIFE(blend, scene_threshold=0, backend=backend))
    assert min(worst(frames[n], frames[n + 2]) for n in range(0, 8, 2)) > 10
    assert max(worst(frames[n], frames[n + 1]) for n in range(0, 8, 2)) <= 1


def test_an_untagged_clip_is_guessed_with_one_warning_and_matrix_overrides(blend, caplog):
    rgb = core.std.BlankClip(width=16, height=16, format=vs.RGBS, length=1, color=[0.8, 0.3, 0.1])
    as_709, as_601 = (rgb.resize.Point(format=vs.YUV420P10, matrix_s=matrix) for matrix in ("709", "170m"))
    source = (as_709 + as_601.std.RemoveFrameProps("_Matrix")) * 3
    with caplog.at_level(logging.WARNING, "vstrt"):
        frames = read(source.vstrt.RIFE(blend, scene_threshold=0, backend="cpu"))
    assert worst(frames[0], frames[1]) <= 1
    assert caplog.messages == ["the clip has no matrix tag; guessing 601 from its size, 16x16"]
    forced = planes(source.vstrt.RIFE(blend, scene_threshold=0, matrix=709, backend="cpu").get_frame(1))
    assert worst(forced, [(a + b) / 2 for a, b in zip(frames[0], frames[2], strict=True)]) <= 1


def test_real_weights_keep_brightness_and_tint_on_real_footage(assets):
    frames = decode(assets / "carphone.mp4", 10, 13)
    source = clip_of(frames[::2], vs.YUV420P8, _Matrix=6)
    made = planes(source.vstrt.RIFE(assets / "flownet.pkl", backend="cpu").get_frame(1))
    for plane, a, truth, b in zip(made, *frames, strict=True):
        assert plane.mean() == pytest.approx((a.mean() + b.mean()) / 2, abs=0.35)
        assert psnr(plane, truth, 255) > psnr(a, truth, 255)
