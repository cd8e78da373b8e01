"""Flashes and equal frames in files: at the joins of segments, on a cluster, and in a job of the first release."""

import numpy as np
import pytest

from tests.conversion.resume.support import make_segments_apart
from tests.media.files import ffmpeg, pixels

LEVELS = [0, 8, 200, 24, 32, 200, 200, 56, 56, 64]
DOUBLED = [0, 4, 8, 12, 200, 20, 24, 28, 32, 36, 200, 200, 200, 52, 56, 56, 56, 60, 64, 64]
FLAGS = "--rife @blend --codec ffv1"
ONE_FRAME_EACH = "--segment-seconds 0.1"


@pytest.fixture(autouse=True)
def storm(convert):
    frames = np.repeat(np.uint8(LEVELS), 32 * 32)
    ffmpeg("-f rawvideo -pix_fmt gray -s 32x32 -r 10 -i - -c:v ffv1 in.mkv", frames.tobytes())


def levels(path):
    return [int(frame.max()) for frame in pixels(path, 32, 32)]


def test_segments_that_are_made_apart(convert, monkeypatch):
    make_segments_apart(monkeypatch)
    convert("in.mkv out.mkv --resume", FLAGS, ONE_FRAME_EACH)
    assert levels("out.mkv") == DOUBLED


def test_a_cluster(convert):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **local) as made:
        convert("in.mkv out.mkv", FLAGS, "--segment-seconds 0.3 --cluster", made.scheduler_address)
    assert levels("out.mkv") == DOUBLED
