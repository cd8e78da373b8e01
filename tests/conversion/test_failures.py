"""Nothing is lost, and every failure is one line that names its stage."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import av
import pytest

from tests.media.files import PROGRAM, VIDEO, ffmpeg, left_behind, shape
from tests.worker.support import is_gone, until, workers
from vstrt.conversion.run import convert_file
from vstrt.errors import VstrtError
from vstrt.options import RunOptions
from vstrt.options.settings import Settings, Work


def error(log):
    """The only line of the log that is not news or a warning."""
    (line,) = [line for line in log.splitlines() if line.startswith("vstrt: error:")]
    assert "Traceback" not in log
    return line


def test_an_output_is_replaced_only_with_leave_and_the_input_never(convert):
    ffmpeg(f"{VIDEO} in.mkv")
    original = Path("in.mkv").read_bytes()
    Path("out.mkv").write_text("precious")
    assert "--overwrite" in error(convert("in.mkv out.mkv --rife @blend", status=1))
    assert Path("out.mkv").read_text() == "precious"
    Path("soft.mkv").symlink_to("in.mkv")
    Path("hard.mkv").hardlink_to("in.mkv")
    for name in "in.mkv", "./in.mkv", "soft.mkv", "hard.mkv":
        assert "is the input" in error(convert(f"in.mkv {name} --rife @blend --overwrite", status=2))
    assert Path("in.mkv").read_bytes() == original
    assert convert("in.mkv out.mkv --rife @blend --overwrite").splitlines()[-1].endswith("set the pace")
    assert shape("out.mkv")[0] == 50
    assert left_behind("in.mkv", "out.mkv", "soft.mkv", "hard.mkv") == []


def test_the_name_stays_free_until_the_end_and_a_file_that_takes_it_is_spared(convert, models):
    ffmpeg(f"{VIDEO} in.mkv")

    def progress(frames, total):
        if frames == 50:
            assert total == 50
            assert not Path("out.mkv").exists()
            Path("out.mkv").write_text("precious")

    settings = Settings(work=Work(rife=models["blend"], options=RunOptions(backend="cpu")))
    with pytest.raises(VstrtError, match="appeared during the run"):
        convert_file(Path("in.mkv"), Path("out.mkv"), settings, progress)
    assert Path("out.mkv").read_text() == "precious"
    assert shape("out.mkv.vstrt/out.mkv")[0] == 50


def test_awkward_paths(convert, models, monkeypatch):
    folder = Path("a b [c]: 100%d 映画")
    folder.mkdir()
    source, model = Path("pipe:0 [x] 5%d é.mkv"), folder / "模型 %s:.onnx"
    ffmpeg(f"{VIDEO} -frames:v 3 in.mkv")
    Path("in.mkv").rename(source)
    shutil.copy(models["blend"], model)
    monkeypatch.setenv("VSTRT_CACHE", str(folder / "кэш %d"))
    for target in Path("out:1 %d ü.mp4"), folder / ("長" * 80 + ".mkv"):
        convert(source, target, "--rife", model, "--resume" * (target.suffix == ".mkv"))
        assert shape(target)[0] == 6
    convert(source, folder / "50% [%03d].png", "--rife", model)
    convert(folder / "50% [%03d].png", "back.mkv --rife", model)
    assert shape("back.mkv")[0] == 12


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.mkv", None, "does not exist"),
        ("in.mkv", b"", "is not a media file"),
        ("in.mp4", bytes(range(256)) * 50, "is not a media file"),
        ("in.txt", b"Some words.\n" * 500, "not a media file"),
        ("in.png", b"Some words.\n", "no frame of in.png can be decoded"),
        ("in.flac", "-f lavfi -i sine=d=0.1", "has no video track"),
        ("in.mp3", f"-f lavfi -i sine=d=0.1 {VIDEO} -map 0 -map 1 -frames:v 1 -c:v png", "has no video track"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_what_is_no_video_gets_one_line(convert, name, content, message):
    if isinstance(content, str):
        ffmpeg(f"{content} {name}")
    elif content is not None:
        Path(name).write_bytes(content)
    (line,) = convert(f"{name} out.mkv --rife @blend", status=1).splitlines()
    assert message in line
    assert left_behind(name) == []


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("out.xyz", 2, "cannot tell what to write"),
        ("out.wav", 2, "cannot hold video"),
        ("out.mp3", 2, "cannot hold video"),
        ("out.mkv --fps 60000", 2, "cannot hold 60000 frames a second"),
        (".", 2, "is a folder"),
        ("nowhere/out.mkv", 1, "cannot write in the folder"),
        ("out.mkv --fps 60 --factor 2", 2, "not both"),
        ("out.mkv --fps fast", 2, "--fps must be"),
        ("out.mkv --factor 0", 2, "--factor must be"),
        ("out.mkv --size 100", 2, "--size must be"),
        ("out.mkv --size 99999x2", 2, "size limit"),
        ("out.mkv --start soon", 2, "--start must be"),
        ("out.mkv --start 2 --end 1", 2, "later than --start"),
        ("out.mkv --start 60", 1, "no frame in the range"),
        ("out.mkv --device one", 2, "--device must be"),
        ("out.mkv --codec x266", 2, "no video encoder x266"),
        ("out.webm --codec x264", 2, "cannot hold x264"),
        ("out.mkv --codec ffv1 --crf 10", 2, "has no --crf"),
        ("out.mkv --pix-fmt rgb565", 2, "cannot write --pix-fmt"),
        ("out.mkv --encoder-option colour=red", 2, "has no option colour"),
        ("out.mkv --encoder-option x264-params=colour=red", 2, "did not take a parameter"),
        ("out.mkv --codec x265 --encoder-option x265-params=colour=red", 2, "did not take a parameter"),
        ("out.mkv --preset quickest", 1, "libx264 did not open"),
        ("out.mkv --codec nvenc", 1, "h264_nvenc did not open"),  # Too small for it, where there is a GPU.
        ("out.gif --fps 60", 2, "give --fps 50"),
        ("out.mkv --upscale missing.pth", 1, "model not found"),
        ("out.mkv --segment-seconds 5 --no-resume", 2, "no use with --no-resume"),
        ("- --resume", 2, "need files"),
    ],
)
def test_mistakes_are_named_before_any_work(convert, arguments, status, message):
    Path("in.y4m").write_bytes(b"YUV4MPEG2 W16 H16 F25:1\n" + (b"FRAME\n" + bytes(384)) * 3)
    log = convert("in.y4m", arguments, "--rife @blend", status=status)
    assert message in error(log)
    assert "back end" not in log
    assert left_behind("in.y4m") == []


def test_encoder_settings_reach_the_encoder(convert):
    ffmpeg(f"{VIDEO} in.mkv")
    convert("in.mkv out.mkv --rife @blend --crf 31.5 --preset ultrafast --pix-fmt yuv444p10le --encoder-option g=7")
    written = Path("out.mkv").read_bytes()
    assert all(setting in written for setting in (b"crf=31.5", b"subme=0", b"keyint=7 "))


@pytest.mark.parametrize("how", ["", "--resume --segment-seconds 0.5"])
@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
def test_a_truncated_file_gives_what_it_has(convert, name, how):
    ffmpeg(f"{VIDEO} -f lavfi -i sine=d=1 -g 1 -movflags faststart {name}")
    os.truncate(name, Path(name).stat().st_size * 6 // 10)
    log = convert(f"{name} out.mkv --rife @blend", how)
    kept = shape("out.mkv")[0] // 2
    assert 8 < kept < 20
    assert int(log.split("ends early, by about ")[1].split()[0]) == pytest.approx(25 - kept, abs=3)


@pytest.mark.parametrize("how", ["", "--resume --segment-seconds 0.2"])
@pytest.mark.parametrize(
    ("name", "offset", "counted"), [("in.mp4", 0, "1 damaged packet(s), about 1 frame(s) lost"), ("in.mkv", -3, "lost")]
)
def test_a_damaged_packet_is_counted_and_the_rest_keeps_its_time(convert, name, offset, counted, how):
    ffmpeg(f"{VIDEO} -g 1 {name}")
    with av.open(name) as container:
        place = [packet.pos for packet in container.demux()][10]
    with Path(name).open("rb+") as file:
        file.seek(place + offset)
        file.write((b"\0" if offset else b"\x7f") * 40)
    assert counted in convert(f"{name} out.mkv --rife @blend --fps 50", how)
    assert shape("out.mkv")[0] == 50


def test_a_damaged_packet_of_sound_does_not_end_the_run(convert):
    ffmpeg(f"{VIDEO} -f lavfi -i sine=d=1 -c:a aac -pes_payload_size 0 in.ts")
    data = Path("in.ts").read_bytes()
    place = data.index(b"\xff\xf1", data.index(b"\0\0\1\xc0", len(data) // 2))
    Path("in.ts").write_bytes(data[:place] + bytes(7) + data[place + 7 :])
    assert "1 damaged packet(s) of sound or subtitles" in convert("in.ts out.mp4 --rife @blend")
    assert shape("out.mp4")[0] == 50


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4", "out.y4m"])
def test_a_full_device(convert, name):
    ffmpeg(f"{VIDEO} in.mkv")
    Path(name).symlink_to("/dev/full")
    assert f"writing {name} failed: No space left" in error(convert(f"in.mkv {name} --rife @blend", status=1))


def test_a_disk_that_fills_leaves_the_old_file(convert, models):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=4,noise=alls=90:allf=t -c:v ffv1 in.mkv")
    Path("out.mkv").write_text("precious")
    command = [*PROGRAM, "in.mkv", "out.mkv", "--rife", models["blend"], "--codec", "ffv1", "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (600_000, 600_000))  # Shared memory counts too.
        log = process.stderr.read()
    assert process.returncode == 1
    assert "writing out.mkv failed: File too large" in error(log)
    assert Path("out.mkv").read_text() == "precious"
    assert left_behind("in.mkv", "out.mkv") == []


def test_an_encoder_that_fails_in_mid_run(convert):
    """A second pass fails when it runs out of the first pass's frames."""
    ffmpeg("-f lavfi -i testsrc2=s=64x48:d=4 in.mkv")
    options = "--rife @blend --encoder-option b=100k --encoder-option x264-params=stats=log"
    convert(f"in.mkv first.mkv --end 0.4 {options}:pass=1")
    Path("log.mbtree").write_bytes(b"")
    assert "encoding with libx264 failed" in error(convert(f"in.mkv out.mkv {options}:pass=2", status=1))
    assert left_behind("in.mkv", "first.mkv", "log", "log.mbtree") == []


def test_y4m_through_pipes_into_x265(convert, models):
    data = ffmpeg(f"{VIDEO} -vf scale=64:64 -pix_fmt yuv420p10le -strict -1 -f yuv4mpegpipe -")
    done = subprocess.run([*PROGRAM, "-", "-", "--rife", models["blend"]], input=data, capture_output=True, check=True)
    subprocess.run(["x265", "--y4m", "-", "-o", "out.hevc"], input=done.stdout, capture_output=True, check=True)
    assert shape("out.hevc") == (50, 64, 64)


@pytest.mark.parametrize(
    ("target", "ending", "status", "message"),
    [
        ("out.mkv", signal.SIGINT, 130, "interrupted during"),
        ("out.mkv", signal.SIGHUP, 130, "interrupted during"),
        ("-", signal.SIGTERM, 130, "interrupted during"),
        ("-", None, 1, "the program that reads it has ended"),
    ],
)
def test_every_stage_ends_although_both_pipes_are_stuck(convert, models, target, ending, status, message):
    data = ffmpeg(f"{VIDEO} -frames:v 14 -f yuv4mpegpipe -")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    flags = "--rife", models["blend"], "--factor", "9", "--keep-fields"  # Else the survey waits for more frames.
    with subprocess.Popen([*PROGRAM, "-", target, *flags], **pipes) as process:
        try:
            process.stdin.write(data)
            process.stdin.flush()
            (worker,) = until(lambda: workers(process.pid))
            if target == "-":
                process.stdout.read(10_000)
            process.send_signal(ending) if ending else process.stdout.close()
            assert process.wait(60) == status
        finally:
            process.kill()
        assert message in error(process.stderr.read().decode())
    assert is_gone(worker)
    assert left_behind() == []
