"""What a container says of its tracks survives, and what it cannot hold is refused with advice that works."""

import json
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import pytest
from av.stream import Disposition

from tests.media.decode.test_captions import captioned, pairs
from tests.media.files import ffmpeg, left_behind
from tests.media.tracks.support import PLAIN, picture, shown_boxes, tone, white_boxes
from vstrt.media.boxes import boxes
from vstrt.tools.inspect import survey_media

needs_mkvtoolnix = pytest.mark.skipif(not shutil.which("mkvmerge"), reason="needs MKVToolNix")
OTHER_FILE = f'<ChapterSegmentUID format="hex">{"5a" * 16}</ChapterSegmentUID>'


def run(line):
    return subprocess.run(line.split(), capture_output=True, check=True, encoding="utf-8-sig").stdout


@pytest.fixture
def video(convert):
    Path("s.srt").write_text("1\n00:00:00,100 --> 00:00:00,400\nText\n")
    ffmpeg(f"{picture(3)} video.mkv")


def languages(name):
    tracks = json.loads(run(f"mkvmerge -J {name}"))["tracks"][1:]
    return [it["properties"].get("language_ietf", it["properties"]["language"]) for it in tracks]


@needs_mkvtoolnix
def test_languages_keep_their_subtags_and_choose_tracks(convert, video):
    tags = ["zh-Hans", "zh-Hant", "pt-BR", "ger", "und"]
    run("mkvmerge -o in.mkv video.mkv " + " ".join(f"--language 0:{tag} s.srt" for tag in tags))
    assert [track["language"] for track in survey_media(Path("in.mkv"))["tracks"]][:3] == tags[:3]
    convert("in.mkv out.mp4", PLAIN)
    convert("out.mp4 out.mkv", PLAIN)
    assert languages("out.mkv") == tags
    convert("in.mkv some.mkv --languages ZH-hant,por,de", PLAIN)
    assert languages("some.mkv") == tags[1:]


def test_languages_must_leave_some_sound(convert):
    ffmpeg(f"{picture(0.4)} {tone(0.4)} -c:a flac -metadata:s:a language=jpn in.mkv")
    assert "leaves no sound of in.mkv, which has jpn" in convert("in.mkv out.mkv --languages en", PLAIN, status=2)
    assert "must be codes of languages" in convert("in.mkv out.mkv --languages english", PLAIN, status=2)


def atom(title, start, end, more=""):
    times = f"<ChapterTimeStart>00:00:0{start}</ChapterTimeStart><ChapterTimeEnd>00:00:0{end}</ChapterTimeEnd>"
    display = f"<ChapterDisplay><ChapterString>{title}</ChapterString></ChapterDisplay>"
    return f"<ChapterAtom>{times}{display}{more}</ChapterAtom>"


def with_editions(*editions):
    entries = "".join(f"<EditionEntry>{edition}</EditionEntry>" for edition in editions)
    Path("in.xml").write_text(f"<?xml version='1.0'?>\n<Chapters>{entries}</Chapters>")
    run(f"mkvmerge -o in.mkv --title Film --link-to-next {'6b' * 16} --chapters in.xml video.mkv")


@needs_mkvtoolnix
def test_chapters_of_any_structure_keep_their_links(convert, video):
    ordered = "<EditionFlagOrdered>1</EditionFlagOrdered>" + atom("One", 0, 1) + atom("Song", 0, 9, OTHER_FILE)
    with_editions(ordered + atom("Two", 1, 3), atom("All", 0, 3, atom("Inner", 2, 3)))
    convert("in.mkv out.mkv", PLAIN)
    assert run("mkvextract out.mkv chapters -") == run("mkvextract in.mkv chapters -")
    before, after = (json.loads(run(f"mkvmerge -J {it}"))["container"]["properties"] for it in ("in.mkv", "out.mkv"))
    assert [after[it] for it in ("title", "segment_uid", "next_segment_uid")] == [
        "Film",
        before["segment_uid"],
        "6b" * 16,
    ]

    convert("in.mkv part.mkv --start 1.4 --slow 2 --fps 2.5 --matrix 601")
    atoms = ElementTree.fromstring(run("mkvextract part.mkv chapters -")).iter("ChapterAtom")
    found = [
        (it.findtext("*/ChapterString"), *(float(it.findtext(f"ChapterTime{end}")[6:]) for end in ("Start", "End")))
        for it in atoms
    ]
    assert found == [("Song", 0, 9), ("Two", 0, 3.2), ("All", 0, 3.2), ("Inner", 1.2, 3.2)]
    assert "write a .mkv file, or add --discard chapters" in convert("in.mkv out.mp4", PLAIN, status=2)


@needs_mkvtoolnix
def test_nested_chapters_become_a_list_in_mp4(convert, video):
    with_editions(atom("Act", 0, 3, atom("First", 0, 1) + atom("Second", 1, 3)))
    convert("in.mkv out.mp4", PLAIN)
    with av.open("out.mp4") as file:
        found = [(it["start"] * it["time_base"], it["metadata"]["title"]) for it in file.chapters()]
    assert found == [(0, "Act: First"), (1, "Second")]


@pytest.mark.parametrize("flags", [[0, 0], [0, 1]])
def test_subtitles_that_were_off_stay_off_in_mp4(convert, video, flags):
    default = "default" if flags[1] else 0
    ffmpeg(f"-i video.mkv -i s.srt -map 0 -map 1 -map 1 -c copy -disposition:s:0 0 -disposition:s:1 {default} in.mkv")
    convert("in.mkv out.mp4", PLAIN)
    assert [header[3] & 1 for header in boxes(memoryview(Path("out.mp4").read_bytes()), "moov/trak/tkhd")] == [
        1,
        *flags,
    ]


def test_a_date_in_the_header_and_the_tags_is_kept_once(convert):
    ffmpeg(f"{picture(0.4)} -metadata creation_time=2024-05-05T10:00:00Z -movflags use_metadata_tags in.mp4")
    convert("in.mp4 out.mp4", PLAIN)
    with av.open("out.mp4") as file:
        assert file.metadata["creation_time"] == "2024-05-05T10:00:00.000000Z"


@pytest.mark.parametrize(
    ("output", "cures"),
    [
        ("out.mp4", ["write a .mkv file", "add --discard tracks"]),
        ("out.ts", ["write a .mkv file", "add --subtitles none --discard chapters"]),
        ("out.ivf", ["write a .mkv file", "add --audio none --subtitles none --discard chapters"]),
        ("out.webm --audio copy", ["write a .mkv file", "add --audio none --discard tracks"]),
    ],
)
def test_a_loss_is_refused_before_the_work_and_each_cure_works(convert, video, output, cures):
    white_boxes("s.sup", (1, 8, 8))
    Path("meta.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=1\ntitle=One\n")
    ffmpeg(f"-i video.mkv {tone(1)} -i s.srt -i s.sup -i meta.txt -map 0 -map 1 -map 2 -map 3 -c copy -c:a ac3 in.mkv")
    files, plain = left_behind(), "--factor 1 --matrix 601 --end 0.4"
    log = convert("in.mkv", output, plain, status=2)
    assert re.search(r"([^;]*) to do without", log)[1].strip().split(", or ") == cures
    assert "track 3 (subtitle, hdmv_pgs_subtitle): the container cannot hold it" in log
    assert left_behind() == files
    convert("in.mkv", output, plain, cures[1].removeprefix("add "))
    assert "left out" not in convert("in.mkv out.mkv", plain)


@pytest.mark.parametrize("output", ["out.y4m", "out.gif", "%d.png"])
def test_an_output_for_the_picture_alone_needs_no_flag(convert, output):
    ffmpeg(f"{picture(0.4)} {tone(0.4)} -c:a flac in.mkv")
    assert "is for the picture alone" in convert("in.mkv", output, "--factor 1 --matrix 601")


@pytest.mark.parametrize("codec", ["copy", "dvdsub", "dvbsub"])
def test_picture_subtitles_move_with_a_crop(convert, codec):
    white_boxes("s.sup", (0.4, 300, 200), (2, 300, 540), (4, 10, 10), canvas=(720, 576))
    ffmpeg(
        f"-copyts {picture(6, '720x576', 1)} -fix_sub_duration -i s.sup -map 0 -map 1 -c:v mpeg4 -c:s {codec} in.mkv"
    )
    convert("in.mkv out.mkv --crop 640:400:40:88", PLAIN)
    assert [box[1:] for box in shown_boxes("out.mkv")] == [(260, 112, 16, 8), (260, 392, 16, 8), (0, 0, 16, 8)]
    assert [box[0] for box in shown_boxes("out.mkv")] == [box[0] for box in shown_boxes("in.mkv")]
    drawn = ffmpeg("-i out.mkv -filter_complex [0:s]format=gray -frames:v 1 -f yuv4mpegpipe -")
    assert drawn.startswith(b"YUV4MPEG2 W640 H400 ")


def test_a_disc_subtitle_as_large_as_the_screen_is_trimmed_to_fit_a_crop(convert):
    clear, text = b"\0\0", bytes.fromhex("050041 0000")  # 20 clear pixels, 16 of colour 1, and the line's end.
    field = clear * 20 + text * 2 + clear * 2
    commands = (
        bytes.fromhex("0000 0000 01 03 0070 04 00f0 05 00003f00002f 06 0004") + (4 + len(field)).to_bytes(2) + b"\xff"
    )
    place = 4 + 2 * len(field)
    data = (
        (place + len(commands)).to_bytes(2) + place.to_bytes(2) + 2 * field + b"\0\0" + place.to_bytes(2) + commands[4:]
    )
    ffmpeg(f"{picture(1, '64x48')} video.mkv")
    with av.open("video.mkv") as source, av.open("in.mkv", "w") as file:
        video, subtitles = file.add_stream_from_template(source.streams[0]), file.add_stream("dvdsub")
        subtitles.cctx.time_base, subtitles.cctx.options = Fraction(1, 1000), {"video_size": "64x48"}
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.pts, packet.dts = subtitles, Fraction(1, 1000), 0, 0
        file.mux(packet)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = video
            file.mux(packet)
    assert shown_boxes("in.mkv") == [(0, 20, 40, 16, 4)]
    convert("in.mkv out.mkv --crop 64:32:0:8", PLAIN)
    assert shown_boxes("out.mkv") == [(0, 20, 28, 16, 4)]


@pytest.mark.parametrize(("output", "start"), [("out.mkv", 0), ("out.mp4", 1), ("out.webm", 0)])
def test_captions_become_a_subtitle_track_that_is_off(convert, output, start):
    captioned(Path("in.ts"), "libx264", pairs(b"A & B", 5, 20, 50))
    convert(f"in.ts {output} --start {start} --factor 1 --matrix 601")
    with av.open(output) as file:
        (stream,) = file.streams.subtitles
        assert not stream.disposition & Disposition.default
        found = [
            (
                float(packet.pts * packet.time_base),
                float((packet.pts + packet.duration) * packet.time_base),
                it.dialogue,
            )
            for packet in file.demux(stream)
            for it in (packet.decode() if packet.size else ())
        ]
    assert found == [(max(0.8 - start, 0), 2 - start, b"A & B")]
