"""Sound and picture stay together, and every frame shows the moment that its timestamp says."""

from pathlib import Path

import numpy as np
import pytest

from tests.media.files import VIDEO, ffmpeg, pixels, probe, shape, times, video

FLASHES = (0.5, 2.5)


def flashing(rate):
    """Three seconds that are white, and beep, from the first frame after each of `FLASHES`."""
    starts = [np.ceil(time * rate - 1e-9) / rate for time in FLASHES]
    during = "+".join(f"between(T,{start - 1e-4},{start + 0.25})" for start in starts)
    return (
        f"-f lavfi -i \"color=s=64x48:r={rate}:d=3,geq=lum='16+219*({during})':cb=128:cr=128\" "
        f"-f lavfi -i \"aevalsrc='sin(6000*t)*({during.replace('T', 't')})':s=48000:d=3\""
    )


def onsets(times, loud):
    on = times[loud]
    return on[np.diff(on, prepend=-np.inf) > 0.5]


def flashes(path):
    return onsets(times(path), pixels(path, 64, 48).mean((1, 2, 3)) > 250)


def beeps(path):
    """Silence fills in from time 0, so a sample's number is its time."""
    data = ffmpeg(
        f"-copyts -i {path} -map 0:a:0 -af aresample=48000:async=1:min_hard_comp=0.005:first_pts=0 -f f32le -"
    )
    samples = np.frombuffer(data, np.float32)
    return onsets(np.arange(len(samples)) / 48000, np.abs(samples) > 0.5)


SOURCES = {
    "ntsc.mkv": f"{flashing(24000 / 1001)} -c:a flac",
    "variable.mkv": f"{flashing(30)} -vf \"select='lt(n,30)+not(mod(n,5))'\" -vsync vfr -c:a flac",
    "variable.mp4": f"{flashing(30)} -vf \"select='gt(n,50)+not(mod(n,3))'\" -vsync vfr",
    "offset.mkv": f"{flashing(25)} -output_ts_offset 7 -c:a flac",
    "offset.ts": f"{flashing(25)} -output_ts_offset 3 -c:v libx264 -c:a aac",
    "late-audio.mkv": f"{flashing(25)} -af atrim=0.3 -c:a flac",
    "late-video.mp4": f"{flashing(25)} -vf trim=0.3 -vsync passthrough",
    "pcm.avi": f"{flashing(25)} -c:a pcm_s16le",
}


@pytest.mark.parametrize(
    ("name", "rate", "output"),
    [(name, "--fps 60", "out.mp4") for name in SOURCES]
    + [(name, "--factor 2", "out.mkv") for name in ("variable.mp4", "offset.ts")],
)
def test_a_flash_and_its_beep_stay_together(convert, name, rate, output):
    ffmpeg(f"{SOURCES[name]} {name}")
    convert(f"{name} {output} --rife @blend {rate} --preset ultrafast")
    seen = flashes(output)
    assert len(seen) == 2
    assert seen == pytest.approx(beeps(output), abs=1 / 60 + 0.003)
    assert float(probe(output)["format"]["start_time"]) == pytest.approx(0, abs=0.03)


def test_a_range_keeps_sound_and_picture_together(convert):
    ffmpeg(f"{flashing(25)} -g 10 -c:a flac -frame_size 480 in.mkv")
    convert("in.mkv out.mkv --rife @blend --start 0:02 --end 2.8")
    assert shape("out.mkv")[0] == 40
    assert flashes("out.mkv") == pytest.approx([0.52])
    assert beeps("out.mkv") == pytest.approx([0.52], abs=0.003)
    assert float(probe("out.mkv")["format"]["duration"]) == pytest.approx(0.8, abs=0.02)


def test_timestamps_that_start_again_in_mid_stream(convert):
    ffmpeg(f"{flashing(25)} -c:v libx264 -c:a aac part.ts")
    Path("in.ts").write_bytes(Path("part.ts").read_bytes() * 2)
    convert("in.ts out.mkv --rife @blend")
    assert shape("out.mkv")[0] == 300
    seen = flashes("out.mkv")
    assert len(seen) == 4
    assert seen == pytest.approx(beeps("out.mkv"), abs=0.03)


def ramp(rate, seconds=1, keep="1"):
    """Brightness that rises by 200 levels in all, evenly in time."""
    picture = f"color=s=64x48:r={rate}:d={seconds},geq=lum='20+200*T/{seconds}':cb=128:cr=128,select='{keep}'"
    return f'-f lavfi -i "{picture}" -vsync vfr -c:v ffv1'


def levels(path):
    return pixels(path, 64, 48).mean((1, 2, 3)) * 219 / 255 + 16


@pytest.mark.parametrize("rate", ["--fps 60", "--factor 5/2", "--fps 7", "--factor 1/3"])
def test_each_frame_shows_its_own_moment_at_a_variable_rate(convert, rate):
    ffmpeg(ramp(30, keep="lt(n,9)+not(mod(n,4))+gt(n,25)") + " in.mkv")
    convert(f"in.mkv out.mkv --rife @blend {rate} --codec ffv1 --scene-threshold 0")
    assert levels("out.mkv") == pytest.approx(20 + 200 * np.minimum(times("out.mkv"), 29 / 30), abs=2)


@pytest.mark.parametrize(
    ("rate", "count", "stated"),
    [
        ("", 48, "48000/1001"),
        ("--fps 60", 61, "60/1"),
        ("--fps 59.94", 60, "60000/1001"),
        ("--factor 2.5", 60, "60000/1001"),
    ],
)
def test_rates_are_exact_although_matroska_rounds_to_milliseconds(convert, rate, count, stated):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:r=24000/1001 -frames:v 24 in.mkv")
    convert(f"in.mkv out.mp4 --rife @blend {rate}")
    stream = video("out.mp4")
    assert (int(stream["nb_read_frames"]), stream["avg_frame_rate"], stream["r_frame_rate"]) == (count, stated, stated)


def test_a_long_pause_stands_still(convert):
    ffmpeg(ramp(25, 2, keep="lt(n,10)+gt(n,40)") + " in.mkv")
    convert("in.mkv out.mkv --rife @blend --fps 50 --codec ffv1 --scene-threshold 0")
    shown = levels("out.mkv")
    assert (len(shown), np.ptp(shown[18:80])) == (100, 0)


def test_a_range_that_begins_in_a_pause_shows_the_paused_frame(convert):
    ffmpeg(ramp(25, 2, keep="lt(n,10)+gt(n,40)") + " in.mkv")
    convert("in.mkv out.mkv --rife @blend --fps 50 --codec ffv1 --start 1")
    shown = levels("out.mkv")
    assert (len(shown), shown[0]) == (50, pytest.approx(56, abs=1))


def test_sound_that_an_edit_list_hides_stays_out(convert):
    ffmpeg(f"{flashing(25)} whole.mp4")
    ffmpeg("-ss 2 -i whole.mp4 -c copy in.mp4")
    convert("in.mp4 out.mkv --rife @blend")
    assert float(probe("out.mkv")["format"]["duration"]) == pytest.approx(1, abs=0.15)
    assert len(ffmpeg("-i out.mkv -map 0:a -f u8 -")) == pytest.approx(48000, abs=7000)
    assert flashes("out.mkv") == pytest.approx(beeps("out.mkv"), abs=0.005)


def test_y4m_gets_a_constant_rate_that_keeps_time(convert):
    ffmpeg(ramp(25, keep="lt(n,15)+not(mod(n,3))") + " in.mkv")
    convert("in.mkv out.y4m --rife @blend --scene-threshold 0")
    assert levels("out.y4m") == pytest.approx(20 + 200 * np.minimum(np.arange(50) / 50, 24 / 25), abs=2)


@pytest.mark.parametrize("name", ["in.h264", "in.avi", "in.flv", "in.mpg"])
def test_streams_with_missing_timestamps(convert, name):
    ffmpeg(f"{VIDEO} {'-bf 2' if name == 'in.mpg' else '-c:v libx264'} {name}")
    log = convert(f"{name} out.mkv --rife @blend")
    assert np.diff(times("out.mkv")) == pytest.approx([0.02] * 49, abs=1e-3)
    assert "damaged" not in log


@pytest.mark.parametrize("frames", [1, 2])
def test_the_shortest_clips(convert, frames):
    ffmpeg(f"{VIDEO} -frames:v {frames} in.mp4")
    convert("in.mp4 out.mp4 --rife @blend")
    assert shape("out.mp4")[0] == 2 * frames
    assert float(video("out.mp4")["duration"]) == pytest.approx(frames / 25)


def test_dedup_evens_out_drawings_on_twos(convert):
    ffmpeg("-f lavfi -i \"color=s=64x48:r=24:d=1,geq=lum='20+16*floor(N/2)':cb=128:cr=128\" -c:v ffv1 in.mkv")
    convert("in.mkv out.mkv --rife @blend --dedup --codec ffv1 --scene-threshold 0")
    assert levels("out.mkv") == pytest.approx(20 + 4 * np.minimum(np.arange(48), 44), abs=1)
