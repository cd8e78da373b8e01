"""Measure supervision with real faults, and print the figures as JSON.

    python scripts/reliability.py recovery faults idle [--model FILE] [--size WxH] [--backend NAME]
    python scripts/reliability.py rife46 --onnx rife46.onnx && vstrt soak rife46.onnx

Parts can run in several processes at once, but times, power and memory are only right on a GPU of their own.
The exit status is 1 if a frame was changed.
"""

import argparse
import hashlib
import importlib
import json
import logging
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import count, cycle, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from unittest.mock import patch

import psutil

import vstrt
from vstrt.cli.common import parse_size
from vstrt.frames.colour import Colour
from vstrt.frames.format import Planes
from vstrt.models.architectures import rife
from vstrt.models.loading import load_network
from vstrt.models.onnx.builder import GraphBuilder
from vstrt.options import RunOptions
from vstrt.plugin.answers import watcher
from vstrt.tools.bench.inputs import Feed, endless, prepare_frames
from vstrt.tools.bench.player import Meter
from vstrt.tools.soak import panning_frames, soak_job
from vstrt.worker.host import policy
from vstrt.worker.host.session import Input, Session

type Figures = dict[str, Any]

PICTURES = 7
"""The clip repeats after so many frames. No count of slots is a multiple of it, so a stale slot shows."""
TIMEOUT = 2.0
FACTOR = 8
FAULTS = ["kill", "illegal", "kill", "illegal", "stop", "kill", "illegal", "stall"]

sys.path.append(str(Path(__file__).absolute().parent.parent))
weights = importlib.import_module("tests.weights")


class Clip:
    """An endless clip in a session."""

    def __init__(self, model: Path, size: str, backend: str, **options: Any) -> None:
        self.session = Session(soak_job(model, *parse_size(size), RunOptions(backend=backend, **options)))
        self.pictures = panning_frames(self.session.job.source, PICTURES)
        self.numbers = count()
        self._outputs: SimpleQueue[Planes] = SimpleQueue()
        for _ in range(2 * self.session.parallel):
            self._outputs.put(self.session.job.output.empty())
        self._expected = [self.render(next(self.numbers)) for _ in range(PICTURES)]

    def render(self, number: int, digest: bool = True) -> bytes:
        left, right = (Input(n, self.pictures[n % PICTURES], Colour()) for n in (number, number + 1))
        planes = self._outputs.get()
        self.session.render(number, left, right if self.session.job.rife else None, 0.5, planes)
        result = hashlib.sha256(b"".join(plane.tobytes() for plane in planes)).digest() if digest else b""
        self._outputs.put(planes)
        return result

    def is_changed(self, number: int) -> bool:
        return self.render(number) != self._expected[number % PICTURES]


def describe(session: Session) -> Figures:
    info = session.info()
    return {"runtime": info.runtime, "shape": info.shape, **asdict(session.counters())}


def recovery(given: argparse.Namespace) -> Figures:
    """Seconds from the deadline, or from the illegal access, to the next frame."""
    clip = Clip(given.model, given.size, given.backend, timeout=TIMEOUT)
    figures: Figures = {"changed": 0}
    with clip.session:
        for kind, deadline in (("stall", TIMEOUT), ("illegal", 0.0)):
            time.sleep(2)  # In which the spare loads its runtime.
            began = time.perf_counter()
            clip.session._inject(kind)
            figures["changed"] += clip.is_changed(next(clip.numbers))
            figures[f"seconds_after_{kind}"] = time.perf_counter() - began - deadline
        return figures | describe(clip.session)


def faults(given: argparse.Namespace) -> Figures:
    """Many faults in one long run of a tiny model through `core.vstrt`, each with frames in flight."""
    # Hangs that recur would rightly move the model to another shape, and so change the frames.
    patch.object(policy, "MAX_EXTRA_PADDING", 0).start()
    pictures = prepare_frames(Feed(size=(128, 64)))[0][:PICTURES]
    meter = Meter()
    watcher.set(meter)
    clip = vstrt.RIFE(
        endless(pictures, back_and_forth=False), weights.tiny_rife(given.folder / "tiny.safetensors"),
        factor_num=FACTOR, scene_threshold=0, backend=given.backend, timeout=given.timeout,
    )  # fmt: skip
    session, period = meter.sessions[0], FACTOR * PICTURES

    def samples(number: int) -> bytes:
        return b"".join(map(bytes, clip.get_frame(number).readchunks()))

    expected = [samples(number) for number in range(period)]
    numbers, results, stop = count(period), Counter[bool](), threading.Event()

    def play() -> Counter[bool]:
        own = Counter[bool]()
        while not stop.is_set():
            number = next(numbers)
            own[samples(number) == expected[number % period]] += 1
        return own

    def reach(goal: int, progress: Callable[[], int]) -> None:
        while progress() < goal and not any(player.done() for player in players):
            time.sleep(0.005)

    def made() -> int:
        return session.frames_made()[0]

    kinds, memory, began = list(islice(cycle(FAULTS), given.faults)), [], time.perf_counter()
    with session, ThreadPoolExecutor(session.parallel) as threads:
        players = [threads.submit(play) for _ in range(session.parallel)]
        try:
            for done, kind in enumerate(kinds, 1):
                reach(max(given.frames * done // (len(kinds) + 1), made() + session.parallel), made)
                worker, restarts = psutil.Process(session.info().pid), session.counters().restarts
                hosts = psutil.Process().memory_info().rss, worker.memory_info().rss
                memory.append((*hosts, int(session.measure().get("gpu_bytes", 0))))
                if kind in ("stall", "illegal"):
                    session._inject(kind)
                else:
                    worker.send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
                reach(restarts + 1, lambda: session.counters().restarts)
            reach(max(given.frames, made() + session.parallel), made)
        finally:
            stop.set()
        results = sum((player.result() for player in players), results)
        figures = {"faults": Counter(kinds), "generated": made(), "seconds": time.perf_counter() - began}
        figures |= {"frames": results.total(), "changed": results[False]}
        for name, sizes in zip(("host", "worker", "gpu"), zip(*memory, strict=True), strict=True):
            figures[f"{name}_mib"] = [size >> 20 for size in sizes[:: max(1, len(sizes) // 10)]]
        return figures | describe(session)


def watts_after(seconds: float) -> float | None:
    """The card reports its mean over the last second or so."""
    time.sleep(seconds)
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=power.draw", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()
    return float(answer) if answer.replace(".", "").isdigit() else None


def idle(given: argparse.Namespace) -> Figures:
    """The GPU's longest idle gap, and its power, behind a consumer that takes 30 ms for a frame."""
    figures: Figures = {"changed": 0}
    for name, milliseconds in {"off": None, "keep_warm_5_ms": 5, "keep_warm_0_ms": 0}.items():
        clip = Clip(given.model, given.size, given.backend, keep_warm=name != "off", keep_warm_ms=milliseconds)
        with clip.session as session, ThreadPoolExecutor(1) as thread:
            session.measure()
            end = time.perf_counter() + given.seconds
            while time.perf_counter() < end:
                clip.render(next(clip.numbers), digest=False)
                time.sleep(0.03)
            figures["changed"] += clip.is_changed(next(clip.numbers))
            gap = session.measure().get("longest_idle_ms")
            # Power comes second, since a query can itself hold up the driver.
            watts = thread.submit(watts_after, 0.5)
            while not watts.done():
                clip.render(next(clip.numbers), digest=False)
                time.sleep(0.03)
            figures[name] = {"longest_idle_ms": gap, "watts": watts.result()} | describe(clip.session)
    return figures


class _GridFromInput(rife._Warper):
    def __init__(self, g: GraphBuilder, x: str, size: None) -> None:
        self._g, self._row, self._column, self._pitch = g, g.channels(x, 7, 9), g.constant(0), g.channels(x, 9, 11)


def rife46(given: argparse.Namespace) -> Figures:
    """Write RIFE 4.6 with seeded weights, in the form that takes its grid as four further input planes."""
    network = load_network(weights.seeded_rife(given.folder / "4.6.safetensors", "4.6"))
    assert isinstance(network, rife.RifeNetwork)
    g = GraphBuilder()
    with patch.object(rife, "_Warper", _GridFromInput):
        y = network.emit(g, g.input("input", [1, 11, "height", "width"]), None)
    given.onnx.write_bytes(g.model({"output": (y, [1, 3, "height", "width"])}).SerializeToString())
    return {"onnx": str(given.onnx), **asdict(load_network(given.onnx).description)}


def main() -> int:
    parts = {part.__name__: part for part in (recovery, faults, idle, rife46)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", type=Path, help="for recovery and idle; a seeded RIFE 4.25 if not given")
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--backend", default="tensorrt-rtx")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--frames", type=int, default=10**6, help="to generate between those faults")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, help="seconds until a stop or a stall is noticed")
    parser.add_argument("--seconds", type=float, default=3.0, help="length of each measurement")
    parser.add_argument("--onnx", type=Path, default=Path("rife46.onnx"), help="where rife46 writes")
    given = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    changed = 0
    with tempfile.TemporaryDirectory() as folder:
        given.folder = Path(folder)
        given.model = given.model or weights.seeded_rife(given.folder / "4.25.safetensors", "4.25")
        for name in given.parts:
            figures = parts[name](given)
            changed += figures.get("changed", 0)
            print(json.dumps({"version": 1, "part": name} | figures), flush=True)
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
