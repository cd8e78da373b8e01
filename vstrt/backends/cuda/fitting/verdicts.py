"""What has been found out about a model on this GPU. Each finding is cached under all that shapes it."""

import json
import logging
import math
import os
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any

from vstrt.backends.base import DeviceError
from vstrt.backends.cuda.context import Stream
from vstrt.backends.cuda.device.nvrtc import compiler_version
from vstrt.backends.cuda.fitting.check import LEAST_DB, agreement
from vstrt.backends.cuda.fitting.estimate import engine_ms, measure_rates
from vstrt.backends.cuda.fitting.trial import Trial
from vstrt.backends.cuda.form import SIZE_CLASSES, ImageForm, RifeForm, size_class
from vstrt.cache import CacheEntry, source_digest
from vstrt.errors import VstrtError
from vstrt.models.description import ModelFile, Network
from vstrt.stages.tiles import TilePlan

log = logging.getLogger("vstrt.backends")

type Form = RifeForm | ImageForm

SHAPING_FOLDERS = ("backends", "frames", "models", "stages")
"""They hold the code that reads, rewrites, runs and checks a model."""
_OVERFLOW = "overflow 2"
"""Records of version 1 were written for faults that did not come again, too, so they are not read."""


class Unfit(Exception):
    """A form must not be used. The message follows the model's name."""


class Candidate:
    """A form, named fused or whole, that is opened only when it is needed."""

    def __init__(self, name: str, plan: TilePlan, make: Callable[[], Form]) -> None:
        self.name, self.plan, self.open = name, plan, cache(make)


@cache
def _software() -> tuple[object, ...]:
    code = source_digest(*SHAPING_FOLDERS)
    return code, compiler_version(), metadata.version("onnx"), os.environ.get("NVIDIA_TF32_OVERRIDE")


class Verdicts:
    """For one model at one precision. A ready engine has no `network`."""

    def __init__(self, stream: Stream, model: ModelFile, network: Network | None, precision: str) -> None:
        self._stream, self._model, self._network, context = stream, model, network, stream.context
        identity = model.digest, model.flow_scale, precision, str(context.runtime), context.gpu.name
        self.overflow = CacheEntry("checks", _OVERFLOW, *identity)
        """It is there if a frame gave NaN or infinity twice."""
        self._key = *identity, model.description, context.gpu.driver, context.cuda_graph, *_software()

    def crashes(self, candidate: Candidate) -> CacheEntry:
        """It has a byte for each time that the form brought the device down."""
        return self._entry("crashes", candidate)

    def require(self, candidate: Candidate, streams: int | None) -> None:
        """Raise `Unfit` unless the form gives the same result every time, and one that is near the reference.

        The fused form has the same kernels at every size. Once they have passed at one of this class or a larger
        one, only the far corner is checked. An engine is another program at each size.
        """
        classes = range(size_class(candidate.plan.size), SIZE_CLASSES)
        passes = [CacheEntry("checks", f"passed on {streams} streams", *self._key, each) for each in classes]

        def judge() -> str | None:
            trial, is_fused = self._trial(candidate), candidate.name == "fused"
            if deep := not is_fused or all(each.read() is None for each in passes):
                differing, repeats = trial.differing_repeats(streams)
                log.debug("%d of %d repeats of %s differ", differing, repeats, self._model.path.name)
                if differing:
                    return f"gave another result for the same input in {differing} of {repeats} runs"
            if self._network is None:
                return None
            score = agreement(trial, self._network, candidate.plan, deep=deep)
            log.debug("%s is %.1f dB from the reference", self._model.path.name, score)
            if not score >= LEAST_DB:
                return f"is only {score:.0f} dB from its reference" if score > -math.inf else "gives NaN or infinity"
            if is_fused and deep:
                passes[0].write(b"")
            return None

        if fault := self._found(self._entry(f"verdict on {streams} streams", candidate), "checking", judge):
            raise Unfit(fault)

    def milliseconds(self, fused: Candidate, whole: Candidate) -> dict[str, float]:
        """For a frame of the first size that came of this class: `fused`, `estimate` for the whole form, and `whole`.

        The whole form is built and timed only if by the estimate it could win, and is missing if it could not be run.
        """

        def race() -> dict[str, float]:
            assert self._network
            estimate = whole.plan.count * engine_ms(self._network.graph(whole.plan.size), measure_rates(self._stream))
            times = {"fused": self._trial(fused).milliseconds(), "estimate": estimate}
            try:
                if times["fused"] > estimate:
                    times["whole"] = self._trial(whole).milliseconds()
            except (DeviceError, VstrtError) as error:
                log.debug("the whole form of %s cannot be timed: %s", self._model.path.name, error)
            log.debug("ms a frame of %s: %s", self._model.path.name, times)
            return times

        tiles = [(size_class(each.plan.size), each.plan.count > 1) for each in (fused, whole)]
        entry = CacheEntry("checks", "times", *self._key, tiles)
        times: dict[str, float] = self._found(entry, "timing the forms of", race)
        return times

    def _trial(self, candidate: Candidate) -> Trial:
        plan = candidate.plan
        return Trial(self._stream, candidate.open(), self._model.description, (plan.x.length, plan.y.length))

    def _entry(self, subject: str, candidate: Candidate) -> CacheEntry:
        return CacheEntry("checks", subject, *self._key, candidate.name, candidate.plan)

    def _found(self, entry: CacheEntry, doing: str, find: Callable[[], object]) -> Any:
        progress, step = self._stream.context.progress, f"{doing} {self._model.path.name}"

        def make() -> bytes:
            progress(step, None)
            return json.dumps(find()).encode()

        return json.loads(entry.get(make, lambda: progress(f"waiting for another process that is {step}", None)))
