"""Chooses a model's form, precision and tiles: the fastest that fits the GPU and agrees with the reference."""

import gc
import logging
import math
import os
from collections.abc import Callable
from dataclasses import replace

from vstrt.backends.base import DeviceError
from vstrt.backends.cuda.cache import Entry
from vstrt.backends.cuda.check import LEAST_DB, agreement
from vstrt.backends.cuda.driver import TooLarge
from vstrt.backends.cuda.engine_files import engine_graph, read_engine
from vstrt.backends.cuda.fused import FusedCompact, FusedRife, can_fuse
from vstrt.backends.cuda.nvrtc import sources
from vstrt.backends.cuda.tiled import Tiled
from vstrt.backends.cuda.workshop import Lane, Workshop
from vstrt.errors import VstrtError
from vstrt.models.compact import CompactNetwork
from vstrt.models.description import ModelFile
from vstrt.models.loading import load_network
from vstrt.models.rife import RifeNetwork
from vstrt.plan.job import Job
from vstrt.plan.tiles import VOLUME_LIMIT, Limits, TilePlan, plan_tiles, smaller

log = logging.getLogger("vstrt.backends")

type Form = FusedRife | FusedCompact | Tiled

_LADDERS = {"auto": ("fp16", "mixed", "fp32"), "fp16": ("fp16",), "fp32": ("fp32",)}
_NAMES = {"fp16": "FP16", "mixed": "FP32 with FP16 convolutions", "fp32": "FP32"}
_MOST_ATTEMPTS = 7
_VOLUME_FREE_RELEASES = ((1, 5), (1, 6))
_VOLUME_FREE_OPERATORS = {"Conv", "Resize", "Concat", "Add", "Mul", "Min", "Relu", "LeakyRelu", "Constant"}
"""TensorRT-RTX was seen to run these on tensors past the volume limit."""


class Fitting:
    """One model of a job. After `fit`, it has a `form`, a `plan` and a `precision`."""

    form: Form
    plan: TilePlan
    precision: str

    def __init__(self, shop: Workshop, job: Job, model: ModelFile, nudge: int) -> None:
        self._shop, self._options, self.model, self._nudge = shop, job.options, model, nudge
        self._name, self._frame = model.path.name, (job.source.width, job.source.height)
        self._network = None if model.is_engine else load_network(model.path, model.flow_scale)

    @property
    def shape(self) -> str:
        return f"1x{self.model.description.in_channels}x{self.plan.y.size}x{self.plan.x.size}"

    def fit[T](self, lane: Lane, room: int, use: Callable[[Form], T]) -> T:
        """Find a form within `room` bytes for which `use` finds memory too, and return what `use` made."""
        ladder = ("fp16",) if self._network is None else _LADDERS[self._options.precision]
        for self.precision in ladder:
            fault = self._overflow().read() if self.precision != ladder[-1] else None
            if fault is None:
                made = self._shrink_until_it_fits(lane, room, use)
                if not isinstance(made, bytes):
                    return made
                fault = made
            problem = f"{self._name} {fault.decode()} in {_NAMES[self.precision]}"
            if self.precision != ladder[-1]:
                log.warning("%s, so it runs in %s", problem, _NAMES[ladder[ladder.index(self.precision) + 1]])
        raise VstrtError(f"{problem}; {self._cure()}")

    def spoilt(self) -> Exception:
        """What to raise for a frame with NaN. A `DeviceError` has it made again, by a worker that goes wider."""
        if self._network and self._options.precision == "auto" and self.precision != "fp32":
            self._overflow().write(b"gave NaN or infinity for a frame")
            return DeviceError(f"{self._name} gave NaN or infinity in {_NAMES[self.precision]}")
        return VstrtError(f"{self._name} gave NaN or infinity; {self._cure()}")

    def _cure(self) -> str:
        if self._network is None:
            return "pass the ONNX file or checkpoint, so that its precision can be chosen"
        if self.precision == "fp32":
            return "try backend cpu, or another release of TensorRT"
        return "use precision auto or fp32 in place of FP16"

    def _identity(self) -> tuple[object, ...]:
        return self.model.digest, self.model.flow_scale, self.precision, str(self._shop.runtime), self._shop.gpu.name

    def _overflow(self) -> Entry:
        return Entry("checks", "overflow", *self._identity())

    def _shrink_until_it_fits[T](self, lane: Lane, room: int, use: Callable[[Form], T]) -> T | bytes:
        """Bytes say how the form failed its check."""
        limits = Limits(self._volume_limit(), room, 2 if self.precision == "fp16" else 4)
        # The fused form of RIFE needs far less than its description says, so it is tried on the whole frame.
        may_fuse = self.precision == "fp16" and self._network is not None
        for _ in range(_MOST_ATTEMPTS):
            is_rife = isinstance(self._network, RifeNetwork)
            self.plan = self._plan(Limits(None) if may_fuse and is_rife else limits)
            fused = bool(
                may_fuse and self._network and self.plan.count == 1 and can_fuse(self._network, self.plan.size)
            )
            if may_fuse and not fused:
                self.plan = self._plan(limits)
            may_fuse = False
            try:
                return self._attempt(lane, use, fused)
            except TooLarge as error:
                failure = f"{self._name} failed at {self.plan.x.size}x{self.plan.y.size}: {error}"
            lane.stream.finish()
            self.__dict__.pop("form", None)
            gc.collect()
            try:
                self._plan(limits := smaller(self.plan, self.model.description, limits))
            except VstrtError:
                break
            log.warning("%s; trying smaller tiles", failure)
        raise VstrtError(f"{failure}; free some GPU memory, or try backend cpu")

    def _plan(self, limits: Limits) -> TilePlan:
        tile, overlap = self._options.tile, self._options.overlap
        if self._network is None:
            limits = replace(limits, max_bytes=None)  # An engine does not say what it needs until it is asked.
        return plan_tiles(self.model.description, *self._frame, limits, tile=tile, overlap=overlap, nudge=self._nudge)

    def _volume_limit(self) -> int | None:
        runtime, (width, height) = self._shop.runtime, self._frame
        if (
            self._network
            and width * height * self.model.description.volume_per_pixel > VOLUME_LIMIT
            and runtime.is_rtx
            and runtime.release in _VOLUME_FREE_RELEASES
            and not os.environ.get("_VSTRT_KEEP_VOLUME_LIMIT")
            and {node.op_type for node in self._network.graph(None).graph.node} <= _VOLUME_FREE_OPERATORS
        ):
            return None
        return VOLUME_LIMIT

    def _attempt[T](self, lane: Lane, use: Callable[[Form], T], fused: bool) -> T | bytes:
        shop, network, plan = self._shop, self._network, self.plan
        label = f"{self._name} at {plan.x.size}x{plan.y.size}"
        engine_key = ""
        if fused and isinstance(network, RifeNetwork):
            self.form = FusedRife(shop, label, network, self._frame, plan.size)
        elif fused and isinstance(network, CompactNetwork):
            self.form = FusedCompact(shop, label, network, self._frame, plan.size)
        else:
            engine = (
                shop.engine(engine_graph(network, plan.size, self.precision), label)
                if network
                else read_engine(shop.runtime, shop.gpu, self.model.path)
            )
            self.form, engine_key = Tiled(shop, engine, self.model.description, plan), engine.key
        if network:

            def check() -> bytes:
                shop.progress(f"checking {label} against the CPU", None)
                score = agreement(lane, self.form, network, plan)
                log.debug("%s is %.1f dB from the reference", label, score)
                if score >= LEAST_DB:
                    return b""
                return b"gives NaN or infinity" if score == -math.inf else b"is only %.0f dB from its reference" % score

            entry = Entry("checks", *self._identity(), plan, engine_key, shop.gpu.driver, *sources().values())
            if fault := entry.get(check, lambda: shop.progress(f"waiting for another process to check {label}", None)):
                return fault
        if plan.count > 1:
            log.info("%s runs in %d tiles of %dx%d", self._name, plan.count, *plan.size)
        return use(self.form)
