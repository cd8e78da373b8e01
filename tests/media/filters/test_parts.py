"""A range, a segment and a cluster's task each give the frames of an unbroken run."""

import numpy as np
import pytest

from tests.conversion.resume.support import make_segments_apart
from tests.media.files import checksums, ffmpeg
from tests.media.filters.footage import DVD, NTSC, PLAIN, flagged, letterboxed, pan, played, pulldown, telecined, write


@pytest.fixture
def disc(convert):
    pattern = pulldown(100)
    edited = telecined(letterboxed(pan(100, 64, 32)), "tff", pattern[:33] + pattern[36:72] + pattern[74:])
    write("in.vob", edited, NTSC, f"{DVD} {flagged('tff')}")


@pytest.mark.parametrize("flags", ["", "--ivtc --crop auto", "--bob", "--vf tmix=9"])
def test_a_part_has_the_frames_of_the_whole(convert, disc, flags):
    convert("in.vob whole.mkv", PLAIN, flags)
    convert("in.vob part.mkv --start 2.11 --end 3.08", PLAIN, flags)
    times, whole = played("whole.mkv")
    assert np.array_equal(played("part.mkv")[1], whole[(times >= 2.11) & (times < 3.08)])


@pytest.mark.parametrize(
    "flags",
    [
        "--factor 5/2 --start 0.5",
        "--ivtc --crop auto --factor 5/2 --start 0.5",
        "--bob --factor 2/3 --end 3",
        "--vf fps=13,hue=h=50*t,atadenoise --slow 3/2 --loop",
    ],
)
def test_segments_made_apart_equal_an_unbroken_run(convert, disc, monkeypatch, flags):
    make_segments_apart(monkeypatch)
    convert("in.vob whole.mkv --rife @blend --codec ffv1", flags)
    convert("in.vob out.mkv --rife @blend --codec ffv1 --resume --segment-seconds 0.7", flags)
    for ours, theirs in zip(played("out.mkv"), played("whole.mkv"), strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.slow
def test_a_cluster_gives_the_frames_of_a_local_run(convert, disc):
    distributed = pytest.importorskip("distributed")
    ffmpeg("-f lavfi -i sine=d=4 sound.flac")
    flags = "--ivtc --crop auto --vf hflip --slow 2 --fps 12000/1001 --tracks-from sound.flac --codec ffv1"
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **local) as made:
        convert("in.vob out.mkv --segment-seconds 1.5 --cluster", made.scheduler_address, flags)
    convert("in.vob whole.mkv", flags)
    assert checksums("out.mkv") == checksums("whole.mkv")
