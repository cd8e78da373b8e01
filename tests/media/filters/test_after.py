"""`--post-vf`."""

from pathlib import Path

import numpy as np
import pytest

from tests.media.files import VIDEO, checksums, ffmpeg, pixels, times, video

LOSSLESS = "--upscale @double --rife @blend --codec ffv1"


@pytest.fixture(autouse=True)
def source(convert):
    ffmpeg(f"{VIDEO} -t 0.4 -colorspace bt709 -c:v ffv1 in.mkv")


def test_the_filters_see_the_models_frames_on_the_outputs_clock(convert):
    convert(f"in.mkv plain.mkv {LOSSLESS} --start 0.08")
    convert(f"in.mkv out.mkv {LOSSLESS} --start 0.08 --post-vf crop=96:64:8:4,hflip=enable='gte(t,0.1)',setsar=4/3")
    expected = pixels("plain.mkv", 128, 96)[:, 4:68, 8:104].copy()
    expected[5:] = expected[5:, :, ::-1]
    np.testing.assert_array_equal(pixels("out.mkv", 96, 64), expected)
    assert list(times("out.mkv")) == list(times("plain.mkv")) and video("out.mkv")["sample_aspect_ratio"] == "4:3"


def test_a_filter_that_works_in_rgb_keeps_the_colours(convert):
    ffmpeg("-f lavfi -i color=0xC03020:s=64x48:d=0.1 -vf scale=out_color_matrix=bt709 -colorspace bt709 red.mkv")
    convert("red.mkv out.mkv --factor 1 --codec ffv1 --post-vf format=gbrp,lutrgb")
    ours, theirs = (pixels(name, 64, 48, "rgb24").astype(int) for name in ("out.mkv", "red.mkv"))
    assert np.abs(ours - theirs).max() <= 3 and video("out.mkv")["color_space"] == "bt709"


def test_segments_give_the_frames_of_an_unbroken_run(convert):
    line = "--factor 1 --codec ffv1 --post-vf pad=66:50,negate=enable='gt(t,0.2)'"
    convert(f"in.mkv whole.mkv {line}")
    convert(f"in.mkv parts.mkv {line} --resume --segment-seconds 0.15")
    assert checksums("parts.mkv") == checksums("whole.mkv")


def test_an_odd_size_and_an_image(convert):
    convert("in.mkv out.mp4 --factor 1 --post-vf scale=45:31")
    convert("in.mkv out.png --factor 1 --end 0.04 --post-vf scale=45:31")
    assert [(video(name)["width"], video(name)["height"]) for name in ("out.mp4", "out.png")] == [(46, 32), (45, 31)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("fps=10", "--post-vf must keep the frames' times"),
        ("setpts=PTS+1", "--post-vf must keep the frames' times"),
        ("setparams=color_trc=smpte2084", "must keep the primaries and the transfer"),
        ("unsarp", "--post-vf names 'unsarp'"),
        ("crop=999:2", "FFmpeg refuses --post-vf"),
        ("atadenoise --resume", "cannot run the filter atadenoise"),
    ],
)
def test_what_cannot_follow_the_models_is_refused(convert, flags, words):
    assert words in convert(f"in.mkv out.mkv --factor 1 --post-vf {flags}", status=2)
    assert not Path("out.mkv").exists()
