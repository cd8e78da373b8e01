"""`vstrt soak`."""

import re
from typing import Annotated

import typer

from vstrt.cli.common import JsonFlag, parse_size, report, with_options
from vstrt.errors import UsageError, VstrtError
from vstrt.options import RunOptions
from vstrt.options.declare import Topic


def _parse_gaps(text: str) -> tuple[float, float]:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)(?:[-,:]([0-9]{1,6}(?:\.[0-9]+)?))?", text)
    if not match or float(match[1]) > float(match[2] or match[1]):
        raise UsageError(f"--idle-ms must be milliseconds or a range of them, such as 20 or 10-30, not {text!r}")
    return float(match[1]), float(match[2] or match[1])


@with_options(unless=lambda option: option.topic != Topic.RUNNING)
def command(
    model: Annotated[str | None, typer.Argument(help="a model's name or file; the default RIFE if not given")] = None,
    size: Annotated[str, typer.Option(metavar="WxH", help="size of the source frames")] = "704x576",
    enqueues: Annotated[int, typer.Option(metavar="N", min=1, help="frames to run")] = 8000,
    idle_ms: Annotated[str, typer.Option(metavar="MS[-MS]", help="idle gap after each frame")] = "10-30",
    parallel: Annotated[bool, typer.Option("--parallel", help="run frames side by side, to provoke races")] = False,
    as_json: JsonFlag = False,
    *,
    options: RunOptions,
) -> None:
    """Run a model many times with idle gaps, and report hangs, recoveries, wrong frames and latency."""
    from vstrt.models.store.locate import find_any_model
    from vstrt.tools.soak import soak, soak_job
    from vstrt.worker.host.session import Session
    from vstrt.worker.progress import ProgressLog

    (width, height), gaps = parse_size(size), _parse_gaps(idle_ms)
    path = find_any_model(model, "rife")
    with Session(soak_job(path, width, height, options)) as session:
        findings = soak(session, enqueues, gaps, ProgressLog(), parallel=parallel)
    report({"model": path.name, "size": f"{width}x{height}"} | findings, as_json)
    if not findings["passed"]:
        raise VstrtError(f"the soak failed, with {findings['wrong']} wrong and {findings['lost']} lost frames")
