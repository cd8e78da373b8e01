from pathlib import Path

import pytest

from tests.media.files import VIDEO, ffmpeg, probe

SOUND = "-f lavfi -i sine=d=1:r=48000"
SUBTITLES = "1\n00:00:00,100 --> 00:00:00,400\nGrüße <i>now</i>\n\n2\n00:00:00,600 --> 00:00:00,900\n再见\n"
CHAPTERS = """;FFMETADATA1
title=A film
comment=Kept
[CHAPTER]
TIMEBASE=1/1000
START=0
END=500
title=One
[CHAPTER]
TIMEBASE=1/1000
START=500
END=1000
title=Two
"""


@pytest.fixture
def parts(convert):
    Path("s.srt").write_text(SUBTITLES, "utf-8")
    Path("meta.txt").write_text(CHAPTERS)
    Path("font.ttf").write_bytes(b"a font" * 20)
    ffmpeg(f"{VIDEO} -frames:v 1 cover.jpg")


@pytest.fixture
def film(parts):
    ffmpeg(
        f"{VIDEO} {SOUND} -i s.srt -i meta.txt -map 0 -map 1 -map 1 -map 2 -map 2 -map_metadata 3 -map_chapters 3 "
        "-c:a:0 aac -c:a:1 ac3 -c:s:0 srt -c:s:1 ass -metadata:s:v:0 title=Picture "
        "-metadata:s:a:0 language=jpn -metadata:s:a:0 title=日本語 -disposition:a:0 0 "
        "-metadata:s:a:1 language=eng -metadata:s:a:1 title=Dub -disposition:a:1 default "
        "-metadata:s:s:0 language=ger -disposition:s:0 forced -metadata:s:s:1 language=fre -disposition:s:1 default "
        "-attach font.ttf -metadata:s:t:0 mimetype=font/ttf -attach cover.jpg -metadata:s:t:1 mimetype=image/jpeg "
        "in.mkv"
    )


def tracks(path):
    def described(stream):
        tags = {name.lower(): value for name, value in stream.get("tags", {}).items()}
        flags = sorted(name for name, on in stream["disposition"].items() if on)
        return stream.get("codec_name"), *map(tags.get, ("language", "title", "filename", "mimetype")), flags

    return [described(stream) for stream in probe(path)["streams"]]


def chapters(path):
    return [(float(it["start_time"]), it["tags"]["title"]) for it in probe(path)["chapters"]]


def subtitles(path):
    """As SRT, on a clock that starts with the video."""
    start = probe(path)["streams"][0]["start_time"]
    text = ffmpeg(f"-copyts -itsoffset -{start} -i {path} -map 0:s:0 -f srt -").decode()
    return text.replace("\r", "").strip()


def payload(path, stream):
    return ffmpeg(f"-i {path} -map 0:{stream} -c copy -f data -")


@pytest.mark.parametrize("how", ["", "--resume --segment-seconds 0.4"])
def test_matroska_keeps_everything(convert, film, how):
    log = convert("in.mkv out.mkv --rife @blend", how)
    assert tracks("out.mkv") == tracks("in.mkv")
    assert len(tracks("out.mkv")) == 7
    assert chapters("out.mkv") == chapters("in.mkv")
    tags = probe("out.mkv")["format"]["tags"]
    assert (tags["title"], tags["COMMENT"]) == ("A film", "Kept")
    for stream in "a:0", "a:1", "s:0", "s:1", "v:1":
        assert payload("out.mkv", stream) == payload("in.mkv", stream)
    ffmpeg("-dump_attachment:t:0 back.ttf -i out.mkv -t 0 -f null -")
    assert Path("back.ttf").read_bytes() == Path("font.ttf").read_bytes()
    assert "cannot hold" not in log


def test_mp4_converts_subtitles_and_names_the_font_before_any_work(convert, film):
    log = convert("in.mkv out.mp4 --rife @rife --device 0,0")
    kept = {(codec, language): flags for codec, language, *_, flags in tracks("out.mp4")}
    assert kept[("aac", "jpn")] == []
    assert kept[("ac3", "eng")] == []
    assert kept[("aac", "eng")] == kept[("mov_text", "fre")] == ["default"]
    assert kept[("mov_text", "ger")] == ["forced"]
    assert kept[("mjpeg", None)] == ["attached_pic"]
    assert probe("out.mp4")["streams"][2]["tags"]["handler_name"] == "Dub"
    assert subtitles("out.mp4") == SUBTITLES.strip()
    assert [title for _, title in chapters("out.mp4")] == ["One", "Two"]
    assert probe("out.mp4")["format"]["tags"]["title"] == "A film"
    assert log.index("font.ttf") < log.index("back end")


@pytest.mark.parametrize(("output", "codec"), [("out.mkv", "subrip"), ("out.mp4", "mov_text"), ("out.webm", "webvtt")])
def test_from_mp4(convert, parts, output, codec):
    ffmpeg(
        f"{VIDEO} {SOUND} -i s.srt -i meta.txt -i cover.jpg -map 0 -map 1 -map 2 -map 4 -map_metadata 3 "
        "-map_chapters 3 -c:s mov_text -c:v:0 libx264 -c:v:1 copy -disposition:v:1 attached_pic in.mp4"
    )
    if output == "out.webm":
        assert "track 4 (cover art, mjpeg): the container" in convert("in.mp4 out.webm --factor 1", status=2)
    log = convert(f"in.mp4 {output} --factor 1", "--discard tracks" * (output == "out.webm"))
    assert tracks(output)[2][0] == codec
    assert subtitles(output) == SUBTITLES.strip()
    assert chapters(output) == [(0, "One"), (0.5, "Two")]
    if output == "out.webm":
        assert tracks(output)[1][0] == "opus"
    else:
        assert payload(output, "v:1") == Path("cover.jpg").read_bytes()
        assert "left out" not in log


@pytest.mark.parametrize(
    ("source", "codec", "output", "converted"),
    [
        ("in.mkv", "pcm_s24le -ac 6", "out.mp4", "aac"),
        ("in.mkv", "libvorbis", "out.mp4", "aac"),
        ("in.wmv", "wmav2", "out.mp4", "aac"),
        ("in.mkv", "flac", "out.ts", "aac"),
        ("in.mkv", "ac3 -ac 6", "out.webm", "opus"),
        ("in.vob", "pcm_dvd", "out.mkv", "flac"),
    ],
)
def test_audio_that_the_container_cannot_hold_is_converted(convert, source, codec, output, converted):
    ffmpeg(f"{VIDEO} {SOUND} -c:a {codec} {source}")
    assert "is converted to" in convert(f"{source} {output} --factor 1")
    before, after = (probe(path)["streams"][1] for path in (source, output))
    assert (after["codec_name"], after["channels"]) == (converted, before["channels"])
    assert len(ffmpeg(f"-i {output} -map 0:a:0 -ac 1 -ar 48000 -f u8 -")) == pytest.approx(48000, abs=2500)


def test_a_range_moves_subtitles_and_chapters(convert, parts):
    ffmpeg(f"{VIDEO} -i s.srt -i meta.txt -map 0 -map 1 -map_chapters 2 -c:s srt in.mkv")
    convert("in.mkv out.mkv --rife @blend --start 0.2 --end 0.8")
    assert [line for line in subtitles("out.mkv").splitlines() if "-->" in line] == [
        "00:00:00,000 --> 00:00:00,200",
        "00:00:00,400 --> 00:00:00,600",
    ]
    assert chapters("out.mkv") == [(0, "One"), (0.3, "Two")]


def test_a_camera_keeps_its_own_tags_and_time_code(convert):
    ffmpeg(f"{VIDEO} -timecode 01:00:00:00 -metadata com.apple.quicktime.make=Maker -movflags use_metadata_tags in.mov")
    log = convert("in.mov out.mov --rife @blend")
    result = probe("out.mov")
    assert result["format"]["tags"]["com.apple.quicktime.make"] == "Maker"
    assert result["streams"][0]["tags"]["timecode"] == "01:00:00:00"
    assert "left out" not in log
