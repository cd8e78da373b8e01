"""Times a filter from its first frame to its steady state.

A frame counts as generated only if a model ran for it: source frames and held frames cost time, but do not count.
"""

import math
import operator
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import psutil
import vapoursynth as vs

from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.models.description import ModelFile
from vstrt.options.declare import FrontEnd
from vstrt.options.settings import Work
from vstrt.plugin import functions
from vstrt.plugin.answers import watcher
from vstrt.plugin.clips import planes_of
from vstrt.plugin.signatures import arguments_of
from vstrt.render.prepare import find_models
from vstrt.tools.bench.inputs import Feed, endless, prepare_frames
from vstrt.tools.bench.player import Meter, Player
from vstrt.worker.host.session import Input, Session

REPORT_VERSION = 1
_DEFAULT_SECONDS = 5.0
_WARM_UP_SHARE = 0.2
_PROFILES = 9
_PROFILE_SECONDS = 1.0


def bench(
    work: Work, feed: Feed, *, frames: int | None = None, idle_ms: float | None = None, threads: int | None = None
) -> dict[str, Any]:
    """The report. Without `frames` the timed part takes about five seconds."""
    work = work.with_defaults()
    if feed.is_noise:  # Every pair would be a cut.
        work = replace(work, rife_options=replace(work.rife_options, scene_threshold=0))
    work = find_models(work)
    pictures, described = prepare_frames(feed)
    # Upscale would reuse its results where the clip turns round, so there it starts over instead.
    source = endless(pictures, back_and_forth=not (work.restore or work.upscale))
    meter = Meter()
    token, usual_threads = watcher.set(meter), vs.core.num_threads
    try:
        vs.core.num_threads = threads or usual_threads
        began = time.perf_counter()
        player = Player(_filtered(source, work), session := meter.sessions[0], idle_ms)
        if not any(player.step() for _ in range(math.ceil(2 * len(pictures) * work.rife_options.factor))):
            raise VstrtError(
                "no frame is generated, since every one is a source frame or is held at a cut; "
                "give a --factor above 1, another --input, or --scene-threshold 0"
            )
        first_frame = time.perf_counter() - began
        figures = _steady_state(player, meter, frames)
        info, output = session.info(), session.job.output
        return {
            "version": REPORT_VERSION,
            **{role: _names(session.job.models_for(role)) for role in ("rife", "upscale", "restore")},
            "input": described,
            "size": f"{source.width}x{source.height}",
            "output_size": f"{output.width}x{output.height}",
            "format": source.format.name,
            "factor": str(work.rife_options.factor) if work.rife else "1",
            "cut_detection": bool(work.rife and work.rife_options.scene_threshold),
            **{name: work.values()[name] for name in ("dedup", "protect", "ensemble", "color_fix")},
            "runtime": info.runtime,
            "shape": info.shape,
            "requests": player.requests,
            "idle_ms": idle_ms,
            "first_frame_s": first_frame,
            **figures,
            "stage_ms": _stages(session, pictures),
            "supervision": asdict(session.counters()),
        }
    except vs.Error as error:
        raise VstrtError(str(error).strip()) from error
    finally:
        watcher.reset(token)
        for each in meter.sessions:
            each.close()
        vs.core.num_threads = usual_threads


def _names(models: list[ModelFile]) -> str | None:
    return ", ".join(model.path.name for model in models) or None


def _filtered(source: vs.VideoNode, work: Work) -> vs.VideoNode:
    name: FrontEnd = "Upscale" if work.rife is None else "Enhance" if work.restore or work.upscale else "RIFE"
    given = work.values() | {"engine": work.rife or work.restore + work.upscale}
    taken = {key: given[key] for key in arguments_of(name) if given.get(key) not in (None, ())}
    clip: vs.VideoNode = getattr(functions, name)(source, **taken)
    return clip


def _steady_state(player: Player, meter: Meter, frames: int | None) -> dict[str, Any]:
    """The clock runs from an empty pipeline to an empty pipeline, so the figure errs on the slow side."""
    count, seconds = (math.inf, _DEFAULT_SECONDS) if frames is None else (frames, math.inf)
    player.play(count * _WARM_UP_SHARE, seconds * _WARM_UP_SHARE)
    early, _ = _memory(session := meter.sessions[0])
    position, warm, made, spent = player.position, len(player.latencies), session.frames_made(), _cpu_seconds(meter)
    began = time.perf_counter()
    player.play(count, seconds)
    elapsed = time.perf_counter() - began
    spent = {name: total - spent[name] for name, total in _cpu_seconds(meter).items()}
    generated, fed = map(operator.sub, session.frames_made(), made)
    if not generated:
        raise VstrtError("no frame is generated, since each is the same as one before it; give another --input")
    late, longest_idle = _memory(session)
    latencies = np.array(player.latencies[warm:]) * 1000
    device = "worker" if session.info().backend == "cpu" else "gpu"
    return {
        "generated_frames": generated,
        "output_frames": player.position - position,
        "seconds": elapsed,
        "ms_per_generated_frame": elapsed * 1000 / generated,
        "output_fps": (player.position - position) / elapsed,
        "cpu_us_per_generated_frame": {name: total * 1e6 / generated for name, total in spent.items()},
        "pace_set_by": device if fed > generated / 2 else "host",
        "share_with_work_waiting": fed / generated,
        "latency_ms": {f"p{rank}": float(np.percentile(latencies, rank)) for rank in (50, 90, 99)}
        | {"max": float(latencies.max())},
        "longest_gpu_idle_ms": longest_idle,
        "memory": [{"of": name, "early_mb": early[name] / 1e6, "late_mb": late[name] / 1e6} for name in early],
    }


def _cpu_seconds(meter: Meter) -> dict[str, float]:
    """The host's include the benchmark's own, and those under the GIL."""
    workers = sum(sum(psutil.Process(info.pid).cpu_times()[:2]) for info in meter.sessions[0].infos())
    return {"host": time.process_time(), "host_gil": meter.gil_seconds, "workers": workers}


def _memory(session: Session) -> tuple[dict[str, float], float | None]:
    """Bytes by owner, and the GPU's longest idle gap since the last call. Host and workers both count the slots."""
    figures = session.measure()
    used: dict[str, float] = {"gpu": figures["gpu_bytes"]} if "gpu_bytes" in figures else {}
    used["host"] = psutil.Process().memory_info().rss
    used["workers"] = sum(psutil.Process(info.pid).memory_info().rss for info in session.infos())
    return used, figures.get("longest_idle_ms")


def _stages(session: Session, pictures: list[vs.VideoFrame]) -> dict[str, float]:
    """The median time of each stage, for frames that run alone."""
    inputs = [Input(~n, planes_of(pictures[n % len(pictures)]), Colour()) for n in range(_PROFILES + 1)]
    runs: list[dict[str, float]] = []
    deadline = time.perf_counter() + _PROFILE_SECONDS
    while len(runs) < _PROFILES and time.perf_counter() < deadline:
        runs.append(session.profile(inputs[len(runs)], inputs[len(runs) + 1] if session.job.rife else None, 0.5))
    return {stage: float(np.median([run.get(stage, 0.0) for run in runs])) for stage in runs[-1]}
