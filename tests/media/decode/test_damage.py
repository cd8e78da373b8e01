"""Damage is found with its time in each kind of file, and a rate that varies is none."""

import re
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import vstrt
from tests.media.decode.streams import read, write
from tests.media.files import ffmpeg
from vstrt.media.decode.damage import Losses, describe

KINDS = [
    ("in.ts", "libx264"), ("in.m2ts", "mpeg2video"), ("in.flv", "flv"), ("in.wmv", "wmv2"), ("in.ogv", "libvpx"),
    ("in.mkv", "libx264"), ("in.avi", "mpeg4"), ("in.nut", "mpeg4"),
]  # fmt: skip


def holed(path, kind="zeros"):
    """From two fifths of the file to a little past its half."""
    data = path.read_bytes()
    start, length = len(data) * 2 // 5, len(data) // 7
    filling = {"zeros": bytes(length), "noise": np.random.default_rng(0).bytes(length), "nothing": b""}[kind]
    path.write_bytes(data[:start] + filling + data[start + length :])
    return path


def seconds(words):
    return [60 * int(minutes) + float(rest) for minutes, rest in re.findall(r"(\d+):(\d+\.\d+)", words)]


@pytest.mark.parametrize("filling", ["zeros", "noise"])
@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_a_hole_is_counted_and_later_frames_keep_their_times(tmp_path, name, codec, filling):
    whole, _ = read(write(tmp_path / name, codec, range(100)))
    frames, damage = read(holed(tmp_path / name, filling))
    assert int(re.search(r"about (\d+) frame\(s\) lost", damage)[1]) == pytest.approx(100 - len(frames), abs=2)
    assert 1 < min(seconds(damage)) < 1.8
    assert [each.time for each in frames[-15:]] == [each.time for each in whole[-15:]]
    assert np.array_equal(frames[-1].planes[0], whole[-1].planes[0])


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_a_rate_that_varies_is_no_damage(tmp_path, name, codec):
    numbers = [*range(30), *range(60, 80), *range(80, 100, 3)]
    frames, damage = read(write(tmp_path / name, codec, numbers))
    assert (len(frames), damage) == (len(numbers), "")


@pytest.mark.parametrize("filling", ["zeros", "nothing"])
@pytest.mark.parametrize(("name", "codec"), [("in.h264", "libx264"), ("in.hevc", "libx265"), ("in.ts", "libx265")])
def test_a_hole_that_the_decoder_passes_over(tmp_path, name, codec, filling):
    assert read(write(tmp_path / name, codec, range(75)))[1] == ""
    assert 0.8 < min(seconds(read(holed(tmp_path / name, filling))[1])) < 1.4


def test_a_hole_longer_than_the_demuxer_searches(tmp_path):
    data = write(path := tmp_path / "in.ts", "libx264", range(50)).read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(2**18) + data[len(data) // 2 :])
    frames, damage = read(path)
    assert len(frames) >= 49
    assert "unreadable" in damage


def test_joined_recordings_and_one_that_begins_anywhere_are_whole(tmp_path):
    data = write(path := tmp_path / "in.ts", "libx264", range(50)).read_bytes()
    path.write_bytes(data[len(data) // 188 // 10 * 188 :] + data)
    frames, damage = read(path)
    assert (len(frames), damage) == (90, "")


def test_y4m_that_is_cut_inside_a_frame(tmp_path):
    data = write(path := tmp_path / "in.y4m", "wrapped_avframe", range(5)).read_bytes()
    assert read(path)[1] == ""
    path.write_bytes(data[:-100])
    assert read(path)[1] == "it ends early, by about 1 frame(s) (at 0:00.12)"


def test_one_wild_timestamp_moves_no_frame(tmp_path):
    with av.open(write(path := tmp_path / "in.flv", "flv", range(30))) as file:
        place = [packet.pos for packet in file.demux()][10]
    data = bytearray(Path(path).read_bytes())
    data[place + 4] = 7
    path.write_bytes(data)
    assert [each.time * 25 for each in read(path)[0]] == list(range(30))


def test_the_losses_of_segments_add_up_to_those_of_the_whole():
    losses = Losses(zero=Fraction(10))
    losses.note_gap(Fraction(12), Fraction(1, 25), 100)
    losses.note(Fraction(3700), "packets")
    parts = losses.within(None, Fraction(13)) + losses.within(Fraction(13), None)
    words = "1 damaged packet(s), about 100 frame(s) lost (at 0:02.00 to 0:06.00, 1:01:30.00)"
    assert describe(parts) == describe(losses.within(None, None)) == words


def test_the_last_line_and_the_summary_tell_of_a_broken_gif_and_a_cut_exr(convert):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=0.8,noise=alls=20:allf=t in.gif -frames:v 4 %d.exr")
    flags = "--factor 1 --pix-fmt yuv420p --overwrite"
    assert "damaged" not in convert("in.gif out.mkv", flags) + convert("%d.exr out.mkv", flags)
    holed(Path("in.gif"))
    assert re.search(r"wrote .*in.gif is damaged.*at 0:00.[23]", convert("in.gif out.mkv", flags).splitlines()[-1])
    Path("3.exr").write_bytes(Path("3.exr").read_bytes()[:-10])
    summary = vstrt.convert("%d.exr", "exr.mkv", factor=1, backend="cpu")
    assert summary.damage == "1 damaged packet(s) (at 0:00.08)"
    assert summary.damage in str(summary)


def test_a_gap_is_counted_when_only_the_frame_after_it_shows_damage(convert):
    ffmpeg("-f lavfi -i testsrc2=s=96x64:r=25:d=6 -f lavfi -i sine=d=6:r=48000 -c:v mpeg2video -q 2 in.mpg")
    data = bytearray(Path("in.mpg").read_bytes())
    start, stop = len(data) * 4 // 10, len(data) // 2
    data[start:stop] = bytes(stop - start)
    Path("in.mpg").write_bytes(data)
    last = convert("in.mpg out.mkv --factor 1 --preset ultrafast").splitlines()[-1]
    written, lost = map(int, re.search(r"wrote (\d+) .* about (\d+) frame\(s\) lost", last).groups())
    assert written + lost == pytest.approx(150, abs=1)
