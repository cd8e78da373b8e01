"""Ask a GPU for the same frames over and over, and count those that are not bit for bit what they first were.

    python scripts/repeatability.py CLIP MODEL [--form whole] [--tile 1280] [--precision fp32] [--runs 2000]

The frames lie between 20 pairs of the clip, or for an upscaler are 20 of its frames, scaled to 1080p in 16 bits.
They are asked for in random order, as many at once as the session takes. The exit status is 1 if a repeat differs,
or if the worker warned or was restarted.
"""

import argparse
import json
import logging
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path

import av
import numpy as np

from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat, Planes
from vstrt.options import RunOptions
from vstrt.render.prepare import open_any_model, prepare
from vstrt.worker.host.session import Input, Session

PAIRS, SKIPPED = 20, 20
SOURCE = FrameFormat(1920, 1080, bits=16, sub_w=1, sub_h=1)


def read_frames(clip: Path) -> list[Planes]:
    with av.open(clip) as file:
        frames = islice(file.decode(video=0), SKIPPED, SKIPPED + PAIRS + 1)
        return [
            [
                np.frombuffer(memoryview(plane), np.uint16).reshape(plane.height, -1)[:, : plane.width].copy()
                for plane in frame.reformat(SOURCE.width, SOURCE.height, "yuv420p16le").planes
            ]
            for frame in frames
        ]


def differing(session: Session, frames: list[Planes], runs: int) -> int:
    job, own = session.job, threading.local()

    def render(run: int, pair: int, into: Planes) -> Planes:
        # Keys never repeat, so that no cached result stands in for a run.
        left, right = (Input(2 * run + side, frames[pair + side], Colour()) for side in (0, 1))
        session.render(run, left, right if job.rife else None, 0.5, into)
        return into

    def differs(run: int, pair: int) -> bool:
        own.output = getattr(own, "output", None) or job.output.empty()
        return not all(map(np.array_equal, render(run, pair, own.output), firsts[pair]))

    firsts = [render(runs + pair, pair, job.output.empty()) for pair in range(PAIRS)]
    with ThreadPoolExecutor(session.parallel) as pool:
        return sum(pool.map(differs, range(runs), random.Random(0).choices(range(PAIRS), k=runs)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--form", choices=("fused", "whole"), default="")
    parser.add_argument("--tile", type=int)
    parser.add_argument("--precision", choices=("fp16", "fp32"), default="fp16")
    parser.add_argument("--backend", default="tensorrt-rtx")
    parser.add_argument("--runs", type=int, default=2000)
    given = parser.parse_args()
    os.environ["VSTRT_FORM"] = given.form
    logging.getLogger("vstrt").addHandler(heard := BufferingHandler(sys.maxsize))

    options = RunOptions(backend=given.backend, precision=given.precision, tile=given.tile)
    is_rife = open_any_model(given.model, options).description.kind == "rife"
    job = prepare(
        SOURCE, rife=given.model if is_rife else None, upscale=() if is_rife else given.model, options=options
    )
    with Session(job) as session:
        wrong = differing(session, read_frames(given.clip), given.runs)
        info, restarts = session.info(), session.counters().restarts
    warnings = [record.getMessage() for record in heard.buffer if "is a ready engine" not in record.getMessage()]
    report = {"model": given.model.name, "runtime": info.runtime, "shape": info.shape, "streams": info.depth}
    print(json.dumps(report | {"runs": given.runs, "differing": wrong, "restarts": restarts, "warnings": warnings}))
    return bool(wrong or restarts or warnings)


if __name__ == "__main__":
    sys.exit(main())
