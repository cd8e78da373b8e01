"""Makes small media files with the ffmpeg program, and reads results with it and with ffprobe."""

import json
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx

VIDEO = "-f lavfi -i testsrc2=s=64x48:r=25:d=1"
PROGRAM = [sys.executable, "-m", "vstrt", "convert", "--backend", "cpu"]


def _write_model(path, text):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]>' + text), path)
    return path


def write_blend_model(path):
    """RIFE's interface, giving a + t (b - a): a frame's brightness tells which moment it shows."""
    return _write_model(
        path,
        """blend (float[1,7,H,W] input) => (float[1,3,H,W] output)
        <int64[3] first = {0, 1, 2}, int64[3] second = {3, 4, 5}, int64[1] last = {6}> {
            a = Gather<axis = 1>(input, first)
            b = Gather<axis = 1>(input, second)
            t = Gather<axis = 1>(input, last)
            change = Sub(b, a)
            part = Mul(change, t)
            output = Add(a, part)
        }""",
    )


def write_doubling_model(path):
    return _write_model(
        path,
        """twice (float[1,3,H,W] input) => (float[1,3,H2,W2] output) <float[4] scales = {1, 1, 2, 2}> {
            output = Resize<mode = "nearest">(input, , scales)
        }""",
    )


def ffmpeg(line, data=None):
    command = ["ffmpeg", "-v", "error", "-y", *shlex.split(line)]
    done = subprocess.run(command, input=data or b"", capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def probe(path, *sections):
    sections = sections or ("-show_streams", "-show_format", "-show_chapters")
    return json.loads(_probe(Path(path).absolute(), hash(Path(path).read_bytes()), sections))


@cache
def _probe(path, content, sections):
    """Starting ffprobe costs more than a conversion, so each question about a file is asked once."""
    command = ["ffprobe", "-v", "error", "-of", "json", *sections, f"file:{path}"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def video(path):
    """The first video stream as ffprobe sees it, with `nb_read_frames`."""
    return probe(path, "-select_streams", "V:0", "-count_frames", "-show_streams")["streams"][0]


def shape(path):
    stream = video(path)
    return int(stream["nb_read_frames"]), stream["width"], stream["height"]


def times(path):
    frames = probe(path, "-select_streams", "V:0", "-show_entries", "frame=best_effort_timestamp_time")["frames"]
    return np.array([float(frame["best_effort_timestamp_time"]) for frame in frames])


def pixels(path, width, height, pix_fmt="gray", decoder=""):
    """Every frame as it is shown: frames x height x width x channels."""
    data = ffmpeg(f"{decoder} -i {path} -map 0:V:0 -vsync passthrough -f rawvideo -pix_fmt {pix_fmt} -")
    return np.frombuffer(data, np.uint8).reshape(-1, height, width, {"gray": 1, "rgb24": 3, "rgba": 4}[pix_fmt])


def checksums(path):
    """Each frame's timestamp, duration and hash."""
    lines = ffmpeg(f"-copyts -i {path} -map 0:V:0 -vsync passthrough -enc_time_base -1 -f framemd5 -").decode()
    return [line for line in lines.splitlines() if not line.startswith("#")]


def left_behind(*expected):
    return sorted({path.name for path in Path().iterdir()} - set(expected))
