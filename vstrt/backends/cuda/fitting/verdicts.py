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
from vstrt.backends.cuda.fitting.trial import Trial
from vstrt.backends.cuda.form import ImageForm, RifeForm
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
        """Raise `Unfit` unless the form gives the same result every time, and one that is near the reference."""

        def judge() -> str | None:
            differing, repeats = self._trial(candidate).differing_repeats(streams)
            log.debug("%d of %d repeats of %s differ", differing, repeats, self._model.path.name)
            if differing:
                return f"gave another result for the same input in {differing} of {repeats} runs"
            if self._network is None:
                return None
            score = agreement(self._stream, candidate.open(), self._network, candidate.plan)
            log.debug("%s is %.1f dB from the reference", self._model.path.name, score)
            if score >= LEAST_DB:
                return None
            return f"is only {score:.0f} dB from its reference" if score > -math.inf else "gives NaN or infinity"

        if fault := self._found(self._entry(f"verdict on {streams} streams", candidate), "checking", judge):
            raise Unfit(fault)

    def milliseconds(self, fused: Candidate, whole: Candidate) -> dict[str, float]:
        """For a frame, by the name of the form. The whole one is missing if it could not be run."""

        def race() -> dict[str, float]:
            times = {fused.name: self._trial(fused).milliseconds()}
            try:
                times[whole.name] = self._trial(whole).milliseconds()
            except (DeviceError, VstrtError) as error:
                log.debug("the whole form of %s cannot be timed: %s", self._model.path.name, error)
            return times

        times: dict[str, float] = self._found(self._entry("times", fused, whole), "timing the forms of", race)
        return times

    def _trial(self, candidate: Candidate) -> Trial:
        plan = candidate.plan
        return Trial(self._stream, candidate.open(), self._model.description, (plan.x.length, plan.y.length))

    def _entry(self, subject: str, *candidates: Candidate) -> CacheEntry:
        return CacheEntry("checks", subject, *self._key, [(each.name, each.plan) for each in candidates])

    def _found(self, entry: CacheEntry, doing: str, find: Callable[[], object]) -> Any:
        progress, step = self._stream.context.progress, f"{doing} {self._model.path.name}"

        def make() -> bytes:
            progress(step, None)
            return json.dumps(find()).encode()

        return json.loads(entry.get(make, lambda: progress(f"waiting for another process that is {step}", None)))
