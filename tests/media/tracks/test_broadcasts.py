"""Tracks that begin late, move or change are followed, and those of other programmes are not."""

import os
import random
import threading
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest

from tests.media.decode.test_captions import captioned, pairs
from tests.media.files import ffmpeg
from tests.media.tracks.support import PLAIN, broadcast, heard, loud, picture, shown_boxes, tone, white_boxes
from tests.media.tracks.test_sound import pitches, sound_tracks
from vstrt.media.tracks.read import survey

MP2 = "-map 1 -c:a mp2"
SEGMENTS = "--resume --segment-seconds 3"


def test_a_disc_keeps_subtitles_that_begin_late(convert):
    white_boxes("s.sup", (10, 8, 8), (12, 8, 8))
    inputs = f"-copyts {picture(25, '64x48')} {tone(25)} -i s.sup -map 0 -map 1 -map 2"
    ffmpeg(f"{inputs} -c:v mpeg2video -c:a ac3 -b:a 448k -c:s dvdsub in.vob")
    convert("in.vob out.mkv --size 2x", PLAIN)
    assert shown_boxes("out.mkv") == [(10, 8, 8, 16, 8), (12, 8, 8, 16, 8)]
    with av.open("out.mkv") as file:
        assert file.streams.subtitles[0].cctx.extradata == b"size: 64x48\n"


@pytest.mark.parametrize("flags", ["", SEGMENTS])
def test_a_track_that_comes_and_goes_keeps_its_times(convert, flags):
    film = f"{MP2} -map 1 -c:a:1 ac3 -metadata:s:a:1 language=eng"
    broadcast("in.ts", (12, MP2), (2, film), (12, MP2), (2, film), (8, MP2))
    convert("in.ts out.mkv", PLAIN, flags)
    assert [codec for codec, *_ in sound_tracks("out.mkv")] == ["mp2", "ac3"]
    main, other = map(loud, heard("out.mkv"))
    assert (main.ravel(), other.ravel()) == (pytest.approx([0, 36], abs=0.2), pytest.approx([12, 14, 26, 28], abs=0.2))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (MP2, f"{MP2} -mpegts_start_pid 300", ("mp2", "mono")),
        (MP2, f"{MP2} -mpegts_start_pid 300 -mpegts_service_id 7", ("mp2", "mono")),
        (MP2, "-map 1 -c:a ac3 -ac 2 -streamid 1:400", ("aac", "stereo")),
        ("-map 1 -c:a ac3", "-map 1 -c:a aac", ("aac", "mono")),
        ("-map 1 -c:a aac -ac 2", "-map 1 -c:a aac -ac 6", ("aac", "5.1")),
        ("-map 1 -c:a aac -ac 6", "-map 1 -c:a aac -ac 2 -ar 32000", ("aac", "5.1")),
    ],
)
def test_sound_is_one_track_through_a_change(convert, first, second, expected):
    broadcast("in.ts", (2, first), (2, second))
    convert("in.ts out.mkv", PLAIN)
    assert [track[:2] for track in sound_tracks("out.mkv")] == [expected]
    assert loud(heard("out.mkv")[0]).ravel() == pytest.approx([0, 4], abs=0.1)
    with av.open("out.mkv") as file:
        assert [sum(bool(packet.size) for packet in file.demux(it)) for it in file.streams.video] == [20]


@pytest.mark.parametrize("small", [0, 2**24])
def test_ac3_that_widens_inside_matroska_is_converted_at_its_widest(convert, monkeypatch, small):
    monkeypatch.setattr(survey, "_SMALL_FILE", small)
    broadcast("in.ts", (6, "-map 1 -c:a ac3 -ac 2"), (2, "-g 2 -map 1 -c:a ac3 -ac 6"))
    Path("in.ac3").write_bytes(ffmpeg("-i in.ts -vn -c copy -f ac3 -"))
    ffmpeg("-i in.ts -probesize 2048 -i in.ac3 -map 0:v -map 1 -c copy in.mkv")
    assert sound_tracks("in.mkv")[0][1] == "stereo"
    convert("in.mkv out.mkv --audio flac", PLAIN)
    assert sound_tracks("out.mkv")[0][1] == "5.1(side)"


def test_only_the_programme_of_the_picture_is_taken(convert):
    ffmpeg(
        f"{picture(1)} {tone(1, 400)} {picture(1, '64x64')} {tone(1, 2000)} {tone(1, 900)} -map 0 -map 1 -map 2 -map 3 "
        "-map 4 -c:v libx264 -c:a mp2 -program st=0:st=1 -program st=2:st=3 -program st=4 in.ts"
    )
    assert convert("in.ts out.mkv", PLAIN).count("belongs to another programme") == 3
    assert [pitches(track) for track in heard("out.mkv")] == [[[2000]]]


def test_a_track_with_no_packets_stops_nothing(convert):
    ffmpeg(f"{picture(1)} {tone(1)} -c:v libx264 -c:a aac -bsf:a noise=drop=1 in.ts")
    log = convert("in.ts out.mp4", PLAIN)
    assert "is left out, since it is empty" in log
    assert ".mkv" not in log


@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("in.vob", "-c:v mpeg2video -c:a pcm_dvd"),
        ("in.ts", "-vf 'select=not(mod(n\\,50))+gt(n\\,140)' -fps_mode vfr -c:v libx264 -bf 0 -c:a ac3"),
    ],
)
def test_a_black_or_still_picture_that_is_stored_far_from_its_sound_stays_in_step(convert, name, coding):
    ffmpeg(f"-f lavfi -i color=s=32x32:r=25:d=6 {tone(6)} {coding} {name}")
    convert(name, "out.mkv", PLAIN)
    assert loud(heard("out.mkv")[0])[0] == pytest.approx([0, 6], abs=0.03)
    with av.open("out.mkv") as file:
        assert list(file.decode(video=0))[-1].time == pytest.approx(5.96, abs=0.03)


@pytest.fixture
def through_a_pipe(convert):
    def call(name, *arguments, **expected):
        def feed(data):
            with suppress(BrokenPipeError):
                Path("pipe").write_bytes(data)

        os.mkfifo("pipe")
        feeder = threading.Thread(target=feed, args=[Path(name).read_bytes()], daemon=True)
        feeder.start()
        return convert("pipe", *arguments, **expected)

    return call


def test_a_pipe_keeps_its_tracks(through_a_pipe):
    ffmpeg(f"{picture(3)} {tone(3)} -c:a flac -metadata title=Piped in.mkv")
    through_a_pipe("in.mkv", "out.mkv", PLAIN)
    assert np.array_equal(heard("out.mkv")[0], heard("in.mkv")[0])


@pytest.mark.parametrize(
    ("later", "told"),
    [("-map 1 -map 1 -c:a aac", "a new audio track"), ("-map 1 -c:a aac -ac 6", "a change in track 1")],
)
def test_a_pipe_that_shows_something_new_fails_and_keeps_its_output(through_a_pipe, later, told):
    broadcast("in.ts", (12, "-map 1 -c:a aac -aac_coder fast"), (2, later))
    assert f"pipe showed {told}" in through_a_pipe("in.ts", "out.mkv", PLAIN, status=1)
    with av.open("out.mkv") as file:
        assert sum(bool(packet.size) for packet in file.demux(video=0)) == 70
    assert len(ffmpeg("-i out.mkv -t 11 -vn -ar 1000 -ac 1 -f u8 -")) == pytest.approx(11000, abs=50)


def test_a_pipe_cannot_give_its_captions(through_a_pipe):
    captioned(Path("in.ts"), "libx264", pairs(b"Hello", 0, 10, 20))
    assert "(convert a file); add --subtitles none" in through_a_pipe("in.ts", "out.mkv", PLAIN, status=2)


def test_a_pipe_cannot_give_its_sound_from_a_later_start(through_a_pipe):
    ffmpeg(f"{picture(1)} {tone(1)} -c:a flac in.mkv")
    assert "--audio none" in through_a_pipe("in.mkv", "out.mkv --start 0.4", PLAIN, status=2)


CODECS = {
    "ts": ["mp2", "ac3", "aac", "eac3"], "vob": ["ac3", "mp2", "pcm_dvd"],
    "mkv": ["flac", "ac3", "pcm_s16le", "libopus"], "mov": ["aac", "alac", "pcm_s24le"],
}  # fmt: skip


def beeping(start, seconds, channels):
    """A track that begins at `start`, and beeps from 0.2 to 0.6 of each of the file's seconds."""
    wave = "|".join(["0.2*sin(2*PI*440*t)*between(mod(t\\,1)\\,0.2\\,0.6)"] * channels)
    return f"-itsoffset {start} -f lavfi -i 'aevalsrc={wave}:d={seconds}:s=48000'"


def random_source(draw):
    """Its name, and the seconds in which each of its sound tracks beeps."""
    kind, lengths = draw.choice(["ts", *CODECS]), [draw.choice([3, 12])]
    lengths += [draw.randint(2, 3) for _ in range(draw.randint(1, 2) * (kind == "ts"))]
    count, data, time = draw.randint(1, 3), b"", 0
    seconds = [[] for _ in range(count)]
    for part, length in enumerate(lengths):
        inputs, coding = [picture(length)], []
        # A broadcast's last track is there only in its last part. In other files any track may begin late.
        for number in range(count - (count > 1 and part < len(lengths) - 1)):
            start = draw.choice([0, length - 2]) if number and kind != "ts" else 0
            inputs.append(beeping(start, length - start, draw.choice([1, 2, 6] if kind != "vob" else [2])))
            coding.append(f"-map {number + 1} -c:a:{number} {draw.choice(CODECS[kind])}")
            coding += [f"-ac:a:{number} 2"] * coding[-1].endswith("mp2")
            coding.append(f"-metadata:s:a:{number} language={['eng', 'fra', 'jpn'][number]}")
            seconds[number] += range(time + start, time + length)
        if kind == "ts":
            coding.append(f"-tables_version {part} -mpegts_start_pid {256 + 16 * draw.randint(0, part)}")
            coding.append(f"-output_ts_offset {10 + time} -mpegts_flags initial_discontinuity")
        video = "mpeg2video" if kind == "vob" else "libx264 -preset ultrafast"
        ffmpeg(f"{' '.join(inputs)} -map 0 -c:v {video} {' '.join(coding)} -max_interleave_delta 0 in.{kind}")
        data, time = data + Path(f"in.{kind}").read_bytes(), time + length
    Path(f"in.{kind}").write_bytes(data)
    return f"in.{kind}", seconds


@pytest.mark.parametrize("seed", range(5))
def test_random_mixes_keep_the_length_and_the_times_of_every_track(convert, seed):
    draw = random.Random(seed)
    name, seconds = random_source(draw)
    output, start = draw.choice(["out.mkv", "out.mp4", "out.mov", "out.ts"]), draw.choice([0, 0, 1])
    convert(name, output, PLAIN, f"--start {start}", draw.choice(["", SEGMENTS]))
    tracks = [loud(track) for track in heard(output)]
    expected = [np.array([(it + 0.2, it + 0.6) for it in each if it >= start]) - start for each in seconds]

    def fits(track, wanted):
        return track.shape == wanted.shape and abs(track - wanted).max() < 0.06

    assert all(any(fits(track, wanted) for wanted in expected) for track in tracks), (tracks, expected)
    for wanted in expected:  # An MP4 may have a track twice.
        assert sum(fits(track, wanted) for track in tracks) >= sum(fits(each, wanted) for each in expected)
