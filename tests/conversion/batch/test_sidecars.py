"""Subtitles beside a video follow it, under its new name and in step."""

from pathlib import Path

import pytest

from tests.media.files import VIDEO, ffmpeg

PLAIN = "--factor 1 --matrix 601 --preset ultrafast"
SRT = b"1\r\n00:00:00,100 --> 00:00:00,200\r\ngone\r\n\r\n2\r\n00:00:00,300 --> 00:00:00,800\r\ncaf\xe9\r\n\r\n"


@pytest.fixture(autouse=True)
def film(convert):
    Path("in").mkdir()
    ffmpeg(f"{VIDEO} in/a.avi")
    Path("in/A.fr.forced.SRT").write_bytes(SRT)


def test_each_goes_with_its_own_video(convert):
    ffmpeg(f"{VIDEO} in/a.2.mp4")
    for name in "a.2.srt", "a.avi.vtt", "ab.srt":
        Path("in", name).write_text(name)
    Path("in/a.sub").write_text("{10}{20}by frames\n")
    assert convert("in out", PLAIN).endswith("2 file(s) converted, 1 passed over\n")
    names = sorted(path.name for path in Path("out").glob("a*"))
    assert names == ["a.2.mp4", "a.2.srt", "a.fr.forced.SRT", "a.mkv", "a.mkv.vtt", "a.sub"]
    assert Path("out/a.fr.forced.SRT").read_bytes() == SRT
    assert Path("out/a.sub").read_text() == "{1}{1}25.000\n{10}{20}by frames\n"
    convert("in/a.avi alone/", PLAIN)
    assert not Path("alone/a.2.srt").exists()


@pytest.mark.parametrize("ending", ["srt", "ass", "vtt"])
def test_they_keep_in_step_with_a_start_and_slow_motion(convert, ending):
    ffmpeg(f"-sub_charenc latin1 -i in/A.fr.forced.SRT in/a.{ending}")
    convert("in out --start 0.4 --slow 2 --factor 1/2 --matrix 601")
    assert ffmpeg(f"-i out/a.{ending} -f srt -").decode().strip() == "1\n00:00:00,000 --> 00:00:00,800\ncafé"
    assert b"caf\xe9" in Path("out/a.fr.forced.SRT").read_bytes()


def test_those_that_cannot_be_retimed_are_refused_before_the_work(convert):
    Path("in/a.idx").touch()
    assert "the times of in/a.idx cannot be changed" in convert("in out --start 0.4", PLAIN, status=1)
    assert not Path("out").exists()
    convert("in out --start 0.4 --subtitles none", PLAIN)
    assert [path.name for path in Path("out").glob("a*")] == ["a.mkv"]
