"""Slow motion, loops, rates that need no interpolator, and tracks from another file."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.media.files import ffmpeg, probe, video
from tests.media.filters.footage import pan, played, telecined, write
from tests.media.tracks.test_tracks import chapters, film, parts, subtitles, tracks
from vstrt.media.tracks.subtitles import slowed_packet

__all__ = ["film", "parts"]

BLEND = "--rife @blend --codec ffv1"


def ramp(count):
    """Each frame's brightness tells its number."""
    return [np.full((16, 16), 40 + 12 * number, np.uint8) for number in range(count)]


def beeps(seconds, every):
    return f"-f lavfi -i \"aevalsrc='sin(2*PI*500*t)*between(mod(t,{every}),0.4,0.6)/2':s=8000:d={seconds}\""


def sound(path):
    """Samples at 8000 a second, from the time of the first video frame."""
    start = played(path)[0][0]
    data = ffmpeg(f"-copyts -i {path} -map 0:a:0 -af aresample=8000:async=1:first_pts=0 -ac 1 -f f32le -")
    return np.frombuffer(data, np.float32)[round(start * 8000) :]


def middles(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.2)
    return [(run[0] + run[-1]) / 16000 for run in np.split(loud, np.flatnonzero(np.diff(loud) > 2000) + 1)]


@pytest.mark.parametrize(
    ("flags", "slow", "rate"),
    [("--slow 5", 5, 10), ("--slow 1.5 --fps 40", 1.5, 40), ("--slow 2 --factor 2", 2, 20)],
)
def test_slow_motion_shows_each_moment_so_much_later(convert, flags, slow, rate):
    write("in.mkv", ramp(10), 10, "-c:v ffv1 -c:a flac", beeps(1, 1))
    convert("in.mkv out.mkv", BLEND, flags)
    times, pictures = played("out.mkv")
    assert times == pytest.approx(np.arange(slow * rate) / rate, abs=1e-3)
    assert pictures[:, 0, 0] == pytest.approx(40 + 12 * np.minimum(10 * times / slow, 9), abs=1)
    assert video("out.mkv")["r_frame_rate"] == f"{rate}/1"
    samples = sound("out.mkv")
    assert len(samples) == 8000 * slow
    assert middles(samples) == pytest.approx([slow / 2], abs=0.01 * slow)
    assert np.abs(np.fft.rfft(samples)).argmax() / slow == pytest.approx(500, abs=3)


def test_slowed_sound_is_in_step_after_minutes_though_its_clock_drifts_and_stops(convert):
    clock = "asetpts=PTS*1.003,aselect='not(between(t,60,80))'"
    write("in.mkv", ramp(5), "1/30", f'-c:v ffv1 -c:a pcm_s16le -af "{clock}"', beeps(150, 47))
    convert("in.mkv out.mkv --slow 2.5 --start 30 --resume", BLEND)
    expected = [2.5 * ((47 * number + 0.5) * 1.003 - 30) for number in range(1, 4)]
    assert middles(sound("out.mkv")) == pytest.approx(expected, abs=0.15)


def test_sound_is_in_step_after_many_breaks_in_the_cadence(convert):
    shot = telecined(pan(12, 32, 16), "tff")[:14]
    source = [np.full((16, 32), 235, np.uint8) if number == 584 else shot[number % 14] for number in range(600)]
    write("in.mkv", source, "30000/1001", "-c:v ffv1 -c:a flac", beeps(20, 18.986))
    convert("in.mkv out.mkv --ivtc --factor 1 --codec ffv1")
    times, pictures = played("out.mkv")
    assert len(times) == 480
    assert times[pictures.mean((1, 2)).argmax()] == pytest.approx(middles(sound("out.mkv"))[-1], abs=0.042)


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_subtitles_and_chapters_follow_slow_motion(convert, film, name):
    convert(f"in.mkv {name} --slow 3 --rife @blend")
    assert "00:00:01,800 --> 00:00:02,700" in subtitles(name)
    assert [time for time, _ in chapters(name)] == pytest.approx([0, 1.5], abs=0.07)
    assert [it[1] for it in tracks(name)[1:3]] == ["jpn", "eng"]
    assert float(probe(name)["format"]["duration"]) == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    ("codec", "before", "after"),
    [
        (
            "ass",
            rb"0,0,D,,0,0,0,,{\k20\move(1,2,3,4,5,6)\t(0,50,\fs2)}12",
            rb"0,0,D,,0,0,0,,{\k60\move(1,2,3,4,15,18)\t(0,150,\fs2)}12",
        ),
        (
            "dvdsub",
            bytes.fromhex("00100004 0000000a01ff 0100000a02ff"),
            bytes.fromhex("00100004 0000000a01ff 0300000a02ff"),
        ),
    ],
)
def test_times_inside_subtitles_are_slowed(tmp_path, codec, before, after):
    with av.open(tmp_path / "unwritten.mkv", "w") as container:
        packet = av.Packet(before)
        packet.stream, packet.time_base, packet.pts = container.add_stream(codec), Fraction(1, 1000), 7
        slowed = slowed_packet(packet, packet.stream.cctx.codec.canonical_name, Fraction(3))
        assert (bytes(slowed), slowed.pts) == (after, 21)


@pytest.mark.parametrize("flags", ["", "--start 0.2 --resume --segment-seconds 0.3"])
def test_a_loop_moves_on_to_its_first_frame(convert, flags):
    write("in.mkv", ramp(15), 10)
    convert("in.mkv out.mkv --loop --factor 4", BLEND, flags)
    levels = played("out.mkv")[1][:, 0, 0]
    assert len(levels) == 4 * (13 if flags else 15)
    assert levels[-4:] == pytest.approx(np.linspace(208, levels[0], 5)[:4], abs=1)


@pytest.mark.parametrize("flags", ["--factor 1", "--fps 23.976", "--fps 24000/2002 --slow 2", "--fps 23.976 --resume"])
def test_a_rate_that_the_source_has_needs_no_interpolator(convert, flags):
    write("in.mkv", pan(12), "24000/1001")
    convert("in.mkv out.mkv --rife missing.onnx --codec ffv1", flags)
    assert np.array_equal(played("out.mkv")[1], pan(12))


def test_a_source_with_a_hole_is_not_at_its_rate(convert):
    write("in.mkv", ramp(12), 25, "-c:v ffv1 -vf select=n-7 -vsync vfr")
    convert("in.mkv out.mkv --fps 25", BLEND)
    assert played("out.mkv")[1][:, 0, 0] == pytest.approx(40 + 12 * np.arange(12), abs=1)


def test_a_pipe_gets_the_tracks_of_a_file(convert, film, standard_input):
    ffmpeg("-i in.mkv -map 0:V:0 -vsync passthrough -frames:v 12 in.y4m")
    standard_input("in.y4m")
    assert "the lengths differ" in convert("- out.mkv --factor 1 --tracks-from in.mkv")
    assert tracks("out.mkv") == tracks("in.mkv")
    assert (chapters("out.mkv"), subtitles("out.mkv")) == (chapters("in.mkv"), subtitles("in.mkv"))
    assert probe("out.mkv")["format"]["tags"]["title"] == "A film"


@pytest.mark.parametrize(("flags", "expected"), [("", [0.2, 1.2]), ("--start 0.6 --slow 2 --resume", [1.2])])
def test_tracks_from_a_file_whose_video_starts_late_stay_in_step(convert, flags, expected):
    write("in.y4m", ramp(15), 10, "")
    coding = "-vsync passthrough -c:v ffv1 -c:a flac -output_ts_offset 9"
    ffmpeg(f"-itsoffset 0.3 -i in.y4m {beeps(1.8, 1)} {coding} tracks.mkv")
    assert "lengths" not in convert("in.y4m out.mkv --tracks-from tracks.mkv", BLEND, flags)
    assert middles(sound("out.mkv")) == pytest.approx(expected, abs=0.02)


def test_tracks_may_come_from_sound_alone_and_are_never_overwritten(convert):
    write("in.mkv", ramp(10), 10, "-c:v ffv1 -c:a flac", "-f lavfi -i anullsrc=d=1")
    ffmpeg(f"{beeps(2, 1)} -c:a flac sound.mkv")
    assert "the lengths differ" in convert("in.mkv out.mkv --tracks-from sound.mkv --factor 1")
    assert middles(sound("out.mkv")) == pytest.approx([0.5, 1.5], abs=0.01)
    before = Path("sound.mkv").read_bytes()
    convert("in.mkv sound.mkv --tracks-from sound.mkv --factor 1 --overwrite", status=2)
    assert Path("sound.mkv").read_bytes() == before
    assert "holds only video" in convert("in.mkv out.y4m --tracks-from sound.mkv --factor 1", status=2)
    assert "one clip" in convert("in.mkv out.mkv many/ --tracks-from sound.mkv --factor 1", status=2)
