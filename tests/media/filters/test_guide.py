"""The commands of docs/guide.md, as they are written but for a model whose result can be foretold."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.media.files import video
from tests.media.filters.footage import interlaced, pan, played, shown, telecined, write
from tests.support import ROOT
from vstrt.models.store.catalogue import read_catalogue

GUIDE = (ROOT / "docs/guide.md").read_text("utf-8")
DVD = "-c:v mpeg2video -q:v 2 -flags +ildct+ilme -top 1 -aspect 16:9"
SOUND = "-f lavfi -i sine=r=48000:d={}"


@pytest.fixture
def recipe(convert):
    def run(source):
        (line,) = re.findall(f"^vstrt convert ({source} .*)", GUIDE, re.MULTILINE)
        words = ["@double" if word in read_catalogue() else word for word in shlex.split(line)]
        return convert(*words, "--preset ultrafast", "--rife @blend" if "--slow" in words else "")

    return run


def facts(path):
    stream = video(path)
    return stream["width"], stream["height"], stream["sample_aspect_ratio"], stream["r_frame_rate"]


def shrunk(path, height, width):
    pictures = played(path)[1]
    rows, columns = (
        (np.arange(to) + 0.5) * of // to for to, of in zip((height, width), pictures.shape[1:], strict=True)
    )
    return pictures[:, rows.astype(int)][:, :, columns.astype(int)]


def test_a_film_dvd(recipe):
    film = pan(8, 96, 48)
    boxed = [np.pad(picture, ((8, 8), (0, 0)), constant_values=16) for picture in film]
    write("film.mkv", telecined(boxed, "tff"), "30000/1001", f"{DVD} -c:a ac3", SOUND.format(0.33))
    recipe("film.mkv")
    assert facts("out.mkv") == (1920, 810, "1:1", "24000/1001")
    assert [shown(picture, film) for picture in shrunk("out.mkv", 48, 96)] == [(n, n) for n in range(8)]


def test_an_anime_season(recipe):
    Path("season").mkdir()
    drawings = pan(8, speed=6)
    for name in "01", "02":
        write(f"season/{name}.mkv", telecined([drawings[n // 2] for n in range(16)], "tff"), "30000/1001", DVD)
    recipe("season/")
    for name in "01", "02":
        assert facts(f"out/{name}.mkv") == (228, 128, "1:1", "24000/1001")
        assert [shown(it, drawings) for it in shrunk(f"out/{name}.mkv", 64, 96)] == [(n // 2,) * 2 for n in range(16)]


def test_a_home_tape(recipe):
    truth = pan(24)
    write("tape.avi", interlaced(truth, "bff"), 25, "-c:v huffyuv -aspect 4:3 -c:a pcm_s16le", SOUND.format(0.48))
    recipe("tape.avi")
    assert facts("out.mp4") == (80, 64, "1:1", "50/1")
    cropped = [picture[:56, 8:88] for picture in truth]
    assert [shown(picture, cropped) for picture in shrunk("out.mp4", 56, 80)] == [(n, n) for n in range(24)]


def test_a_phone_clip(recipe):
    write("clip.mov", pan(120, 32, 16, speed=1), 30, "-c:a aac", SOUND.format(4))
    recipe("clip.mov")
    assert facts("slow.mp4") == (32, 16, "1:1", "60/1")
    assert played("slow.mp4")[0] == pytest.approx(np.arange(240) / 60)
