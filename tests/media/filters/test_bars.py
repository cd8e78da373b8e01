"""`--crop auto`, on whole files."""

import pytest

from tests.media.files import ffmpeg, shape


@pytest.mark.parametrize(("flags", "height"), [("", 48), ("--start 4.9 --end 5.1", 48), ("--end 4", 32)])
def test_one_full_frame_between_the_samples_is_not_cut(convert, flags, height):
    bars = ",".join(f"drawbox=0:{top}:64:8:black:fill:enable='not(eq(n,125))'" for top in (0, 40))
    ffmpeg(f'-f lavfi -i testsrc2=s=64x48:r=25:d=9.6 -vf "{bars}" -c:v ffv1 -g 1 in.mkv')
    convert("in.mkv out.mkv --factor 1 --codec ffv1 --crop auto", flags)
    assert shape("out.mkv")[1:] == (64, height)
