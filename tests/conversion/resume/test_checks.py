"""Damage to a segment, the journal, the joined file or the source never gives a wrong file with status 0."""

import json
import os
import shutil
import struct
import zlib
from fractions import Fraction
from pathlib import Path

import av
import pytest

from tests.conversion.resume.test_segments import LOSSLESS, SEGMENTS, break_off, segments
from tests.media.files import VIDEO, checksums, ffmpeg, left_behind
from vstrt.conversion.progress import Tally
from vstrt.conversion.resume import cluster, segment_file
from vstrt.conversion.resume import segments as joining
from vstrt.errors import VstrtError
from vstrt.media.decode.source import Source

SHOWN = (0, 3, 1, 2)


def packets():
    for pts in SHOWN:
        packet = av.Packet(b"data")
        packet.pts, packet.duration = pts, 1
        yield packet


def version_1(**wrong):
    body = b"".join(struct.pack("<qq?II", pts, 1, False, 4, 0) + b"data" for pts in SHOWN)
    summary = json.dumps({"frames": 4, "reorder": 1, "checksum": zlib.crc32(body), "losses": {"lost": 2}} | wrong)
    return body + summary.encode() + struct.pack("<I", len(summary)) + b"vstrt segment 1\n"


def test_every_flipped_bit_and_every_cut_of_a_segment_is_noticed(tmp_path):
    segment_file.write(path := tmp_path / "segment", packets(), lambda: {"lost": 2})
    assert segment_file.contents(path) == segment_file.SegmentInfo(4, 1, 0, 4, {"lost": 2})
    whole = path.read_bytes()
    for place in range(len(whole)):
        flipped = (whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :] for bit in range(8))
        for harmed in whole[:place], *flipped:
            path.write_bytes(harmed)
            assert segment_file.contents(path) is None
    with pytest.raises(VstrtError, match="missing or damaged"):
        list(segment_file.read(path, Fraction(1)))


def test_version_1_is_read_and_its_counts_are_checked(tmp_path):
    (path := tmp_path / "segment").write_bytes(version_1())
    assert segment_file.contents(path) == segment_file.SegmentInfo(4, 1, 0, 4, {"lost": 2})
    assert [(it.pts, bytes(it)) for it in segment_file.read(path, Fraction(1))] == [(pts, b"data") for pts in SHOWN]
    for wrong in {"frames": 3}, {"frames": 5}, {"reorder": 0}, {"checksum": 1}, {"losses": {"lost": "2"}}:
        path.write_bytes(version_1(**wrong))
        assert segment_file.contents(path) is None


@pytest.fixture
def broken_off(convert, models):
    """Three finished segments of four; returns the frames of an unbroken run."""
    ffmpeg(f"{VIDEO} in.mkv")
    convert("in.mkv whole.mkv", LOSSLESS)
    break_off(models, 45)
    assert len(segments()) == 3
    return checksums("whole.mkv")


def resume(convert, status=0):
    return convert("in.mkv out.mkv", LOSSLESS, SEGMENTS, status=status)


def test_a_wrong_summary_and_a_segment_in_anothers_place_are_made_again(convert, broken_off):
    first, second, third = segments()
    first.write_bytes(first.read_bytes().replace(b'"frames": 13', b'"frames": 12'))
    shutil.copy(second, third)
    assert "resuming: 1 of 4" in resume(convert)
    assert checksums("out.mkv") == broken_off


def test_a_segment_that_ends_early_is_not_joined(convert, broken_off):
    segment_file.write(segments()[1], list(segment_file.read(segments()[1], Fraction(1)))[:-1], dict)
    assert "frames are missing or doubled between segments 1 and 2" in resume(convert, 1)
    assert not Path("out.mkv").exists()
    resume(convert)
    assert checksums("out.mkv") == broken_off


def test_a_journal_that_has_lost_a_span_and_a_join_that_loses_a_frame(convert, broken_off, monkeypatch):
    journal = Path("out.mkv.vstrt/journal.json")
    text = journal.read_text()
    record = json.loads(text)
    journal.write_text(json.dumps(record | {"spans": record["spans"][:-1]}))
    assert "start anew" in resume(convert, 1)
    journal.write_text(text)
    read = segment_file.read
    monkeypatch.setattr(segment_file, "read", lambda path, unit: list(read(path, unit))["000000-" in path.name :])
    assert "has 49 frames, but its segments have 50" in resume(convert, 1)
    assert not Path("out.mkv").exists()
    assert len(segments()) == 4


def replace():
    Path("other.mkv").replace("in.mkv")


def rewrite_unseen():
    """In place, with its size and modification time as they were."""
    before = Path("in.mkv").stat()
    with Path("in.mkv").open("rb+") as file:
        file.write(Path("in.mkv").read_bytes().replace(b"first", b"other"))
    os.utime("in.mkv", ns=(before.st_atime_ns, before.st_mtime_ns))


def after_the_first_packet(monkeypatch, change):
    changes, add = [change], Tally.add

    def changing(tally, *given, made=True):
        while changes and made:
            changes.pop()()
        add(tally, *given, made=made)

    monkeypatch.setattr(Tally, "add", changing)


@pytest.fixture
def two_films(convert):
    ffmpeg(f"{VIDEO} -f lavfi -i sine=d=1 -c:a flac -metadata title=first in.mkv")
    shutil.copy("in.mkv", "other.mkv")


@pytest.mark.parametrize("how", [SEGMENTS, "--segment-seconds 0.25", ""])
def test_a_source_that_changes_during_a_run(convert, two_films, monkeypatch, how):
    after_the_first_packet(monkeypatch, rewrite_unseen)
    assert "in.mkv was changed" in convert("in.mkv out.mkv", LOSSLESS, how, status=1)
    assert "out.mkv" not in left_behind()
    assert not segments()


@pytest.mark.parametrize("how", ["--segment-seconds 0.25", ""])
@pytest.mark.parametrize("change", [replace, lambda: Path("in.mkv").rename("b"), lambda: Path("in.mkv").chmod(0o400)])
def test_a_move_or_a_chmod_does_not_end_a_run(convert, two_films, monkeypatch, change, how):
    after_the_first_packet(monkeypatch, change)
    convert("in.mkv out.mkv", LOSSLESS, how)
    assert len(checksums("out.mkv")) == 50


def test_one_changed_image_of_a_sequence_is_noticed(tmp_path):
    for number in 1, 2:
        (tmp_path / f"{number}.png").write_bytes(b"one")
    source = Source(tmp_path / "%d.png")
    source.file_stamp.check()
    (tmp_path / "2.png").write_bytes(b"other")
    with pytest.raises(VstrtError, match=r"2\.png was changed"):
        source.file_stamp.check()


def test_a_clusters_task_refuses_other_content_of_the_same_size(convert, two_films, monkeypatch):
    def one_task(conversion, journal, numbers, made):
        task = Path("in.mkv"), Path("out.mkv"), conversion.settings, journal
        assert cluster.render_segment(*task, 0)[0] == 13
        rewrite_unseen()
        cluster.render_segment(*task, 1)

    monkeypatch.setattr(joining, "render_on_cluster", one_task)
    assert "other content in in.mkv" in convert("in.mkv out.mkv", LOSSLESS, SEGMENTS, "--cluster unused", status=1)
    assert len(segments()) == 1
