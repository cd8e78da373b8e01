"""Chooses a program's chains by timing them on the GPU, once for each class of sizes. That changes no bit."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple

from vstrt.backends.cuda.context import Context, Stream
from vstrt.backends.cuda.convnet.chain import BlockShape, Chain, chain_of, last_reads
from vstrt.backends.cuda.convnet.launches import Launch, Launches
from vstrt.backends.cuda.convnet.precision import quick_maths_db
from vstrt.backends.cuda.convnet.shapes import candidates, quickest, unchained
from vstrt.backends.cuda.convnet.source import chain_source
from vstrt.backends.cuda.device.nvrtc import compiler_version, sources
from vstrt.backends.cuda.form import size_class
from vstrt.cache import CacheEntry
from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.models.description import Network
from vstrt.models.lowering.lower import lower
from vstrt.models.lowering.nodes import Unsupported
from vstrt.models.lowering.program import Layer, Program, Tensor, View
from vstrt.stages.tiles import Limits, plan_tiles
from vstrt.version import __version__

_FORMAT = 5
_SMALL = 32, 32
_LEAST_QUICK_DB = 60.0
"""Below it a network gets precise chains, so that its other roundings still leave 55 dB."""
_LEAST_MIXED_DB = 65.0
"""More, since a network that fails the first test also magnifies those other roundings."""
_LONG, _LEAST_SHARE = 4, 0.2
_MOST_JOINED = 40
"""Kinds of chains of several layers. Each takes a second or two to compile."""
_ROUNDS, _RUNS = 3, 2
"""The best round counts, as an idle card's clocks take time to rise."""


def tuned_launches(context: Context, label: str, network: Network, program: Program) -> list[Launch]:
    gpu = context.gpu
    key = _FORMAT, __version__, _digest(program), gpu.name, compiler_version(), *sources().values()

    def waiting() -> None:
        context.progress(f"waiting for another process to tune {label}", None)

    def choose_maths() -> bytes:
        """Whether sums are precise, and whether Winograd's are quick all the same."""
        # Few networks need precision, so the cores need not wait for the answer.
        Launches.compile_ahead(context, _chains(candidates(program, gpu.shared_bytes, precise=False)), label)
        small = program
        with suppress(Unsupported, VstrtError):  # Not every graph works alike at every size.
            small = lower(network, plan_tiles(network.description, *_SMALL, Limits()).size)
        for mixed, least in (False, _LEAST_QUICK_DB), (True, _LEAST_MIXED_DB):
            score = quick_maths_db(context, label, small, network.description.in_channels, mixed=mixed)
            log.debug("%s maths would leave %s %.1f dB", "mixed" if mixed else "quick", label, score)
            if score >= least:
                return json.dumps([mixed, mixed]).encode()
        return json.dumps([True, False]).encode()

    def choose() -> bytes:
        context.progress(f"choosing kernels for {label}", None)
        launches = candidates(program, gpu.shared_bytes, precise=precise, mixed=mixed)
        times = _milliseconds(context, label, _chains(launches))
        best = quickest(program, launches, lambda each: times.get(each, math.inf if isinstance(each, Chain) else 0))
        chosen = [each for each in best if isinstance(each, Chain)]
        return json.dumps([(astuple(chain.shape), [*map(len, chain.groups)]) for chain in chosen]).encode()

    precise, mixed = json.loads(CacheEntry("shapes", "maths", *key).get(choose_maths, waiting))
    choices = iter(json.loads(CacheEntry("shapes", size_class(program.size), *key).get(choose, waiting)))
    launches: list[Launch] = []
    start, last_read = 0, last_reads(program.steps, program.result.tensor)
    while start < len(program.steps):
        if isinstance(step := program.steps[start], Layer) and step.is_plain:
            shape, groups = next(choices)
            launches.append(chain_of(program.steps, start, last_read, BlockShape(*shape), groups))
            start += sum(groups)
        elif isinstance(step, Layer):
            launches.append(siblings := unchained(program.steps, start, gpu.shared_bytes, precise=precise, mixed=mixed))
            start += len(siblings.layers)
        else:
            launches.append(step)
            start += 1
    Launches.compile_ahead(context, launches, label)
    return launches


def _chains(launches: Mapping[int, Sequence[Launch]]) -> list[Chain]:
    """Those that are worth timing. A long one is slow to compile, so it must recur, or be much of the program.

    Of many, those are taken that save the most pixels a trip to memory.
    """
    kinds = {launch: _kind(launch) for each in launches.values() for launch in each if isinstance(launch, Chain)}
    uses, least = Counter(kinds.values()), _LEAST_SHARE * len(launches)
    saved = Counter[object]()
    for chain, kind in kinds.items():
        if len(chain.layers) > 1 and (uses[kind] > 1 or not _LONG <= len(chain.layers) < least):
            saved[kind] += (len(chain.layers) - 1) * math.prod(chain.layers[0].size)
    best = dict(saved.most_common(_MOST_JOINED))
    return [chain for chain, kind in kinds.items() if len(chain.layers) == 1 or kind in best]


def _kind(chain: Chain) -> object:
    """It is the same for chains that differ only in their weights."""
    return repr(chain_source(chain).defines), chain.layers[0].size


def _digest(program: Program) -> bytes:
    """Of its layers, their weights and what they read, but of its sizes only which are equal."""
    digest, numbers = hashlib.sha256(), dict[Tensor | tuple[int, int], int]()

    def name(view: View) -> tuple[object, ...]:
        tensor, size = (numbers.setdefault(each, len(numbers)) for each in (view.tensor, view.tensor.size))
        return tensor, size, view.tensor.channels, view.zoom, view.x, view.y, view.padding

    for step in program.steps:
        digest.update(type(step).__name__.encode())
        if isinstance(step, Layer):
            views = step.target, *(view for view, _ in step.reads)
            digest.update(repr(([*map(name, views)], len(step.parts), step.is_plain)).encode())
            for values in step.bias, *(term.weight for term in step.terms), *(each.values for each in step.constants):
                digest.update(values.tobytes())
    return digest.digest()


def _milliseconds(context: Context, label: str, chains: Sequence[Chain]) -> dict[Launch, float]:
    """One of each kind is timed."""
    kinds = {chain: _kind(chain) for chain in chains}
    examples = {kind: chain for chain, kind in kinds.items()}
    Launches.compile_ahead(context, examples.values(), label)
    trials = {kind: Launches(context, [chain], set()) for kind, chain in examples.items()}
    stream = Stream(context, context.gpu.stream())
    memory = context.gpu.allocate(max((trial.size for trial in trials.values()), default=1))
    stream.raw.clear(memory)
    runs = {kind: trial.bind(stream, memory) for kind, trial in trials.items()}
    times: dict[object, list[float]] = {kind: [] for kind in runs}
    for done in range(_ROUNDS):
        for kind, run in runs.items():
            context.progress(f"timing kernels for {label}", done / _ROUNDS)
            run()  # The others are queued while it runs, so that the host's time is not counted.
            start = stream.raw.record()
            for _ in range(_RUNS):
                run()
            end = stream.raw.record()
            end.wait()
            times[kind].append(end.ms_since(start) / _RUNS)
    return {chain: min(times[kind]) for chain, kind in kinds.items()}
