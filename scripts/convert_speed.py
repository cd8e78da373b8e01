"""How near `vstrt convert` comes to its slowest stage, and whether its memory grows. Prints JSON.

    python scripts/convert_speed.py VIDEO [--rife MODEL] [--size 1920x1080] [--frames 360] [--backend auto] [--nvdec]

It doubles the rate of a moving H.264 clip into x264 ultrafast. Each stage is first timed alone, outside the
pipeline and on the same frames. All rates are output frames a second, so a decoded or inferred frame counts twice.
"""

import argparse
import itertools
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import psutil
from stream_speed import different_frames

from vstrt.cli.common import parse_size
from vstrt.conversion.conversion import Conversion
from vstrt.conversion.run import convert
from vstrt.media.decode.clip import Span
from vstrt.media.decode.source import Source
from vstrt.media.encode.target import Target
from vstrt.options import RunOptions
from vstrt.options.settings import Settings, Work
from vstrt.worker.host.session import Input, Session

LOOP = 120
"""Source frames that play forwards and then backwards, so that repeating them makes no cut."""
RATE = 24
STAGE_SECONDS = 2.5

type Moment = tuple[float, float]
"""By the clock, and in this process's CPU time."""


def make_clips(video: Path, size: tuple[int, int], lengths: dict[Path, int]) -> None:
    """One loop is encoded, and its packets are repeated."""
    frames = different_frames(video, *size, LOOP // 2 + 1)
    frames += frames[-2:0:-1]
    loop = next(iter(lengths)).with_name("loop.mp4")
    with av.open(loop, "w") as file:
        stream = file.add_stream("libx264", RATE, options={"preset": "veryfast", "crf": "20"})
        stream.cctx.width, stream.cctx.height = size
        stream.cctx.thread_type, stream.cctx.colorspace = "AUTO", 1
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, RATE), 0
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    for path, length in lengths.items():
        with av.open(loop) as source, av.open(path, "w") as file:
            video_in = source.streams.video[0]
            copy = file.add_stream_from_template(video_in)
            for turn in range(-(-length // len(frames))):
                source.seek(0)
                shift = turn * (video_in.duration or 0)
                for packet in source.demux(video_in):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                        file.mux(packet)


def moment() -> Moment:
    return time.perf_counter(), time.process_time()


def steady(moments: list[Moment], frames_each: int = 1) -> dict[str, float]:
    """Without the first fifth, in which queues fill. The worker's CPU time is not counted."""
    first = len(moments) // 5
    frames = (len(moments) - 1 - first) * frames_each
    seconds, cpu = (end - start for start, end in zip(moments[first], moments[-1], strict=True))
    return {"rate": round(frames / seconds, 1), "cpu_ms_a_frame": round(1000 * cpu / frames, 2)}


def timed(results: Iterable[object], frames_each: int = 1) -> dict[str, float]:
    moments: list[Moment] = []
    for _ in results:
        moments.append(moment())
        if moments[-1][0] - moments[0][0] > STAGE_SECONDS:
            break
    return steady(moments, frames_each)


def decoded(path: Path) -> Generator[av.VideoFrame]:
    with av.open(path) as file:
        file.streams.video[0].cctx.thread_type = "AUTO"
        yield from file.decode(video=0)


def stages_alone(clip: Path, settings: Settings) -> tuple[dict[str, dict[str, float]], str]:
    conversion = Conversion(Source(clip), Target(clip.with_name("unused.mkv")), settings)
    decoding = conversion.clip.pictures(Span(conversion.clip.origin), 0) if settings.nvdec else decoded(clip)
    with closing(decoding):
        stages = {"decoding": timed(decoding, 2)}
    layout, colour = conversion.clip.intake.layout, conversion.clip.intake.tags.colour
    sources = list(itertools.islice(decoded(clip), LOOP))
    between = [av.VideoFrame(it.width, it.height, layout.name) for it in sources]
    planes, results = ([layout.planes(frame) for frame in frames] for frames in (sources, between))

    with Session(conversion.job) as session, ThreadPoolExecutor(session.parallel) as pool:

        def infer(number: int) -> None:
            left, right = (Input(key, planes[key % LOOP], colour) for key in (number, number + 1))
            session.render(number, left, right, 0.5, results[number % LOOP])

        device = session.info().device_name
        list(pool.map(infer, range(LOOP)))
        stages["inference"] = timed(pool.map(infer, range(LOOP, 40 * LOOP)), 2)
        pool.shutdown(cancel_futures=True)

    encoder = conversion.encoding.open(conversion.target)

    def encoded() -> Iterator[object]:
        for number, frame in enumerate(itertools.cycle(itertools.chain(*zip(sources, between, strict=True)))):
            frame.pts, frame.time_base, frame.pict_type = number, 1 / conversion.encoding.rate, 0
            yield from encoder.encode(frame)

    stages["encoding"] = timed(encoded())
    return stages, device


def whole(clip: Path, settings: Settings) -> dict[str, Any]:
    """Runs in a process of its own, so that its memory is that of the conversion alone."""
    host, moments, peaks = psutil.Process(), [], {"host": 0, "worker": 0}
    workers: list[psutil.Process] = []

    def progress(frames: int, share: float | None) -> None:
        moments.append(moment())
        if frames % 32 == 1:
            workers[:] = workers or host.children(recursive=True)
            peaks["host"] = max(peaks["host"], host.memory_info().rss)
            peaks["worker"] = max(peaks["worker"], sum(worker.memory_info().rss for worker in workers))

    summary = convert(clip, clip.with_suffix(".mkv"), settings, progress)
    assert summary is not None
    return {
        "frames": summary.frames,
        **steady(moments),
        "pace": summary.pace,
        "peak_mib": {name: round(peak / 2**20, 1) for name, peak in peaks.items()},
    }


def apart[T](function: Callable[[Path, Settings], T], clip: Path, settings: Settings) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, clip, settings).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path, help="moving footage of at least 61 frames")
    parser.add_argument("--rife", default="default")
    parser.add_argument("--size", type=parse_size, default=(1920, 1080))
    parser.add_argument("--frames", type=int, default=3 * LOOP, help="source frames of the shorter clip")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--nvdec", action="store_true")
    given = parser.parse_args()
    work = Work(rife=given.rife, options=RunOptions(backend=given.backend))
    settings = Settings(work=work, preset="ultrafast", nvdec=given.nvdec)
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.mp4"), Path(folder, "long.mp4")
        make_clips(given.video, given.size, {short: given.frames, long: 10 * given.frames})
        stages, device = stages_alone(long, settings)
        first, second = apart(whole, short, settings), apart(whole, long, settings)
    report = {
        "size": given.size,
        "device": device,
        "nvdec": given.nvdec,
        "cores": len(psutil.Process().cpu_affinity()),
        "stages": stages,
        "short": first,
        "long": second,
        "share_of_slowest_stage": round(second["rate"] / min(stage["rate"] for stage in stages.values()), 3),
        "memory_long_over_short": {
            name: round(second["peak_mib"][name] / peak, 3) for name, peak in first["peak_mib"].items()
        },
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
