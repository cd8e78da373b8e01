"""`vstrt bench`."""

import math
import re
from typing import Annotated

import typer

from vstrt.cli.common import JsonFlag, parse_size, report, with_options
from vstrt.errors import UsageError
from vstrt.options.declare import Option, Topic
from vstrt.options.settings import Work


def _parse_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,3})[-,:]([0-9]{1,3})", text)
    if not match or not int(match[1]) < int(match[2]) <= 255:
        raise UsageError(f"--range must be two rising sample values from 0 to 255, such as 16-235, not {text!r}")
    return int(match[1]), int(match[2])


def _is_idle(option: Option) -> bool:
    """Whether an option has no bearing on the filters' speed."""
    return option.topic in (Topic.SOURCE, Topic.ENCODING) or not (
        "Enhance" in option.front_ends or option.name == "factor"
    )


@with_options(unless=_is_idle)
def command(
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="size of the source frames; a file's own, or else 1920x1080")
    ] = None,
    source: Annotated[
        str, typer.Option("--input", metavar="KIND|FILE", help="motion, uniform, normal, or a video file")
    ] = "motion",
    span: Annotated[
        str | None, typer.Option("--range", metavar="LOW-HIGH", help="8-bit sample values of noise  [default: 16-235]")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="seed of noise  [default: 0]")] = None,
    frames: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10**6, help="frames to generate after warming up; 5 s if not given"),
    ] = None,
    idle_ms: Annotated[
        float | None,
        typer.Option(metavar="MS", min=0, max=60000, help="run one frame at a time, with this gap after each"),
    ] = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="VapourSynth's threads; one a core if not given")
    ] = None,
    as_json: JsonFlag = False,
    *,
    work: Work,
) -> None:
    """Time core.vstrt end to end, YUV420P8 in and out. With no model named, it runs the default RIFE."""
    from vstrt.tools.bench.inputs import Feed
    from vstrt.tools.bench.run import bench

    if idle_ms is not None and math.isnan(idle_ms):
        raise UsageError("--idle-ms must be a number")
    feed = Feed(
        source=source,
        size=None if size is None else parse_size(size),
        span=None if span is None else _parse_range(span),
        seed=seed,
    )
    report(bench(work, feed, frames=frames, idle_ms=idle_ms, threads=threads), as_json)
