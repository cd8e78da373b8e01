"""The parts of a DVD's film are read as one."""

from pathlib import Path

import pytest

from tests.media.files import checksums, ffmpeg

PLAIN = "--factor 1 --codec ffv1 --matrix 601"


@pytest.fixture(autouse=True)
def disc(convert):
    """Cut between two packs, as a disc is, which is in the middle of a frame."""
    ffmpeg("-f lavfi -i testsrc2=s=160x96:d=2 -f lavfi -i sine=d=2:r=48000 -q:v 1 -bf 2 -c:a ac3 -f dvd whole.vob")
    data = Path("whole.vob").read_bytes()
    step = (len(data) // 2048 // 3 + 1) * 2048
    Path("a|disc").mkdir()
    for number, name in enumerate(["VTS_01_1.VOB", "vts_01_2.vob", "VTS_01_3.VOB"]):
        Path("a|disc", name).write_bytes(data[number * step :][:step])


def test_a_folder_gives_one_film_with_no_damage_at_the_joins(convert):
    ffmpeg("-i whole.vob -frames:v 2 -an -f dvd a|disc/VTS_01_0.VOB")
    convert("whole.vob whole.mkv", PLAIN)
    assert "damage" not in convert("a|disc out --segment-seconds 0.7 --resume", PLAIN)
    assert sorted(path.name for path in Path("out").glob("*.mkv")) == ["VTS_01.mkv", "VTS_01_0.mkv"]
    assert checksums("out/VTS_01.mkv") == checksums("whole.mkv")
    sound = "-map 0:a -c copy -f data -"
    assert ffmpeg("-i out/VTS_01.mkv " + sound) == ffmpeg("-i whole.vob " + sound)
    assert "1 skipped" in convert("a|disc/vts_01_2.vob a|disc/VTS_01_1.VOB out", PLAIN)


def test_the_first_part_stands_for_the_film_and_a_later_one_for_itself(convert):
    assert "VTS_01_1.VOB to VTS_01_3.VOB" in convert("a|disc/VTS_01_1.VOB film.mkv", PLAIN)
    assert len(checksums("film.mkv")) == 50
    assert "only that is converted; VTS_01_1.VOB gives all" in convert("a|disc/VTS_01_3.VOB part.mkv", PLAIN)
    assert len(checksums("part.mkv")) < 25


def test_a_missing_part_is_refused(convert):
    Path("a|disc/vts_01_2.vob").unlink()
    assert "VTS_01_2.VOB is missing" in convert("a|disc out", PLAIN, status=1)
