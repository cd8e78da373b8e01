"""Every stage on the CPU, with ONNX Runtime and NumPy. The GPU is tested against this."""

import platform
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable
from functools import partial
from itertools import product
from mmap import mmap

import numpy as np
import onnx
import onnxruntime

from vstrt.backends.base import Backend, Progress, Runner, Wait
from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour, from_image, loses_depth, luma_weights, to_image
from vstrt.frames.format import Image
from vstrt.frames.resample import resize
from vstrt.models.loading import network_of
from vstrt.models.onnx.session import CpuSession
from vstrt.stages import protect as overlays
from vstrt.stages.color_fix import fix_colour
from vstrt.stages.halving import by_halving
from vstrt.stages.inputs import cut_tile, sample_input
from vstrt.stages.job import Job, Request, SharedFrame, Stage
from vstrt.stages.tiles import Limits, plan_tiles
from vstrt.timeline.recent import Recent

# Fixed, so that every machine cuts the same tiles. RIFE gets more, as it cannot follow motion out of a tile.
_MEMORY_BUDGET = {"image": 1 << 30, "rife": 4 << 30}
_KEPT_BYTES = 1 << 30
_MOST_KEPT = 16
"""Results of one stage, beside those of a window. Front ends ask out of order by about as many frames."""


def run_graph(graph: onnx.ModelProto, x: Image) -> Image:
    """The output of a graph for its one input, both 1 x C x H x W."""
    return CpuSession(graph).run(x)[0]


class _TiledModel:
    """A model for frames of one size."""

    def __init__(self, stage: Stage, job: Job, progress: Progress, extra_padding: int) -> None:
        model = stage.model
        self._name, self._description = model.path.name, model.description
        if model.is_engine:
            raise VstrtError(
                f"{self._name} is a TensorRT engine, which the CPU cannot run; "
                "pass the ONNX file or checkpoint that it was built from"
            )
        progress(f"loading {self._name}", None)
        self._plan = plan_tiles(
            model.description,
            *stage.size,
            Limits(max_bytes=_MEMORY_BUDGET[model.description.kind], element_bytes=4),
            tile=job.options.tile,
            overlap=job.options.overlap,
            extra_padding=extra_padding,
        )
        self._session = CpuSession(network_of(model).graph(self._plan.size), self._name)
        self.shape = f"1x{model.description.in_channels}x{self._plan.y.size}x{self._plan.x.size}"

    def __call__(self, image: Image) -> Image:
        x, y, scale = self._plan.x, self._plan.y, self._description.scale
        if self._plan.count == 1:
            return self._tile(image, 0, 0)
        total = np.zeros((self._description.out_channels, y.length * scale, x.length * scale), np.float32)
        for (row, top), (column, left) in product(enumerate(y.starts), enumerate(x.starts)):
            tile = self._tile(image, left, top)
            _, height, width = tile.shape
            tile *= y.weights(row, scale)[:height, None] * x.weights(column, scale)[:width]
            total[:, top * scale :, left * scale :][:, :height, :width] += tile
        return total

    def warm(self) -> None:
        self._session.run(sample_input(self._description, self._plan.size)[None])

    def _tile(self, image: Image, left: int, top: int) -> Image:
        """The part of a tile's result that lies inside the frame."""
        _, height, width = image.shape
        scale = self._description.scale
        tile = cut_tile(self._description, image, left, top, self._plan.size)
        result = self._session.run(tile[None])[0][0, :, : (height - top) * scale, : (width - left) * scale]
        if not np.isfinite(result).all() and np.isfinite(tile).all():
            raise VstrtError(f"{self._name} gives NaN or infinity even in FP32; the file is damaged, so get it again")
        return result


class _CpuRunner(Runner):
    def __init__(self, job: Job, memory: mmap, progress: Progress, extra_padding: int) -> None:
        self._job, self._memory = job, memory
        self._models = [_TiledModel(stage, job, progress, extra_padding) for stage in job.stages]
        self._kept: dict[int, OrderedDict[Hashable, Image]] = {index: OrderedDict() for index in job.kept}
        self._parted: Recent[Hashable, overlays.Parted] = Recent(4)
        self._runs: Counter[str] = Counter()
        self._times: dict[str, float] = {}
        self._last_lap = 0.0
        self.shape = ", ".join(model.shape for model in self._models)

    def submit(self, request: Request) -> Wait:
        return lambda: self._make(request)

    def warm(self) -> Wait:
        def wait() -> None:
            for model in self._models:
                model.warm()

        return wait

    def measure(self) -> dict[str, float]:
        return {f"runs of {name}": count for name, count in self._runs.items()}

    def profile(self, request: Request) -> dict[str, float]:
        self._make(request)
        return self._times

    def _lap(self, step: str) -> None:
        now = time.perf_counter()
        self._times[step], self._last_lap = self._times.get(step, 0.0) + (now - self._last_lap) * 1000, now

    def _make(self, request: Request) -> None:
        job, output = self._job, self._job.output
        self._times, self._last_lap = {}, time.perf_counter()
        if request.right is None:
            image = self._after(job.per_source, request.left)
        else:
            image = self._interpolate(request.left, request.right, request.t)
        for index in range(job.per_source + 1, len(job.stages)):
            image = self._run(index, image, request.left.colour)
        if image.shape[1:] != (output.height, output.width):
            image = resize(image, output.width, output.height)
            self._lap("resize")
        from_image(
            image, output, request.colour, output.view(self._memory, request.output), loses_depth(job.source, output)
        )
        self._lap("to planes")

    def _interpolate(self, left: SharedFrame, right: SharedFrame, t: float) -> Image:
        stage = self._job.stages[self._job.per_source]
        parts = [self._parted.get(side.row, partial(self._part, side)) for side in (left, right) if stage.protect]
        first, second = [it.behind for it in parts] or (self._after(self._job.per_source, it) for it in (left, right))
        image = self._between(first, second, t, left.colour)
        if stage.ensemble:
            image = (image + self._between(second, first, 1 - t, left.colour)) / 2
        if parts:
            overlays.put_back(image, parts[0], parts[1], t)
            self._lap("protect")
        return image

    def _part(self, frame: SharedFrame) -> overlays.Parted:
        window = [frame.moved(steps) for steps in overlays.WINDOW]
        pictures = [self._after(self._job.per_source, each) for each in window]
        lumas = list(map(overlays.luma_of, pictures, (luma_weights(each.colour) for each in window)))
        parted = overlays.part(pictures[overlays.WINDOW.index(0)], lumas, len(frame.earlier), len(frame.later))
        self._lap("protect")
        return parted

    def _between(self, left: Image, right: Image, t: float, colour: Colour) -> Image:
        index, made = self._job.per_source, list[Image]()

        def interpolate(a: Image, b: Image, moment: float = 0.5) -> None:
            made[:] = [self._run(index, np.concatenate([a, b, np.full_like(a[:1], moment)]), colour)]

        if (model := self._job.stages[index].model).description.halves_only:
            by_halving(model, left, right, t, interpolate, lambda _: made[0])
        else:
            interpolate(left, right, t)
        return made[0]

    def _after(self, stages: int, frame: SharedFrame) -> Image:
        """A source frame's picture after the first so many stages."""
        job, kept, key = self._job, self._kept.get(stages, OrderedDict()), self._job.behind(stages, frame)
        if key in kept:
            kept.move_to_end(key)
            return kept[key]
        if stages:
            window = [self._after(stages - 1, frame.moved(steps)) for steps in job.stages[stages - 1].window]
            image = self._run(stages - 1, np.concatenate(window), frame.colour)
        else:
            image = to_image(job.source.view(self._memory, frame.offset), job.source, frame.colour)
            self._lap("to RGB")
        kept[key] = image
        if len(kept) > 2 + sum(job.reach) + min(_MOST_KEPT, _KEPT_BYTES // image.nbytes):
            kept.popitem(last=False)
        return image

    def _run(self, index: int, image: Image, colour: Colour) -> Image:
        stage, model = self._job.stages[index], self._models[index]
        is_luma = stage.model.description.in_channels < len(image)
        made = _through_luma(model, image, colour) if is_luma else model(image)
        self._runs[stage.name] += 1
        self._lap(stage.name)
        if stage.color_fix:
            made = fix_colour(image[3 * stage.window.index(0) :][:3], made)
            self._lap("color_fix")
        return made


def _through_luma(model: _TiledModel, rgb: Image, colour: Colour) -> Image:
    """Luma from a one-channel model, and colour from a plain resize."""
    weights = luma_weights(colour).astype(np.float32)
    luma = model(np.einsum("c,chw->hw", weights, rgb)[None])
    plain = resize(rgb, luma.shape[2], luma.shape[1])
    result: Image = plain + (luma - np.einsum("c,chw->hw", weights, plain))
    return result


class CpuBackend(Backend):
    """Always FP32, whatever `precision` says."""

    name = "cpu"

    def __init__(self) -> None:
        self.version = onnxruntime.__version__
        self.device_name = f"CPU ({platform.machine()})"

    def open(self, job: Job, memory: mmap, progress: Progress, extra_padding: int = 0) -> Runner:
        return _CpuRunner(job, memory, progress, extra_padding)
