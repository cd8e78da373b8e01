"""What has been found out about a model on this GPU. Each finding is cached under all that shapes it."""

import json
import math
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from vstrt.backends.base import DeviceError
from vstrt.backends.cuda.context import Stream
from vstrt.backends.cuda.device.nvrtc import compiler_version
from vstrt.backends.cuda.fitting.check import LEAST_DB, agreement, prepare_reference
from vstrt.backends.cuda.fitting.estimate import Cost, engine_cost, measure_rates
from vstrt.backends.cuda.fitting.trial import Trial
from vstrt.backends.cuda.form import ImageForm, RifeForm, size_class
from vstrt.cache import CacheEntry, install_stamp, source_digest
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.models.description import ModelFile, Network
from vstrt.stages.tiles import Axis, TilePlan

type Form = RifeForm | ImageForm

SHAPING_FOLDERS = ("backends", "frames", "models", "stages")
"""They hold the code that reads, rewrites, runs and checks a model."""
_REPEAT_SECONDS, _BRIEF_SECONDS = 0.8, 0.05
_OWN_KERNELS = "trial.cu", "rates.cu", "images.cu"
_OVERFLOW = "overflow 2"
"""Records of version 1 were written for faults that did not come again, too, so they are not read."""


class Unfit(Exception):
    """A form must not be used. The message follows the model's name."""


class Candidate:
    """A form, named fused or whole, that is opened only when it is needed."""

    def __init__(self, name: str, plan: TilePlan, make: Callable[[], Form]) -> None:
        self.name, self.plan, self.open = name, plan, cache(make)


def _software() -> tuple[object, ...]:
    code = source_digest(*SHAPING_FOLDERS)
    return code, compiler_version(), install_stamp("onnx"), os.environ.get("NVIDIA_TF32_OVERRIDE")


class Verdicts:
    """For one model at one precision. A ready engine has no `network`."""

    def __init__(self, stream: Stream, model: ModelFile, network: Network | None, precision: str) -> None:
        self._stream, self._model, self._network, context = stream, model, network, stream.context
        identity = model.digest, model.flow_scale, precision, str(context.runtime), context.gpu.name
        self.overflow = CacheEntry("checks", _OVERFLOW, *identity)
        """It is there if a frame gave NaN or infinity twice."""
        self._key = *identity, model.refines, model.description, context.gpu.driver, context.cuda_graph, *_software()

    def crashes(self, candidate: Candidate) -> CacheEntry:
        """It has a byte for each time that the form brought the device down."""
        return self._entry("crashes", candidate)

    def require(self, candidate: Candidate, streams: int | None, least_db: float = LEAST_DB) -> None:
        """Raise `Unfit` unless the form gives the same result every time, and one that is near the reference.

        An engine is another program at each size, and is checked deeply. The fused form is, once. After that a larger
        class of sizes is repeated briefly, and any other new size has only its far corner checked.
        """
        if candidate.name == "fused" and self._model.description.takes_means and candidate.plan.count > 1:
            # Its means are of the whole frame, which the CPU cannot be given. So the frame is one tile.
            one_tile = TilePlan(*(Axis(side, side) for side in candidate.plan.size))
            candidate = Candidate(candidate.name, one_tile, candidate.open)
        proof = CacheEntry("checks", f"largest class that passed on {streams} streams", *self._key)
        network, plan, is_fused = self._network, candidate.plan, candidate.name == "fused"
        proven = int(proof.read() or -1) if is_fused else -1
        deep, is_larger = proven < 0, proven < size_class(plan.size)

        def judge() -> str | None:
            trial = self._trial(candidate)
            if network and deep:
                threading.Thread(target=partial(prepare_reference, network, plan, deep=True), daemon=True).start()
            if is_larger:
                differing, repeats = trial.differing_repeats(streams, _REPEAT_SECONDS if deep else _BRIEF_SECONDS)
                log.debug("%d of %d repeats of %s differ", differing, repeats, self._model.path.name)
                if differing:
                    return f"gave another result for the same input in {differing} of {repeats} runs"
            if network is None:
                return None
            score = agreement(trial, network, plan, deep=deep, least=least_db)
            log.debug("%s is %.1f dB from the reference", self._model.path.name, score)
            if not score >= least_db:
                return f"is only {score:.0f} dB from its reference" if score > -math.inf else "gives NaN or infinity"
            if is_fused and is_larger:
                proof.write(b"%d" % size_class(plan.size))
            return None

        entry = self._entry(f"verdict on {streams} streams", candidate)
        if fault := self._found(entry, "checking", judge, lock=deep):
            raise Unfit(fault)

    def milliseconds(self, fused: Candidate, whole: Candidate) -> dict[str, float]:
        """For a frame of the first size that came of this class: `fused`, `estimate` for the whole form, and `whole`.

        The whole form is built and timed only if by the estimate it could win, and is missing if it could not be run.
        Its time then corrects the estimate for other sizes, unless the frame is so small that launches set it.
        """
        network, costs = self._network, CacheEntry("checks", "cost of an engine", *self._key)
        assert network

        def guess() -> bytes:
            return json.dumps(engine_cost(network.graph(whole.plan.size), measure_rates(self._stream))).encode()

        def race() -> dict[str, float]:
            trial, cost = self._trial(fused), Cost(*json.loads(costs.get(guess)))
            estimate = cost.ms(whole.plan)
            times = {"fused": trial.milliseconds(1, enough=estimate), "estimate": estimate}
            if times["fused"] > estimate:
                times["fused"] = trial.milliseconds(None, enough=estimate)
            del trial
            try:
                if times["fused"] > estimate:
                    times["whole"] = self._trial(whole).milliseconds(None)
            except (DeviceError, VstrtError) as error:
                log.debug("the whole form of %s cannot be timed: %s", self._model.path.name, error)
            if "whole" in times and size_class(whole.plan.size):
                costs.write(json.dumps([part * times["whole"] / estimate for part in cost]).encode())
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

    def _found(self, entry: CacheEntry, doing: str, find: Callable[[], object], *, lock: bool = True) -> Any:
        context, name = self._stream.context, self._model.path.name

        def make() -> bytes:
            context.progress(f"{doing} {name}", None)
            context.compile_ahead([(file, {}) for file in _OWN_KERNELS], name)
            return json.dumps(find()).encode()

        waiting = f"waiting for another process that is {doing} {name}"
        return json.loads(entry.get(make, lambda: context.progress(waiting, None), lock=lock))
