"""Chooses the tensors that get eight bits: as many as leave the result near FP32 on pictures that are new to it."""

import math
import statistics
import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from vstrt.models.eight_bit.calibration import Calibration, Pictures, Runs, calibrate
from vstrt.models.eight_bit.pictures import LOOKS, colour_bars, picture, small_print, with_channels
from vstrt.models.eight_bit.rewrite import LEAST_CHANNELS, Reals, layers_of, narrowable, narrowed, reordered
from vstrt.models.lowering.program import Layer, Moments, Program, Term, outputs
from vstrt.threads import usable_cores

LEAST_DB, AIM_DB = 45.0, 50.0
"""For each picture, and for their mean."""
_FOR_EXTREMES_DB = 3.0
"""Granted on a picture that is full of what fills only part of a real frame."""
_IS_EXTREME = np.array([look.extreme for look in LOOKS.values()])
_LIMITS = 10 ** ((_FOR_EXTREMES_DB * _IS_EXTREME - LEAST_DB) / 10)
"""Of the mean squared error on each picture."""
_BARGAIN = 8
"""Short of the aim, a tensor stays wide if its share of the error is so many times its share of the work."""
_LEAST_SHARE = 0.4
"""Of the multiplications. With fewer in eight bits, little time is won for what the picture loses."""
_MOST_BYTES = 3 << 29
"""For the threads, each of which holds all the tensors of a picture."""


@dataclass(frozen=True)
class Choice:
    """What becomes of a program. It stays in FP16 if there is an `obstacle`."""

    obstacle: str | None = None
    layers: int = 0
    """Those that multiply."""
    narrowed: int = 0
    """Those that multiply in eight bits."""
    db: dict[str, float] = field(default_factory=dict)
    """The PSNR against FP32 on each kind of footage."""
    calibration: Calibration = field(default_factory=Calibration)
    check_db: float = LEAST_DB
    """What a back end's kernels must reach on its own test pattern."""

    @property
    def summary(self) -> str:
        """It follows the model's name."""
        layers = f"runs {self.narrowed} of its {self.layers} layers in INT8"
        least = f"at least {self.least_db} on those like footage"
        return f"{layers}, {self.mean_db} dB from FP32 on test pictures, and {least}"

    @property
    def mean_db(self) -> float:
        return round(statistics.fmean(self.db.values()), 1)

    @property
    def least_db(self) -> float:
        return min(db for name, db in self.db.items() if not LOOKS[name].extreme)

    def applied_to(self, program: Program) -> Program:
        """The program may be for another size than the one that was calibrated."""
        return narrowed(reordered(program, self.calibration.orders), self.calibration.levels, self.calibration.terms)


def multiplications(program: Program) -> int:
    return sum(_work(layer, term) for layer in layers_of(program).values() for term in layer.terms)


def _work(layer: Layer, term: Term) -> int:
    return math.prod(layer.size) * len(term.taps) * math.prod(term.weight.shape[:2])


def choose(program: Program, channels: int, progress: Callable[[float], None]) -> Choice:
    """For a program of a small size, whose input has so many channels.

    All is worked out in FP64 and then rounded coarsely, so that every machine comes to the same numbers.
    """
    makers, shares, total = narrowable(program), Counter[int](), multiplications(program)
    for layer in layers_of(program).values():
        for term in (term for term in layer.terms if term.view.tensor in makers):
            shares[makers[term.view.tensor]] += _work(layer, term)
    if shares.total() < max(1, _LEAST_SHARE * total):
        return Choice(f"too few of its layers are plain 3x3 or 1x1 convolutions of {LEAST_CHANNELS} to 64 channels")
    if any(isinstance(step, Moments) for step in program.steps):
        return Choice("it depends on means over the whole frame, which small pictures cannot stand for")
    pictures = _pictures(program.size, channels)
    tick = _ticking(progress, (2 * len(LOOKS) + 8) * len(program.steps))
    held = sum(8 * tensor.channels * math.prod(tensor.size) for step in program.steps for tensor in outputs(step))
    threads = max(1, min(len(LOOKS), usable_cores(), _MOST_BYTES // held))
    with ThreadPoolExecutor(threads, initializer=partial(np.seterr, all="ignore")) as pool, np.errstate(all="ignore"):
        found, rounding, clipping, reference = calibrate(program, pictures, pool, tick)
        if not np.isfinite([reference.sum(), *map(sum, rounding.values())]).all():
            return Choice("it gives NaN or infinity for a test picture")

        @cache
        def measured(kept: frozenset[int]) -> Reals:
            runs = Runs(
                Choice(calibration=_only(found, program, kept)).applied_to(program), pictures.unseen, pool, tick
            )
            [*runs.steps()]
            squared: Reals = np.square(runs.results() - reference).mean(axis=(1, 2, 3))
            return np.nan_to_num(squared, nan=1, posinf=1).clip(1e-12)

        errors = _blamed(rounding, clipping, measured(frozenset(rounding)))
        if not (kept := _most(errors, {index: work / total for index, work in shares.items()}, measured)):
            return Choice(f"too few of its layers can have eight bits before it falls under {LEAST_DB:.0f} dB")
        db = {name: round(-10 * math.log10(error), 1) for name, error in zip(LOOKS, measured(kept), strict=True)}
    chosen = Choice(db=db, calibration=_only(found, program, kept))
    layers = [layer for layer in layers_of(chosen.applied_to(program)).values() if layer.terms]
    return replace(chosen, layers=len(layers), narrowed=sum(any(t.levels for t in each.terms) for each in layers))


def _pictures(size: tuple[int, int], channels: int) -> Pictures:
    seen, unseen = (
        [with_channels(picture(look, size, first_seed + i), channels, i) for i, look in enumerate(LOOKS.values())]
        for first_seed in (0, 100)
    )
    return Pictures(seen, [with_channels(chart(size), channels, 0) for chart in (colour_bars, small_print)], unseen)


def _ticking(progress: Callable[[float], None], expected: int) -> Callable[[], None]:
    """What any thread calls after a step. A few times a second it reports."""
    lock, done, due = threading.Lock(), 0, 0.0

    def tick() -> None:
        nonlocal done, due
        with lock:
            done += 1
            if time.monotonic() >= due:
                due = time.monotonic() + 0.2
                progress(min(done / expected, 0.99))

    return tick


def _blamed(rounding: Mapping[int, Reals], clipping: Mapping[int, Reals], measured: Reals) -> dict[int, Reals]:
    """Each tensor's error. What rounding does not explain is put down to clipping, as far as there is any."""
    suspected = sum(rounding[index] * clipping[index] for index in rounding)
    factor = np.clip((measured - sum(rounding.values())) / (suspected + 1e-20), 0, 1)
    return {index: rounding[index] * (1 + factor * clipping[index]) for index in rounding}


def _most(
    errors: Mapping[int, Reals], shares: Mapping[int, float], measured: Callable[[frozenset[int]], Reals]
) -> frozenset[int] | None:
    """The tensors that get eight bits, given their estimated errors and their shares of the multiplications.

    The estimates say in which order tensors stay wide, and measurements how many.
    """

    def total(kept: Collection[int]) -> Reals:
        summed: Reals = sum((errors[index] for index in sorted(kept)), np.full(len(LOOKS), 1e-20))
        return summed

    def dearest(kept: Collection[int], look: int) -> int:
        return max(sorted(kept), key=lambda index: errors[index][look] / shares[index])

    def passes(kept: frozenset[int]) -> bool:
        return bool((measured(kept) <= _LIMITS).all())

    kept, options = frozenset(errors), []
    while sum(shares[index] for index in kept) >= _LEAST_SHARE:
        options.append(kept)
        expected = measured(options[0]) * total(kept) / total(errors)
        kept -= {dearest(kept, int(np.argmax(expected / _LIMITS)))}
    first = 0 if not options or passes(options[0]) else bisect_left(options, True, lo=1, key=passes)
    if first == len(options):
        return None
    kept = options[first]
    while True:
        look = int(np.argmax(np.where(_IS_EXTREME, 0, measured(kept))))
        index = dearest(kept, look)
        is_bargain = errors[index][look] / total(kept)[look] > _BARGAIN * shares[index]
        if -10 * np.log10(measured(kept)).mean() >= AIM_DB or not is_bargain or not passes(kept - {index}):
            return kept
        kept -= {index}


def _only(found: Calibration, program: Program, kept: Collection[int]) -> Calibration:
    """The part that is for these tensors."""
    makers, layers = narrowable(program), layers_of(program)
    terms = {at: own for at, own in found.terms.items() if makers[layers[at[0]].terms[at[1]].view.tensor] in kept}
    return Calibration(found.orders, {index: found.levels[index] for index in kept}, terms)
