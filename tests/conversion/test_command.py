"""`vstrt.convert` and `--dry-run`."""

import json
from pathlib import Path

import pytest

import vstrt
from tests.media.files import VIDEO, checksums, ffmpeg, shape, video
from vstrt.cli.main import run

NTSC = "-f lavfi -i testsrc2=s=64x48:r=30000/1001:d=0.4 -f lavfi -i sine=d=0.4 -c:a flac"


@pytest.fixture
def blend(convert, models):
    return {"rife": models["blend"], "backend": "cpu"}


@pytest.fixture
def dry_run(convert, models, capfd):
    def call(line, status=0):
        before = sorted(Path().rglob("*"))
        assert run(["convert", *line.split(), "--rife", models["blend"], "--dry-run"]) == status
        assert sorted(Path().rglob("*")) == before
        return capfd.readouterr()

    return call


@pytest.mark.parametrize("resume", [False, True])
def test_the_function_gives_the_commands_file_and_counts_its_frames(convert, blend, resume):
    ffmpeg(f"{VIDEO} in.mkv")
    convert("in.mkv command.mkv --rife @blend --codec ffv1 --fps 60 --size 32x24")
    told = []
    summary = vstrt.convert(
        "in.mkv", Path("out.mkv"), progress=lambda *now: told.append(now), codec="ffv1", fps=60, size="32x24",
        resume=resume, **blend,
    )  # fmt: skip
    assert checksums("out.mkv") == checksums("command.mkv")
    assert told == [(done, 60) for done in range(1, 61)]
    assert (summary.frames, summary.made, summary.width, summary.height) == (60, 60, 32, 24)


@pytest.mark.parametrize("error", [OSError("enough"), vstrt.VstrtError("enough"), StopIteration()])
@pytest.mark.parametrize("ends", [("in/a.mkv", "out.mkv"), ("in", "out")])
def test_an_exception_from_progress_stops_the_job_and_is_raised_as_it_is(blend, error, ends):
    Path("in").mkdir()
    ffmpeg(f"{VIDEO} in/a.mkv in/b.mkv")

    def stop(done, total):
        raise error

    with pytest.raises(type(error)) as raised:
        vstrt.convert(*ends, progress=stop, **blend)
    assert raised.value is error
    assert list(Path().iterdir()) == [Path("in")]


def test_a_folders_summary_has_each_file(blend):
    ffmpeg(f"{VIDEO} a.mkv b.mkv")
    told = []
    summary = vstrt.convert(["a.mkv", Path("b.mkv")], "out", progress=lambda *now: told.append(now), **blend)
    assert {path.name: each.frames for path, each in summary.files.items()} == {"a.mkv": 50, "b.mkv": 50}
    assert summary.frames == 100
    assert told == [(done, 100) for done in range(1, 101)]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("in.mkv", {"upscal": "x"}, "no option upscal; did you mean upscale"),
        ("in.mkv", {"fps": "fast"}, "fps must be"),
        ("in.mkv", {"progress": True}, "progress must be a function"),
        (5, {}, "names of files"),
        ("in.mkv", {}, "does not exist"),
    ],
)
def test_a_mistake_is_named(blend, source, options, cause):
    with pytest.raises(vstrt.VstrtError, match=cause):
        vstrt.convert(source, "out.mp4", **blend, **options)


def test_a_dry_run_tells_what_the_real_one_makes(convert, dry_run):
    ffmpeg(f"{NTSC} in.mkv")
    plan = json.loads(dry_run("in.mkv out.mp4 --size 128x96 --json").out)
    text = dry_run("in.mkv out.mp4 --size 128x96 --backend cpu").out
    log = convert("in.mkv out.mp4 --size 128x96 --rife @blend")
    assert (plan["width"], plan["height"]) == shape("out.mp4")[1:] == (128, 96)
    assert plan["fps"] == video("out.mp4")["r_frame_rate"] == "60000/1001"
    assert (plan["codec"], len(plan["tracks"])) == ("libx264", 1)
    assert "59.94 fps" in text
    assert all(line[11:] in log for line in text.splitlines())


def test_a_dry_run_of_a_folder_has_each_plan_and_each_refusal(dry_run):
    Path("in").mkdir()
    ffmpeg(f"{VIDEO} in/a.mkv in/b.mp4")
    Path("in/c.mkv").write_text("no film")
    out, log = dry_run("in out/ --json", status=1)
    assert [Path(plan["target"]).name for plan in json.loads(out)] == ["a.mkv", "b.mp4"]
    assert "c.mkv is not a media file" in log


def test_a_dry_run_says_that_the_output_is_in_the_way(dry_run):
    ffmpeg(f"{VIDEO} in.mkv out.mp4")
    out, log = dry_run("in.mkv out.mp4", status=1)
    assert "50 fps" in out
    assert "out.mp4 exists" in log
