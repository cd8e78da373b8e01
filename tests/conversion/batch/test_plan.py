"""Which files are taken, and what is refused before any work."""

import os
from pathlib import Path

import pytest

from vstrt.conversion.batch.plan import is_many, pair_files
from vstrt.errors import UsageError, VstrtError
from vstrt.options.settings import Settings


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.touch()


def targets(*words, **options):
    return [pair.target.as_posix() for pair in pair_files(words[:-1], words[-1], Settings(**options)).pairs]


def test_names_and_subfolders_are_kept_in_reading_order():
    touch("in/E10.MKV", "in/e2.mp4", "in/.hack 1.avi", "in/s 2/é.Jpg", "in/a.HEIC", "in/a.srt", "in/._e2.mp4")
    touch("in/old.mkv.vstrt/output.part/1.png")
    assert targets("in", "out") == ["out/.hack 1.mkv", "out/a.png", "out/e2.mp4", "out/E10.MKV", "out/s 2/é.Jpg"]
    assert pair_files(["in"], "out", Settings()).others == {Path("in/a.srt"), Path("in/._e2.mp4")}


def test_among_several_inputs_a_folder_keeps_its_name_and_a_repeat_counts_once():
    touch("one/a.mkv", "two/a.mkv", "b.mkv", "notes.txt")
    assert targets("one", "two/", "b.mkv", "./b.mkv", "notes.txt", "o/") == ["o/one/a.mkv", "o/two/a.mkv", "o/b.mkv"]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_the_output_is_never_read_and_a_circle_of_links_ends():
    touch("in/a.mkv", "in/out/a.mkv", "far/b.mkv")
    for name, place in {"again": "out", "circle": ".", "far": "../far"}.items():
        Path("in", name).symlink_to(place)
    os.mkfifo("in/pipe.mkv")
    assert targets("in", "in/out") == ["in/out/a.mkv", "in/out/far/b.mkv"]
    assert targets("in/a.mkv", "in/out", "in/out") == ["in/out/a.mkv"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("one/a.mkv two/a.mkv out/", "one.a.mkv and two.a.mkv would both be written to out.a.mkv"),
        ("photos out/", "would both be written to out.p.png"),
        ("one one", "one is the input"),
        ("one/a.mkv b.mkv one", "holds the input one.a.mkv"),
        ("one/a.mkv two/a.mkv b.mkv", "b.mkv is a file"),
        ("one out.mkv", "out.mkv names one file"),
        ("b.mkv new.mkv 60", "new.mkv does not exist; give IN and OUT"),
        ("one -", "a pipe carries one clip"),
    ],
)
def test_a_refusal(words, message):
    touch("one/a.mkv", "two/a.mkv", "b.mkv", "photos/p.heic", "photos/p.png")
    with pytest.raises(UsageError, match=message):
        targets(*words.split())


def test_a_folder_with_nothing_to_convert_is_an_error():
    touch("in/notes.txt")
    with pytest.raises(VstrtError, match="no video or image in in"):
        pair_files(["in"], "out", Settings())


def test_two_files_are_one_conversion():
    touch("-/a.mkv", "out/b.mkv")
    assert not is_many(["a.mkv"], "b.mkv") and not is_many(["-"], "-")
    assert is_many(["a.mkv"], "new/") and is_many(["a.mkv"], "out") and is_many(["out"], "new")


def test_old_kinds_get_a_modern_container_and_no_two_share_a_name():
    touch("in/a.AVI", "in/a.mkv", "in/b.mpg", "in/b.wmv", "in/c.3gp", "in/d.mp4", "in/e.jpg")
    names = "a.AVI.mkv a.mkv b.mpg.mkv b.wmv.mkv c.mkv d.mp4 e.jpg"
    assert targets("in", "out") == [f"out/{name}" for name in names.split()]
    assert targets("in", "out", container=".MP4")[-3:] == ["out/c.mp4", "out/d.mp4", "out/e.jpg"]
    assert targets("in", "out", container="png")[-3:] == ["out/c.mkv", "out/d.mp4", "out/e.png"]
    with pytest.raises(UsageError, match="--container must be an ending"):
        targets("in", "out", container="../mp4")


def test_an_earlier_releases_output_keeps_its_name_unless_it_is_made_again():
    touch("in/a.avi", "out/a.avi")
    assert targets("in", "out") == ["out/a.avi"]
    assert targets("in", "out", overwrite=True) == ["out/a.mkv"]
