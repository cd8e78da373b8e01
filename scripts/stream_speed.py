"""The rates of `vstrt.process` and `vstrt convert` into a sink that costs nothing, as JSON.

    python scripts/stream_speed.py CLIP MODEL [--size WxH] [--frames N]

The source is the clip's start, back and forth: in memory for `process`, and as y4m for `convert`, whose own y4m is
thrown away. Start-up is not counted. It uses public names alone, so it can time any release.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import psutil

import vstrt

PICTURES = 24


def different_frames(clip: Path, width: int, height: int, most: int) -> list[av.VideoFrame]:
    """From the clip's start, one of each run of equal frames, since no model runs between those."""
    with av.open(clip) as container:
        decoded = (frame.reformat(width, height, "yuv420p") for frame in container.decode(video=0))
        runs = itertools.groupby(decoded, lambda frame: frame.to_ndarray().tobytes())
        return [next(run) for _, run in itertools.islice(runs, most)]


def back_and_forth(clip: Path, size: str, count: int) -> Iterator[av.VideoFrame]:
    width, height = map(int, size.split("x"))
    frames = different_frames(clip, width, height, PICTURES)
    if len(frames) < 2:
        sys.exit(f"{clip} does not have two different frames; choose a clip that moves")
    for frame in frames:
        frame.pts, frame.colorspace = None, 1
    return itertools.islice(itertools.cycle(frames + frames[-2:0:-1]), count)


def process(given: argparse.Namespace) -> float:
    frames = back_and_forth(given.clip, given.size, given.frames)
    with vstrt.process(frames, rife=given.model, source_fps=24, backend=given.backend) as results:
        times = [time.perf_counter() for _ in results][given.frames // 5 :]
    return (len(times) - 1) / (times[-1] - times[0])


def convert(given: argparse.Namespace) -> float:
    """Timed by the count of bytes that it has written, from a tenth of them to nine tenths."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.y4m")
        with source.open("wb") as file:
            file.write("YUV4MPEG2 W{} H{} F24:1 Ip C420mpeg2\n".format(*given.size.split("x")).encode())
            for frame in back_and_forth(given.clip, given.size, given.frames):
                file.write(b"FRAME\n" + frame.to_ndarray().tobytes())
        command = [sys.executable, "-m", "vstrt", "-q", "convert", str(source), "-", "--rife", given.model]
        command += ["--matrix", "709", "--backend", given.backend]
        each, written = source.stat().st_size / given.frames, []
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    written.append((time.perf_counter(), run.io_counters().write_chars / each))
                time.sleep(0.02)
    if run.returncode:
        sys.exit(run.returncode)
    first, *_, last = (point for point in written if 0.2 < point[1] / given.frames < 1.8)
    return float((last[1] - first[1]) / (last[0] - first[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("model")
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--frames", type=int, default=1000, help="of the source")
    parser.add_argument("--backend", default="auto")
    given = parser.parse_args()
    rates = {"process_fps": process(given), "convert_fps": convert(given)}
    print(json.dumps({"version": 1, "size": given.size, **rates}))


if __name__ == "__main__":
    main()
