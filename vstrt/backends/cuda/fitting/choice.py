"""Which models have a fused form, and the way to it. Only `fused_form` needs a GPU."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache

from vstrt.backends.cuda.context import Context, Stream
from vstrt.backends.cuda.convnet.form import Lowered
from vstrt.backends.cuda.convnet.launches import peak_bytes
from vstrt.backends.cuda.device.nvrtc import sources
from vstrt.backends.cuda.fitting.check import agreement
from vstrt.backends.cuda.fitting.trial import Trial
from vstrt.backends.cuda.form import ImageForm, RifeForm, size_class
from vstrt.backends.cuda.rife.fused import FusedRife, plan_rife, rife_obstacle
from vstrt.cache import CacheEntry
from vstrt.log import log
from vstrt.models.architectures.rife import RifeNetwork
from vstrt.models.description import Network
from vstrt.models.lowering.nodes import Unsupported
from vstrt.models.lowering.program import Program
from vstrt.stages.tiles import Limits, TilePlan, plan_tiles, shrinking

_LEAST_QUICK_RIFE_DB = 62.0
"""Below it RIFE adds up in FP32, which a GeForce does at half the rate."""
_SMALL = 256, 192
_USUAL = [(1920, 804), (1280, 720), (720, 480), (720, 576), (1920, 1080), (3840, 1600), (1024, 576), (352, 288)]
"""Between them they have nearly all the kernels that any size needs."""


@lru_cache(maxsize=2)
def program_of(network: Network, size: tuple[int, int]) -> Program:
    from vstrt.models.lowering.lower import lower  # It brings onnx, which RIFE does without.

    return lower(network, size)


def why_whole(network: Network, plan: TilePlan) -> str | None:
    """What keeps these tiles from the fused form, or None."""
    if isinstance(network, RifeNetwork):
        return "RIFE's kernels take no tiles" if plan.count > 1 else rife_obstacle(network, plan.size)
    if network.description.interpolates:
        return "it is not a version of RIFE that vstrt knows"
    try:
        program_of(network, plan.size)
    except Unsupported as error:
        return f"there is no lowering for its {error}"
    except Exception as error:  # TensorRT can still run it.
        log.debug("the lowering failed", exc_info=True)
        return f"the lowering failed on it ({type(error).__name__}: {error})"
    return None


def fused_plans(network: Network, plan_within: Callable[[Limits], TilePlan], limits: Limits) -> Iterator[TilePlan]:
    """The fused form's tiles, from the largest that fit down. There are none if there is no such form."""
    if network.description.interpolates:
        limits = Limits(None)  # Fused RIFE needs far less than the description of its whole graph says.
    for plan in shrinking(plan_within, network.description, limits):
        if reason := why_whole(network, plan):
            log.debug("%s runs whole, as %s", network.description.architecture, reason)
            return
        if limits.max_bytes is None or peak_bytes(program_of(network, plan.size)) <= limits.max_bytes:
            yield plan


def fused_form(
    context: Context, label: str, network: Network, plan: TilePlan, narrow: Callable[[Program], Program] | None = None
) -> RifeForm | ImageForm:
    """`narrow` gives a network's program its eight-bit tensors."""
    if isinstance(network, RifeNetwork):
        precise = _needs_precise_sums(context, label, network, plan.size)
        return FusedRife(context, label, network, (plan.x.length, plan.y.length), plan.size, precise=precise)
    from vstrt.backends.cuda.convnet.tuning import tuned_launches
    from vstrt.models.lowering.gates import with_folded_gates

    program = program_of(network, plan.size)
    program = with_folded_gates(narrow(program) if narrow else program)
    return Lowered(context, program, tuned_launches(context, label, network, program), plan)


def _needs_precise_sums(context: Context, label: str, network: RifeNetwork, size: tuple[int, int]) -> bool:
    """By what sums in FP16 leave on a picture of one size, so that all jobs decide alike.

    This is a model's first use, so it also has the kernels compiled that this `size` and other usual ones need.
    """

    def measure() -> bytes:
        for frame in [_SMALL, size] + _USUAL * bool(size_class(size)):
            tile = plan_tiles(network.description, *frame, Limits(None)).size
            if not rife_obstacle(network, tile):
                kernels = plan_rife(network, frame, tile, context.gpu.shared_bytes, precise=False).kernels
                context.compile_ahead(kernels, label)
        plan = plan_tiles(network.description, *_SMALL, Limits())
        form = FusedRife(context, label, network, _SMALL, plan.size, precise=False)
        trial = Trial(Stream(context, context.gpu.stream()), form, network.description, _SMALL)
        log.debug("sums in FP16 would leave %s %.1f dB", label, score := agreement(trial, network, plan))
        return json.dumps(not score >= _LEAST_QUICK_RIFE_DB).encode()

    key = network.identity, context.gpu.name, *sources().values()
    return bool(json.loads(CacheEntry("checks", "precise sums", *key).get(measure)))
