"""The soak test: the same few frames over and over, with idle gaps that provoke hangs, or at once to provoke races."""

import logging
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from vstrt.backends.base import Progress
from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour, from_image
from vstrt.frames.format import FrameFormat, Planes
from vstrt.frames.resample import resize
from vstrt.log import log
from vstrt.options import RunOptions
from vstrt.render.prepare import open_any_model, prepare
from vstrt.stages.job import Job
from vstrt.worker.host.session import Input, Session

_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}


def soak_job(model: Path, width: int, height: int, options: RunOptions) -> Job:
    """The job that runs this model, of whichever kind, on YUV 4:2:0; or on raw planes if it takes no picture."""
    description = open_any_model(model, options).description
    form = FrameFormat(width, height, sub_w=1, sub_h=1)
    if description.interpolates:
        return prepare(form, rife=model, options=options)
    if (description.in_channels, description.out_channels) not in ((1, 1), (3, 3)):
        form = FrameFormat(width, height, "raw", raw_planes=description.in_channels)
    return prepare(form, upscale=model, options=options)


def panning_frames(form: FrameFormat, count: int) -> list[Planes]:
    """A smooth random picture that moves by three pixels a frame."""
    shape = (form.raw_planes or 3, form.height // 16 + 2, form.width // 16 + 2)
    picture = resize(np.random.default_rng(0).uniform(0.15, 0.85, shape).astype(np.float32), form.width, form.height)
    frames: list[Planes] = [form.empty() for _ in range(count)]
    for number, planes in enumerate(frames):
        from_image(np.roll(picture, 3 * number, -1), form, Colour(), planes)
    return frames


def soak(
    session: Session, enqueues: int, idle_ms: tuple[float, float], progress: Progress, *, parallel: bool = False
) -> dict[str, Any]:
    """The report. Each output is compared with the first one for the same input.

    Two inputs take turns at random: with one, an output that was never written would pass, as its slot still
    holds an earlier one. Keys never repeat, so uploads and encoders run every time, as they do for a film.
    With `parallel`, a gap follows a burst of as many frames as the session takes at once.
    """
    job, chance = session.job, random.Random(0)
    pictures = panning_frames(job.source, 2)
    infos = session.infos()
    shapes = [info.shape for info in infos]
    firsts: dict[int, Planes] = {}
    latencies, wrong, error = [], 0, None
    outputs = [job.output.empty() for _ in range(session.parallel if parallel else 1)]

    def render(number: int, which: int, into: Planes) -> float:
        """Returns the time at which the frame was done."""
        left, right = (Input(2 * number + side, pictures[side], Colour()) for side in (which, 1 - which))
        began = time.perf_counter()
        session.render(number, left, right if job.rife else None, 0.5, into)
        latencies.append(((done := time.perf_counter()) - began) * 1000)
        return done

    for burst in batched(range(enqueues), len(outputs)):
        inputs = [chance.randrange(2) for _ in burst]
        try:
            with ThreadPoolExecutor(len(burst)) as threads:
                done = max(threads.map(render, burst, inputs, outputs))
            infos = session.infos()
        except VstrtError as lost:
            error = str(lost)
            break
        if others := [info.shape for info in infos if info.shape not in shapes]:
            shapes += others
            firsts.clear()  # Other padding gives slightly other frames, and this burst may have had both.
            inputs.clear()
        for number, which, output in zip(burst, inputs, outputs, strict=False):
            if which not in firsts:
                firsts[which] = [plane.copy() for plane in output]
            elif not all(map(np.array_equal, output, firsts[which])):
                wrong += 1
                log.log(logging.WARNING if wrong <= 10 else logging.DEBUG, "frame %d differs from the first", number)
        progress(f"running {enqueues} frames", len(latencies) / enqueues)
        # The gap counts from the end of the frame, so the comparison is part of it.
        time.sleep(max(0.0, done + chance.uniform(*idle_ms) / 1000 - time.perf_counter()))
    counts = session.counters()
    return {
        "version": 1,
        "passed": not wrong and error is None,
        "runtime": infos[0].runtime,
        "shapes": list(dict.fromkeys(shapes)),
        "keep_warm": any(info.keep_warm for info in infos),
        "idle_ms": list(idle_ms),
        "at_once": len(outputs),
        "enqueues": enqueues,
        "wrong": wrong,
        "lost": enqueues - len(latencies),
        "hangs": counts.timeouts,
        "recoveries": counts.restarts,
        "dummy_enqueues": counts.dummy_enqueues,
        "latency_ms": {name: float(np.percentile(latencies, p)) for name, p in _PERCENTILES.items() if latencies},
        "error": error,
    }
