"""What the plan chooses with no flags arrives in the file."""

import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.files import PROGRAM, VIDEO, ffmpeg, pixels, shape, video
from vstrt.cli.main import run


def test_sd_made_hd_shows_the_same_colours_as_709(convert):
    ffmpeg("-f lavfi -i smptebars=s=128x72:d=0.04 -pix_fmt yuv420p -colorspace smpte170m -c:v ffv1 in.mkv")
    convert("in.mkv out.mkv --factor 1 --size 10x --preset ultrafast")
    assert (video("out.mkv")["color_space"], shape("out.mkv")) == ("bt709", (1, 1280, 720))
    source, made = pixels("in.mkv", 128, 72, "rgb24").astype(int), pixels("out.mkv", 1280, 720, "rgb24")
    assert np.abs(source[0, 20, 10::18] - made[0, 205, 105::180]).max() <= 4


def test_an_odd_size_gains_a_line_and_is_not_resampled(convert):
    ffmpeg("-f lavfi -i testsrc=s=65x49:d=0.12 -pix_fmt yuv444p -c:v ffv1 in.mkv")
    convert("in.mkv out.mp4 --factor 1 --crf 0")
    assert (video("out.mp4")["pix_fmt"], shape("out.mp4")) == ("yuv420p", (3, 66, 50))
    expected = np.pad(pixels("in.mkv", 65, 49), ((0, 0), (0, 1), (0, 1), (0, 0)), "edge")
    assert np.abs(pixels("out.mp4", 66, 50).astype(int) - expected).mean() < 0.5


def test_a_factor_keeps_the_pixel_aspect(convert):
    ffmpeg(f"{VIDEO} -frames:v 2 -vf setsar=4/3 in.mkv")
    convert("in.mkv out.mkv --factor 1 --size 1.5x")
    assert (shape("out.mkv"), video("out.mkv")["sample_aspect_ratio"]) == ((2, 96, 72), "4:3")


def test_the_last_line_says_that_the_built_in_model_stood_in(convert):
    ffmpeg(f"{VIDEO} -frames:v 1 in.mkv")
    log = convert("in.mkv out.mkv --upscale default")
    assert shape("out.mkv") == (1, 256, 192)
    assert "the built-in model stood in for realesr-general-x4v3" in log.splitlines()[-1]
    assert log.count("USING THE SMALL") == 1


def test_a_slow_preset_keeps_the_level(convert):
    ffmpeg("-f lavfi -i color=s=64x36:r=60 -frames:v 1 in.mkv")
    convert("in.mkv out.mkv --factor 1 --size 1080p --preset veryslow")
    assert video("out.mkv")["level"] == 42


def test_a_stage_that_holds_a_long_job_back_is_named_once(convert, monkeypatch):
    monkeypatch.setattr("vstrt.conversion.pace.SECONDS_TO_JUDGE", 0)
    monkeypatch.setattr("vstrt.conversion.pace._CLEAR_LEAD", 1)
    ffmpeg(f"{VIDEO} in.mkv")
    assert convert("in.mkv out.mkv --factor 1").count("holds the job back") == 1


def test_x265_survives_a_narrow_picture(convert, monkeypatch):
    ffmpeg("-f lavfi -i testsrc2=s=48x48:d=0.5 -c:v ffv1 in.mkv")
    monkeypatch.setenv("MALLOC_CHECK_", "3")
    monkeypatch.setenv("LD_PRELOAD", "libc_malloc_debug.so.0")
    subprocess.run([*PROGRAM, "in.mkv", "out.mkv", "--factor", "1", "--codec", "x265"], check=True)
    assert shape("out.mkv") == (13, 48, 48)


def test_floats_become_integers_for_ffv1(convert):
    ffmpeg(f"{VIDEO} -frames:v 2 %d.exr")
    convert("%d.exr out.mkv --factor 1 --codec ffv1")
    assert (video("out.mkv")["pix_fmt"], shape("out.mkv")) == ("gbrp16le", (2, 64, 48))


def test_dv_is_not_written_at_half_speed(convert):
    ffmpeg("-f lavfi -i testsrc2=s=720x480:r=60000/1001 -frames:v 4 -pix_fmt yuv411p -c:v rawvideo in.nut")
    assert "give --fps 30000/1001" in convert("in.nut out.dv --factor 1", status=2)
    ffmpeg("-f lavfi -i testsrc2=s=720x576:r=25 -frames:v 2 -c:v mpeg2video pal.mkv")
    convert("pal.mkv out.dv --factor 1")
    assert shape("out.dv") == (2, 720, 576)


@pytest.mark.parametrize("rate", ["48000/1001", "37", "100"])
@pytest.mark.parametrize(
    ("ending", "codec"),
    [("mpg", "mpeg2video"), ("vob", "mpeg2video"), ("m2v", "mpeg2video"), ("m1v", "mpeg1video"), ("3gp", "h264"),
     ("avi", "mpeg4"), ("flv", "h264"), ("mxf", "mpeg2video"), ("wmv", "msmpeg4v3"), ("h264", "h264"),
     ("ivf", "vp8"), ("ogv", "vp8"), ("ts", "h264")],
)  # fmt: skip
def test_a_container_has_the_right_speed_or_refuses(convert, capfd, ending, codec, rate):
    with av.open("in.nut", "w") as file:
        stream = file.add_stream("rawvideo", Fraction(rate), width=64, height=48, pix_fmt="yuv420p")
        for number in range(24):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((72, 64), number * 8, np.uint8), "yuv420p")))
    if run(["convert", "in.nut", f"out.{ending}", "--factor", "1", "--backend", "cpu"]):
        last = capfd.readouterr().err.splitlines()[-1]
        assert "cannot hold" in last
        assert "give --fps" in last
        return
    with av.open(f"out.{ending}") as file:
        stream = file.streams.video[0]
        times = [frame.time for frame in file.decode(stream)]
        assert (stream.cctx.codec.canonical_name, len(times)) == (codec, 24)
        took = 22 / stream.cctx.framerate if None in times[:23] else times[22] - times[0]
    assert float(took) == pytest.approx(22 / Fraction(rate), abs=0.0015)
