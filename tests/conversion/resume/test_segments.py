"""A run in segments, however it is broken or spread, equals an unbroken one."""

import gc
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import psutil
import pytest

import vstrt
from tests.media.files import PROGRAM, VIDEO, checksums, ffmpeg, left_behind, pixels, times
from tests.support import RELEASED, psnr
from tests.worker.support import until
from vstrt.conversion.run import convert_file
from vstrt.options import RunOptions
from vstrt.options.settings import Settings, Work

# Two shots, whose cut falls on a join.
SHOTS = "-f lavfi -i testsrc2=s=64x48:r={0}:d=1[a];smptebars=s=64x48:r={0}:d=1,scroll=0.02[b];[a][b]concat"
OPEN_GOP = "-c:v libx264 -x264-params open-gop=1:keyint=8:scenecut=0:b-adapt=0"
LOSSLESS = "--rife @blend --codec ffv1"
SEGMENTS = "--resume --segment-seconds 0.25"


def segments():
    return sorted(Path("out.mkv.vstrt/segments").glob("*.segment"))


def break_off(models, at_frame):
    """Run `in.mkv` into `out.mkv` in segments, and press Ctrl-C."""

    def progress(frames, total):
        if frames == at_frame:
            raise KeyboardInterrupt

    work = Work(rife=models["blend"], options=RunOptions(backend="cpu"))
    with pytest.raises(KeyboardInterrupt):
        convert_file(
            Path("in.mkv"), Path("out.mkv"),
            Settings(work=work, codec="ffv1", resume=True, segment_seconds=Fraction(1, 4)), progress,
        )  # fmt: skip


@pytest.mark.parametrize(
    ("name", "making", "flags"),
    [
        ("in.mkv", f"{SHOTS.format('24000/1001')} {OPEN_GOP}", "--fps 60"),
        ("in.mp4", f"{SHOTS.format(30)} -vf \"select='lt(n,20)+not(mod(n,11))+gt(n,50)'\" -vsync vfr", "--factor 5/2"),
        ("in.mp4", f"{SHOTS.format(12)} -r 24 -c:v libx265 -x265-params log-level=0:keyint=6", "--dedup"),
        (
            "in.ts",
            f"{SHOTS.format(25)} -g 6 -bf 2 -flags +ildct",
            "--deinterlace --deinterlacer bwdif --start 0.3 --end 1.7",
        ),
        ("in.h264", f"{SHOTS.format(25)} {OPEN_GOP}", "--factor 2/15"),
        ("in.avi", f"{SHOTS.format(25)} -g 6 -bf 2", "--factor 3/2 --upscale @double"),
    ],
    ids=["open-gop", "variable", "held", "broadcast", "raw", "avi"],
)
def test_segments_made_apart_equal_an_unbroken_run(convert, monkeypatch, name, making, flags):
    ffmpeg(f"{making} {name}")
    convert(f"{name} whole.mkv", LOSSLESS, flags)
    with monkeypatch.context() as patch:  # As if it were killed after the last segment.
        patch.setattr("vstrt.conversion.resume.segments._join", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            convert(f"{name} out.mkv", LOSSLESS, flags, SEGMENTS)
        for parity in 0, 1:
            for path in segments()[parity::2]:
                path.unlink()
            with pytest.raises(SystemExit):
                convert(f"{name} out.mkv", LOSSLESS, flags, SEGMENTS)
    assert "resuming" in convert(f"{name} out.mkv", LOSSLESS, flags, SEGMENTS)
    assert checksums("out.mkv") == checksums("whole.mkv")
    assert left_behind(name, "whole.mkv", "out.mkv") == []


@pytest.mark.parametrize("output", ["out.mp4 --codec x264", "out.mkv --codec x265", "out.webm", "out.y4m"])
def test_lossy_segments_join_into_one_good_stream(convert, output):
    ffmpeg(f"{VIDEO} -vf \"select='lt(n,14)+not(mod(n,6))'\" -vsync vfr in.mkv")
    name = output.split()[0]
    convert("in.mkv", output.replace("out", "whole"), "--rife @blend")
    convert("in.mkv", output, "--rife @blend", SEGMENTS)
    assert list(times(name)) == list(times(name.replace("out", "whole")))
    assert psnr(pixels(name, 64, 48), pixels(name.replace("out", "whole"), 64, 48), 255) > 32


def test_a_killed_run_goes_on_and_a_second_run_is_turned_away(convert, models):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:r=25:d=8 -f lavfi -i sine=d=8 -g 10 in.mkv")
    command = [*PROGRAM, "in.mkv", "out.mkv", "--rife", models["blend"], "--codec", "ffv1", *SEGMENTS.split()]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: len(segments()) >= 3)
            psutil.Process(process.pid).suspend()
            for how in SEGMENTS, "":
                assert "another run is writing out.mkv" in convert("in.mkv out.mkv", LOSSLESS, how, status=1)
        finally:
            process.kill()
    done = len(segments())
    assert not Path("out.mkv").exists()
    with segments()[1].open("rb+") as file:
        file.seek(100)
        file.write(b"rot")
    assert f"resuming: {done - 1} of 32 segments" in convert("in.mkv out.mkv", LOSSLESS, SEGMENTS, "--device 0,1")
    convert("in.mkv whole.mkv", LOSSLESS)
    assert checksums("out.mkv") == checksums("whole.mkv")
    assert ffmpeg("-i out.mkv -map 0:a -c copy -f data -") == ffmpeg("-i in.mkv -map 0:a -c copy -f data -")
    assert left_behind("in.mkv", "whole.mkv", "out.mkv") == []


def test_a_run_that_died_while_tidying_up_is_finished(convert, monkeypatch):
    ffmpeg(f"{VIDEO} in.mkv")
    with monkeypatch.context() as patch:
        patch.setattr("vstrt.conversion.run.journal.discard_all", lambda target: target.existing() and sys.exit())
        with pytest.raises(SystemExit):
            convert("in.mkv out.mkv", LOSSLESS, SEGMENTS)
    assert "already finished" in convert("in.mkv out.mkv", LOSSLESS, SEGMENTS)
    assert left_behind("in.mkv", "out.mkv") == []
    assert "exists" in convert("in.mkv out.mkv", LOSSLESS, SEGMENTS, status=1)


def test_segments_side_by_side_equal_an_unbroken_run_and_stop_together(convert, models):
    ffmpeg(f"{SHOTS.format(25)} {OPEN_GOP} in.mkv")
    convert("in.mkv whole.mkv", LOSSLESS, "--factor 3/2")
    threads = []

    def progress(done, _):
        threads.append(sum(each.name.startswith("vstrt-segments") for each in threading.enumerate()))
        if done == 50:
            raise KeyboardInterrupt

    options = {"rife": models["blend"], "codec": "ffv1", "factor": 1.5, "segment_seconds": 0.25, "backend": "cpu"}
    with pytest.raises(KeyboardInterrupt):
        vstrt.convert("in.mkv", "out.mkv", progress=progress, encoders=3, **options)
    assert max(threads) == 3
    assert not any(each.name.startswith("vstrt-segments") for each in threading.enumerate())
    segments()[0].unlink()
    segments()[-1].unlink()
    log = convert("in.mkv out.mkv", LOSSLESS, "--factor 3/2 --segment-seconds 0.25 --encoders 2")
    assert "resuming" in log and log.count("loading") <= 1
    assert checksums("out.mkv") == checksums("whole.mkv")


def test_a_worker_of_an_earlier_release_is_named_before_any_task(convert, tmp_path_factory):
    """It has a package with the version that the release wrote into its journals, and none of today's modules."""
    distributed, folder = pytest.importorskip("distributed"), tmp_path_factory.mktemp("worker")
    written = json.loads((RELEASED / "jobs-d9b4eae/hd.mp4.vstrt/journal.json").read_text())["settings"]
    (folder / "vstrt.py").write_text(f"__version__ = {written['the version of vstrt']!r}")
    ffmpeg(f"{VIDEO} in.mkv")
    with workers(distributed, folder, 1) as (made, _):
        log = convert("in.mkv out.mkv", LOSSLESS, "--cluster", made.scheduler_address, status=1)
    assert f"has vstrt 0.1.0, and this machine {vstrt.__version__}" in log
    assert left_behind("in.mkv") == []


@pytest.fixture
def cluster(tmp_path_factory):
    with workers(pytest.importorskip("distributed"), tmp_path_factory.mktemp("dask"), 2) as made:
        yield made


@contextmanager
def workers(distributed, folder, count):
    """A scheduler and worker processes, on loopback alone."""
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **local) as made:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", made.scheduler_address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--resources", "GPU=1", "--local-directory", folder]
        processes = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(count)]
        try:
            until(lambda: len(made.scheduler.workers) == count)
            yield made, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_frames_of_a_local_run(convert, models, cluster):
    made, processes = cluster
    ffmpeg(f"-f lavfi -i testsrc2=s=64x48:r=24000/1001:d=8 -f lavfi -i sine=d=8 {OPEN_GOP} in.mkv")
    shutil.copy(models["blend"], "relative.onnx")
    flags = "--rife relative.onnx --codec ffv1 --fps 60"

    def kill_one_midway():
        until(lambda: len(segments()) >= 3)
        assert all(worker.processing for worker in list(made.scheduler.workers.values()))
        held = [
            it for process in (None, *processes) for it in psutil.Process(process and process.pid).net_connections()
        ]
        assert {it.laddr.ip for it in held} == {"127.0.0.1"}
        processes[0].kill()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_one_midway)
        convert("in.mkv out.mkv", flags, "--segment-seconds 0.5 --cluster", made.scheduler_address)
        killing.result()
    assert len(made.scheduler.workers) == 1
    convert("in.mkv whole.mkv", flags)
    assert checksums("out.mkv") == checksums("whole.mkv")
    assert left_behind("in.mkv", "relative.onnx", "whole.mkv", "out.mkv") == []


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_wrong_address_gets_one_error_and_leaves_nothing(convert):
    pytest.importorskip("distributed")
    ffmpeg(f"{VIDEO} in.mkv")
    assert "cannot reach a Dask scheduler" in convert(
        "in.mkv out.mkv", LOSSLESS, "--cluster no://127.0.0.1:x", status=1
    )
    gc.collect()
    assert left_behind("in.mkv") == []
