"""Chooses a model's form, precision and tiles: the fastest that fits the GPU, is deterministic, and is right."""

import gc
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest

from vstrt.backends.base import DeviceError
from vstrt.backends.cuda.context import Context, Stream
from vstrt.backends.cuda.device.driver import TooLarge
from vstrt.backends.cuda.engine.tiled import Tiled
from vstrt.backends.cuda.fitting.check import LEAST_DB, recent_network
from vstrt.backends.cuda.fitting.choice import fused_form, fused_plans, program_of, why_whole
from vstrt.backends.cuda.fitting.verdicts import Candidate, Form, Unfit, Verdicts
from vstrt.cache import CacheEntry
from vstrt.errors import UsageError, VstrtError
from vstrt.log import log
from vstrt.models.description import Description
from vstrt.models.lowering.program import Result
from vstrt.stages.job import Job
from vstrt.stages.stage import Stage
from vstrt.stages.tiles import VOLUME_LIMIT, Limits, TilePlan, plan_tiles, shrinking

__all__ = ["Fitting", "Form"]

_LADDERS = {"auto": ("fp16", "mixed", "fp32"), "fp16": ("fp16",), "fp32": ("fp32",)}
_LADDERS["int8"] = "int8", *_LADDERS["auto"]
_NAMES = {"int8": "INT8", "fp16": "FP16", "mixed": "FP32 with FP16 convolutions", "fp32": "FP32"}
_MOST_ATTEMPTS = 7
_MOST_CRASHES = 2
"""One may be the machine's fault."""
_CLEAR_WIN = 1.03
"""The whole form must be so much faster, since less is noise."""
_VOLUME_FREE_RELEASES = ((1, 5), (1, 6))
_VOLUME_FREE_OPERATORS = {"Conv", "Resize", "Concat", "Add", "Mul", "Min", "Relu", "LeakyRelu", "Constant"}
"""TensorRT-RTX was seen to run these on tensors past the volume limit."""


class Fitting:
    """One model of a job. After `fit`, it has a `form` with its `form_name`, a `plan` and a `precision`."""

    form: Form
    form_name: str
    plan: TilePlan
    precision: str

    def __init__(self, context: Context, job: Job, stage: Stage, extra_padding: int) -> None:
        model = stage.model
        self._context, self._options, self.model, self._extra_padding = context, job.options, model, extra_padding
        self._name, self._frame = model.path.name, stage.size
        self._network = None if model.is_engine else recent_network(model)
        self._interpolates = stage.takes_pairs
        self.milliseconds: dict[str, float] = {}
        """What `Verdicts.milliseconds` found, if there was a choice."""

    @property
    def shape(self) -> str:
        return f"1x{self.model.description.in_channels}x{self.plan.y.size}x{self.plan.x.size}"

    def likely_squares(self) -> Result | None:
        """How its result will lie if there is memory for the fused form in one piece; see `Picture`."""
        network, plan = self._network, self._plan(Limits(None))
        if network is None or network.description.interpolates or plan.count > 1 or why_whole(network, plan):
            return None
        return program_of(network, plan.size).result

    def fit(self, stream: Stream, room: int, use: Callable[[Form], None]) -> None:
        """Find a form whose inner tensors take about `room` bytes at most, and for which `use` finds memory too."""
        ladder = _LADDERS[self._options.precision] if self._network else ("fp16",)
        if self._options.precision == "int8" and not self._can_narrow():
            ladder = tuple(precision for precision in ladder if precision != "int8")
        for precision, wider in zip_longest(ladder, ladder[1:]):
            self.precision = precision
            self._verdicts = Verdicts(stream, self.model, self._network, precision)
            try:
                if wider and self._verdicts.overflow.read() is not None:
                    raise Unfit("gave NaN or infinity for a frame")
                if precision == "int8":
                    self._fit_eight_bits(stream, room, use)
                else:
                    element_bytes = 2 if precision == "fp16" else 4
                    self._fit_either_form(stream, Limits(self._volume_limit(), room, element_bytes), use)
                break
            except Unfit as fault:
                problem = f"{self._name} {fault}" + f" in {_NAMES[precision]}" * bool(self._network)
            if not wider:
                raise VstrtError(f"{problem}; {self._cure()}")
            log.warning("%s, so it runs in %s", problem, _NAMES[wider])
        if self._network is None and self.model.description.interpolates:
            self._recommend_the_model_once()

    def overflow_error(self) -> Exception:
        """What to raise for a frame that gave NaN twice. A `DeviceError` has it made by a worker that goes wider."""
        if self._network and self._options.precision in ("auto", "int8") and self.precision != "fp32":
            self._verdicts.overflow.write(b"")
            return DeviceError(f"{self._name} gave NaN or infinity in {_NAMES[self.precision]}")
        cure = self._cure() + " --precision fp32" * self.model.is_engine
        return VstrtError(f"{self._name} gave NaN or infinity; {cure}")

    def _cure(self) -> str:
        if self._network is None:
            return "pass the ONNX file or checkpoint, or rebuild the engine from it with vstrt build"
        if self.precision == "fp32":
            return "try backend cpu, or another release of TensorRT"
        return "use precision auto or fp32 in place of FP16"

    def _recommend_the_model_once(self) -> None:
        told = CacheEntry("checks", "recommended", self.model.digest)
        if told.read() is None:
            log.warning(
                "%s is a ready engine; RIFE is several times faster from its ONNX file or checkpoint", self._name
            )
            told.write(b"")

    def _can_narrow(self) -> bool:
        """Whether it gains by eight bits. If not, the log says why."""
        if self._network is None or _asked_form() == "whole":
            why = "is a ready engine" if self._network is None else "runs whole"
            log.warning("%s %s, so it does not run in INT8", self._name, why)
            return False
        from vstrt.backends.cuda.fitting.eight_bit import eight_bit_choice  # It brings onnx.

        self._eight_bits = eight_bit_choice(self._network, self._name, self._plan(Limits(None)), self._context.progress)
        if obstacle := self._eight_bits.obstacle:
            log.warning("%s runs in FP16 and not in INT8, as %s", self._name, obstacle)
        return not obstacle

    def _fit_eight_bits(self, stream: Stream, room: int, use: Callable[[Form], None]) -> None:
        """No rival is timed, so that every worker gives the same frames."""
        if not self._fit_fused(stream, room, lambda: None, use):
            raise Unfit("cannot be used")
        log.info("%s %s", self._name, self._eight_bits.summary)

    def _fit_either_form(self, stream: Stream, limits: Limits, use: Callable[[Form], None]) -> None:
        if self._fit_fused(stream, limits.max_bytes, partial(self._rival, limits), use):
            return
        gc.collect()
        try:
            self._fit_whole(limits, use)
        except (Unfit, VstrtError) as fault:
            if not self._whole_is_faster() or not self._fit_fused(stream, limits.max_bytes, lambda: None, use):
                raise
            log.warning("%s runs fused, since the faster whole form cannot be used: %s", self._name, fault)

    def _fit_fused(
        self, stream: Stream, room: int | None, rival: Callable[[], Candidate | None], use: Callable[[Form], None]
    ) -> bool:
        """False if there is no such form, if it fails in any way, or if its rival is faster."""
        failure = None
        # Our kernels have no limit on a tensor's volume.
        for plan in islice(self._fused_plans(Limits(None, room)), _MOST_ATTEMPTS):
            if failure:
                log.info("the fused form of %s failed (%s); trying smaller tiles", self._name, failure)
            try:
                return self._try_fused(stream, self._fused(plan), rival(), use)
            except TooLarge as error:
                failure = str(error)
            gc.collect()  # The failed attempt's memory must be free for the next.
        if failure:
            log.warning("the fused form of %s failed (%s)%s", self._name, failure, self._instead)
        return False

    def _try_fused(
        self, stream: Stream, fused: Candidate, rival: Candidate | None, use: Callable[[Form], None]
    ) -> bool:
        record = self._verdicts.crashes(fused)
        crashes = len(record.read() or b"")
        try:
            if crashes >= _MOST_CRASHES:
                raise Unfit(f"has crashed {crashes} times (delete {record.path} to try it again)")
            if rival:
                self.milliseconds = self._verdicts.milliseconds(fused, rival)
                rival.open.cache_clear()
                stream.raw.synchronize()
                if self._whole_is_faster():
                    times = "{whole:.3g} ms a frame, against {fused:.3g} fused".format_map(self.milliseconds)
                    log.info("%s runs whole, which is faster on this GPU: %s", self._name, times)
                    return False
            least_db = self._eight_bits.check_db if self.precision == "int8" else LEAST_DB
            self._verdicts.require(fused, self._options.streams, least_db)
            self._adopt(fused, use)
            return True
        except Unfit as fault:
            problem = str(fault)
        except (DeviceError, VstrtError) as error:
            problem = f"failed ({error})"
            try:
                stream.raw.synchronize()
            except DeviceError:  # The device is lost to this process, and the next must know why.
                record.write(bytes(crashes + 1))
                raise error from None
            if isinstance(error, TooLarge):
                raise
        log.warning("the fused form of %s %s%s", self._name, problem, self._instead)
        return False

    @property
    def _instead(self) -> str:
        return " in INT8" if self.precision == "int8" else ", so it runs whole"

    def _whole_is_faster(self) -> bool:
        times = self.milliseconds
        return self.precision == "fp16" and "whole" in times and _CLEAR_WIN * times["whole"] < times["fused"]

    def _fit_whole(self, limits: Limits, use: Callable[[Form], None]) -> None:
        failure = None
        for plan in islice(shrinking(self._engine_plan, self.model.description, limits), _MOST_ATTEMPTS):
            if failure:
                log.warning("%s; trying smaller tiles", failure)
            try:
                self._verdicts.require(whole := self._whole(plan), self._options.streams)
                return self._adopt(whole, use)
            except TooLarge as error:
                failure = f"{self._name} failed at {plan.x.size}x{plan.y.size}: {error}"
            del whole
            gc.collect()  # The failed attempt's memory must be free for the next.
        raise VstrtError(f"{failure}; free some GPU memory, or try backend cpu")

    def _adopt(self, candidate: Candidate, use: Callable[[Form], None]) -> None:
        use(candidate.open())
        self.form, self.form_name, self.plan = candidate.open(), candidate.name, candidate.plan
        if self.plan.count > 1:
            log.info("%s runs in %d tiles of %dx%d", self._name, self.plan.count, *self.plan.size)
            if candidate.name == "whole" and self.model.description.takes_means:
                log.warning(
                    "each tile of %s takes its own mean, as it runs whole; that can show as patches", self._name
                )

    def _fused_plans(self, limits: Limits) -> Iterator[TilePlan]:
        network, is_rife = self._network, self.model.description.interpolates
        # Fused RIFE takes two frames, and not the planes that a caller has stacked.
        may_fuse = self.precision in ("int8", "fp16") and _asked_form() != "whole"
        if network and may_fuse and is_rife == self._interpolates:
            yield from fused_plans(network, self._plan, limits)

    def _fused(self, plan: TilePlan) -> Candidate:
        context, network, label = self._context, self._network, self._label(plan)
        assert network
        narrow = self._eight_bits.applied_to if self.precision == "int8" else None
        return Candidate("fused", plan, lambda: fused_form(context, label, network, plan, narrow))

    def _rival(self, limits: Limits) -> Candidate | None:
        """The whole form, unless it would need tiles whose seams change the picture."""
        try:
            plan = self._engine_plan(limits)
        except VstrtError:
            return None
        is_exact = plan.count == 1 or self.model.description.receptive_field is not None
        return self._whole(plan) if is_exact and not _asked_form() else None

    def _whole(self, plan: TilePlan) -> Candidate:
        context, network = self._context, self._network

        def make() -> Form:
            from vstrt.backends.cuda.engine.engine_files import engine_graph, read_engine  # It brings onnx.

            if network is None:
                engine = read_engine(context.runtime, context.gpu, self.model.path)
            else:
                engine = context.engine(engine_graph(network, plan.size, self.precision), self._label(plan))
            return Tiled(context, engine, self.model.description, plan)

        return Candidate("whole", plan, make)

    def _label(self, plan: TilePlan) -> str:
        return f"{self._name} at {plan.x.size}x{plan.y.size}"

    def _engine_plan(self, limits: Limits) -> TilePlan:
        """An engine's tiles share no means, so no overlap makes them agree, and they are cross-faded."""
        return self._plan(limits, replace(self.model.description, field_past_means=None))

    def _plan(self, limits: Limits, description: Description | None = None) -> TilePlan:
        tile, overlap = self._options.tile, self._options.overlap
        if self._network is None:
            limits = replace(limits, max_bytes=None)  # An engine does not say what it needs until it is asked.
        return plan_tiles(
            description or self.model.description,
            *self._frame,
            limits,
            tile=tile,
            overlap=overlap,
            extra_padding=self._extra_padding,
        )

    def _volume_limit(self) -> int | None:
        runtime, (width, height) = self._context.runtime, self._frame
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


def _asked_form() -> str:
    form = os.environ.get("VSTRT_FORM", "").strip().lower()
    if form not in ("", "fused", "whole"):
        raise UsageError(f"VSTRT_FORM must be fused or whole, not {form!r}")
    return form
