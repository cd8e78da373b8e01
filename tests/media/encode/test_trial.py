"""The trial that NVENC must pass. No machine here has NVENC, so x264 and x265 are tried, sound and spoilt."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from vstrt.frames.colour import Colour
from vstrt.media.encode import trial
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.target import Target
from vstrt.media.hdr import Hdr
from vstrt.media.pixels import Tags


def failure(codec="libx264", pix_fmt="yuv420p", name="out.mp4", **options):
    encoding = Encoding(
        codec=codec, options={"crf": "18"} | {key.replace("_", "-"): value for key, value in options.items()},
        pix_fmt=pix_fmt, width=128, height=96, sample_aspect=Fraction(1), tags=Tags(Colour("709"), 1, 1, 1), hdr=Hdr(),
        rate=Fraction(60), time_base=Fraction(1, 60), zero=Fraction(7),
    )  # fmt: skip
    blocks = np.random.default_rng(1).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    pictures = [av.VideoFrame.from_ndarray(np.roll(blocks, n, 1), "rgb24") for n in range(trial.FRAMES)]
    return trial.failure(encoding, Target(Path(name)), pictures)


@pytest.mark.parametrize(
    "given",
    [{}, {"name": "out.ts"}, {"pix_fmt": "nv12"}, {"codec": "libx265", "pix_fmt": "yuv420p10le", "crf": "10"}],
)
def test_a_sound_encoder_passes(given):
    assert failure(**given) is None


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"preset": "none"}, "did not open"),
        ({"crf": "51"}, " dB"),
        ({"level": "5.1"}, "level 5.1, where 4.2 is enough"),
        ({"codec": "libx265", "x265_params": "level-idc=62"}, "level 6.2, where 5.1 is enough"),
        ({"x264_params": "colormatrix=smpte170m"}, "the matrix 1 came back as 6"),
        ({"x264_params": "fullrange=on"}, "came back as"),
        ({"x264_params": "chromaloc=2"}, "the chroma siting"),
        ({"x264_params": "crop-rect=0,0,0,8"}, "the size 128x96 came back as 128x88"),
    ],
)
def test_each_fault_is_named(given, cause):
    assert cause in failure(**given)
