"""Deinterlacing by motion, as `convert` chooses and runs it."""

import numpy as np
import pytest

from tests.conversion.resume.support import make_segments_apart
from tests.media.files import video
from tests.media.filters.footage import NTSC, decoded, interlaced, pan, played, telecined, write
from tests.support import psnr
from vstrt.conversion.deinterlace import Deinterlacers, plan_deinterlacer
from vstrt.media.decode.clip import Clip
from vstrt.media.decode.source import Source
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons
from vstrt.render.prepare import deinterlacing_job


@pytest.mark.parametrize(
    ("given", "has_gpu", "lacks_default", "model"),
    [
        ({}, True, False, "default"), ({"upscale": "builtin"}, True, False, "default"), ({}, False, False, None),
        ({}, True, True, None), ({"rife": "builtin"}, True, False, None), ({"rife": "own"}, False, True, "own"),
        ({"rife": "own", "deinterlacer": "bwdif"}, True, False, None), ({"keep_fields": True}, True, False, None),
        ({"deinterlacer": "rife"}, False, False, "default"), ({"deinterlace": True}, True, False, "default"),
    ],
)  # fmt: skip
def test_which_deinterlacer_is_chosen(tmp_path, given, has_gpu, lacks_default, model):
    write(tmp_path / "in.y4m", interlaced(pan(16), "tff"), 25, "")
    settings, opened = Settings.build(given), []

    def job_for(form, name, options):
        opened.append(name)
        return deinterlacing_job(form, "builtin", options)

    machine = Deinterlacers(lambda _: has_gpu, lambda: lacks_default, job_for)
    clip = Clip(Source(tmp_path / "in.y4m"), settings).info
    job = plan_deinterlacer(clip, settings, settings.work.with_defaults(), machine, Reasons())
    assert (opened, job is not None) == ([model] * bool(model), bool(model))


def test_a_published_rife_beats_bwdif_and_keeps_the_real_lines(convert, assets):
    truth = [picture[40:104, 40:136].copy() for picture in decoded(assets / "carphone.mp4", 16)]
    write("in.mkv", interlaced(truth, "bff"), 25)
    assert "by motion" in convert(
        "in.mkv out.mkv --bob --field-order bff --factor 1 --codec ffv1 --rife", assets / "flownet.pkl"
    )
    convert("in.mkv plain.mkv --bob --field-order bff --factor 1 --codec ffv1")
    made, plain = played("out.mkv")[1], played("plain.mkv")[1]
    assert all(np.array_equal(made[n, 1 - n % 2 :: 2], truth[n][1 - n % 2 :: 2]) for n in range(16))
    assert psnr(made, truth, 255) > psnr(plain, truth, 255) + 0.3


def test_segments_a_pipe_and_a_turn_give_the_same_frames(convert, standard_input, monkeypatch):
    truth, flags = pan(72, 48, 32), "--rife @blend --factor 1 --codec ffv1"
    write("in.y4m", telecined(truth[:24], "tff") + interlaced(truth[24:], "tff"), NTSC, "")
    assert "by motion" in convert("in.y4m whole.mkv", flags)
    convert("in.y4m plain.mkv --deinterlacer bwdif", flags)
    whole = played("whole.mkv")[1]
    assert np.array_equal(whole[:24], truth[:24])
    assert not np.array_equal(whole[24:], played("plain.mkv")[1][24:])
    standard_input("in.y4m")
    convert("- turned.mkv --vf transpose", flags)
    assert np.array_equal(played("turned.mkv")[1], whole.transpose(0, 2, 1))
    make_segments_apart(monkeypatch)
    convert("in.y4m parts.mkv --resume --segment-seconds 0.7", flags)
    assert np.array_equal(played("parts.mkv")[1], whole)


@pytest.mark.parametrize(
    ("name", "making", "height"),
    [("in.nut", "-c:v rawvideo -pix_fmt uyvy422", 64), ("in.mkv", "-c:v ffv1 -vf crop=96:62:0:0,setfield=tff", 62)],
)
def test_packed_pixels_and_a_height_that_is_no_multiple_of_four(convert, name, making, height):
    truth = pan(16)
    write(name, interlaced(truth, "tff"), 25, making)
    convert(name, "out.mkv --rife @blend --codec ffv1 --pix-fmt yuv444p")
    assert video("out.mkv")["r_frame_rate"] == "50/1"
    assert psnr(played("out.mkv")[1], np.array(truth)[:, :height], 255) > 33
