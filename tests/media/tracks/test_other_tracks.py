"""No track or tag is written malformed, and sound is whole however it is stored."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.media.files import VIDEO, ffmpeg, probe
from tests.media.tracks.support import PLAIN, picture, shown_boxes, white_boxes
from vstrt.media.tracks.sound import SoundRecoder
from vstrt.media.tracks.timecode import restarted

NTSC = Fraction(30000, 1001)
RATE = 8000


@pytest.mark.parametrize(("kind", "kept"), [(b"mebx", False), (b"camm", False), (b"gpmd", True)])
def test_a_data_track_is_whole_or_named_as_lost(convert, kind, kept):
    ffmpeg(f"{VIDEO} -timecode 00:00:00:00 plain.mov")
    Path("in.mov").write_bytes(Path("plain.mov").read_bytes().replace(b"mhlrtmcd", b"mhlrmeta").replace(b"tmcd", kind))
    log = convert("in.mov out.mov --factor 1")
    assert [it["codec_tag_string"] for it in probe("out.mov")["streams"]] == ["avc1"] + [kind.decode()] * kept
    assert ("is left out, since it is data for machines" in log) != kept


@pytest.mark.parametrize("output", ["out.mov", "out.mkv"])
def test_sound_in_a_codec_that_ffmpeg_does_not_know_is_refused(convert, output):
    ffmpeg(f"{VIDEO} -f lavfi -i sine=d=1 -c:a ac3 plain.mp4")
    Path("in.mp4").write_bytes(Path("plain.mp4").read_bytes().replace(b"ac-3", b"zzzz").replace(b"dac3", b"dzzz"))
    assert convert(f"in.mp4 {output} --factor 1", status=2).endswith("decode it; add --audio none to do without\n")
    convert(f"in.mp4 {output} --factor 1 --audio none")
    assert len(probe(output)["streams"]) == 1


@pytest.mark.parametrize("output", ["out.mkv", "out.mp4"])
def test_tags_that_are_not_utf8(convert, output):
    Path("meta.txt").write_bytes(
        b";FFMETADATA1\ntitle=Caf\xe9 \x96 noir\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=1\ntitle=\xc9t\xe9\n"
    )
    ffmpeg(f"{VIDEO} -i meta.txt -map_metadata 1 -metadata artist=Zoë in.nut")
    assert "not UTF-8, and was read as Windows-1252: Café" in convert(f"in.nut {output} --factor 1")
    tags = {name.lower(): value for name, value in probe(output)["format"]["tags"].items()}
    assert (tags["title"], tags["artist"]) == ("Café \N{EN DASH} noir", "Zoë")
    assert probe(output)["chapters"][0]["tags"]["title"] == "Été"


@pytest.mark.parametrize(
    ("code", "old", "new", "later", "expected"),
    [
        ("01:00:00:12", 25, 50, 0, "01:00:00:24"),
        ("01:00:59:20", 25, 60, 1, "01:01:00:48"),
        ("10:31:07;15", NTSC, 2 * NTSC, 0, "10:31:07;30"),
        ("00:00:59;29", NTSC, 2 * NTSC, 1 / NTSC, "00:01:00;04"),
        ("00:10:00;00", NTSC, 50, 0, "00:10:00:00"),
        ("01:00:00:00", Fraction(24000, 1001), Fraction(48000, 1001), 0, "01:00:00:00"),
        ("01:00:00:00", 60, 480, 0, None),
        ("soon", 25, 50, 0, None),
    ],
)
def test_a_time_code_is_counted_anew(code, old, new, later, expected):
    assert restarted(code, Fraction(old), Fraction(new), Fraction(later)) == expected


def test_a_time_code_follows_the_range_and_gives_way_to_a_high_rate(convert):
    ffmpeg(f"{VIDEO} -timecode 01:00:00:20 in.mov")
    convert("in.mov out.mov --rife @blend --start 0.4")
    assert probe("out.mov")["streams"][0]["tags"]["timecode"] == "01:00:01:10"
    assert "time code 01:00:00:20 is left out" in convert("in.mov fast.mov --rife @blend --fps 300 --end 0.1")


def write_sound_apart(name, order, seconds):
    """A frame and a packet of sound for each of these seconds. Sample values count the time, in 100ths."""
    with av.open(name, "w", container_options={"max_interleave_delta": "1"}) as file:
        picture, sound = file.add_stream("ffv1", 2), file.add_stream("pcm_s16le", RATE, layout="mono")
        picture.cctx.width = picture.cctx.height = 16

        def frames():
            for half in (2 * second + more for second in seconds for more in (0, 1)):
                frame = av.VideoFrame.from_ndarray(np.full((24, 16), 99, "u1"), format="yuv420p")
                frame.pts, frame.time_base = half, Fraction(1, 2)
                yield from picture.encode(frame)

        def samples():
            for second in seconds:
                packet = av.Packet((1000 + second % 100 * 100 + np.arange(RATE) * 100 // RATE).astype("<i2").tobytes())
                packet.stream, packet.time_base, packet.duration, packet.is_keyframe = sound, Fraction(1), 1, True
                packet.pts = packet.dts = second
                yield packet

        parts = {"video": frames, "sound": samples}
        for part in order:
            for packet in parts[part]():
                file.mux_one(packet)


def sound_of(name):
    return np.frombuffer(
        ffmpeg(f"-copyts -i {name} -map 0:a -af aresample={RATE}:async=1:first_pts=0 -f s16le -"), "<i2"
    )


@pytest.mark.parametrize("order", [("video", "sound"), ("sound", "video")])
def test_a_range_keeps_every_sample_wherever_the_sound_is_stored(convert, order):
    write_sound_apart("in.mkv", order, range(40))
    with av.open("in.mkv") as file:
        kinds = [packet.stream.type for packet in file.demux()]
    assert len(set(kinds[5:35])) == 1
    convert("in.mkv out.mkv --rife @blend --codec ffv1 --start 2.5 --end 5.5")
    assert np.array_equal(sound_of("out.mkv"), sound_of("in.mkv")[RATE * 5 // 2 : RATE * 11 // 2])
    convert("in.mkv out.mp4 --rife @blend --start 2.5 --end 5.5")
    assert sound_of("out.mp4")[RATE // 8 : 3 * RATE : RATE // 2] == pytest.approx(1262 + 50 * np.arange(6), abs=8)
    convert("in.mkv whole.mkv --rife @blend --codec ffv1")
    with av.open("whole.mkv") as file:
        assert np.diff([packet.pts for packet in file.demux() if packet.size]).min() > -2000


@pytest.mark.parametrize(("codec", "name"), [("flac", "out.mp4"), ("wavpack", "out.mkv")])
def test_a_range_keeps_the_packet_of_sound_that_it_begins_in(convert, codec, name):
    ffmpeg(
        f"{VIDEO} -f lavfi -i aevalsrc=t/2:s={RATE}:d=1 -c:a {codec} -sample_fmt s16{'p' * (codec != 'flac')} in.mkv"
    )
    convert(f"in.mkv {name} --factor 1 --start 0.2")
    assert sound_of(name)[: RATE // 2] == pytest.approx(sound_of("in.mkv")[RATE // 5 :][: RATE // 2], abs=20)


def test_a_gap_in_converted_sound_is_filled_a_second_at_a_time(convert, monkeypatch):
    write_sound_apart("in.mkv", ("video", "sound"), [0, 30, 5000])
    filtering, longest = SoundRecoder._filter, []

    def watched(self, frame):
        longest.append(frame.samples if frame else 0)
        return filtering(self, frame)

    monkeypatch.setattr(SoundRecoder, "_filter", watched)
    convert("in.mkv out.mp4 --rife @blend")
    assert max(longest) == RATE
    with av.open("out.mp4") as file:
        frames = list(file.decode(audio=0))
    loud = [frame.time for frame in frames if abs(frame.to_ndarray()).mean() > 0.015]
    assert [time for time, step in zip(loud, np.diff(loud, prepend=-9), strict=True) if step > 2] == pytest.approx(
        [0, 30, 5000], abs=0.2
    )
    assert len(frames) * 1024 / RATE == pytest.approx(32, abs=0.5)


@pytest.mark.parametrize(
    ("flags", "corner"),
    [
        ("--vf crop=48:32:10:8", (10, 22)),
        ("--vf scale=128:96,gblur,crop=96:64:20:16", (10, 22)),
        ("--crop 48:32:10:8 --vf pad=64:48:8:4:white", (18, 26)),
        ("--vf setdar=16/9", (20, 30)),
    ],
)
def test_picture_subtitles_follow_the_crops_and_padding_of_a_chain(convert, flags, corner):
    white_boxes("s.sup", (1, 20, 30))
    ffmpeg(f"-copyts {picture(3, '64x48')} -i s.sup -c:v ffv1 -c:s copy in.mkv")
    convert("in.mkv out.mkv", flags, PLAIN)
    assert shown_boxes("out.mkv") == [(1, *corner, 16, 8)]


def test_cover_art_and_free_tags_are_both_kept_or_refused(convert):
    ffmpeg(f"{picture(1)} -frames 1 cover.jpg")
    ffmpeg(f"{picture(1)} -attach cover.jpg -metadata:s:t mimetype=image/jpeg -metadata DIRECTOR=Bjørn in.mkv")
    for name in "out.mp4", "out.m4v":
        convert("in.mkv", name, PLAIN)
        with av.open(name) as file:
            assert file.metadata["DIRECTOR"] == "Bjørn"
            assert [stream.name for stream in file.streams] == ["h264", "mjpeg"]
    assert "cover art" in convert("in.mkv out.mov", PLAIN, status=2)


def test_a_transparent_image_needs_a_flag_to_become_opaque_video(convert):
    ffmpeg("-f lavfi -i color=red@0.5:s=32x32,format=rgba -frames 1 in.png")
    assert "--discard alpha" in convert("in.png out.mp4", PLAIN, status=2)
    convert("in.png out.mp4 --discard alpha", PLAIN)
