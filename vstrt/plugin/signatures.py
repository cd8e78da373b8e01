"""The signatures that the shim registers. The build reads them, so only the standard library is imported."""

import math
from collections.abc import Mapping

from vstrt.options import FilterOptions
from vstrt.options.declare import FILTERS, FrontEnd, Group, Option
from vstrt.options.settings import Settings

MLRT_NAMES = {"engine_path": "engine", "tilesize": "tile", "device_id": "device", "num_streams": "streams"}
"""vs-mlrt's names for arguments of `Model`, and ours."""

_ENGINES = {"RIFE": "rife", "Upscale": "upscale", "Deinterlace": "rife"}
"""The option for which a filter's `engine` stands."""

_MLRT_SIGNATURE = "engine overlap tilesize device_id use_cuda_graph num_streams verbosity engine_path"
"""`Model` begins as vs-mlrt's does."""

GROUPS: list[type[Group]] = [*Settings.groups(), FilterOptions]
_CLIP = "clip:vnode;"


def arguments_of(name: FrontEnd) -> dict[str, Option]:
    """A filter's arguments after the clip, in order."""
    every = {each.name: each for group in GROUPS for each in group.own_options()}
    taken = {each.name: each for each in every.values() if name in each.front_ends}
    aliases = MLRT_NAMES if name == "Model" else {"engine": _ENGINES[name]} if name in _ENGINES else {}
    taken |= {alias: every[option] for alias, option in aliases.items()}
    placed = sorted(taken, key=lambda argument: _place(taken[argument], name))
    return {argument: taken[argument] for argument in (_MLRT_SIGNATURE.split() if name == "Model" else []) + placed}


def _place(option: Option, name: FrontEnd) -> float:
    place = option.place.get(name) if isinstance(option.place, Mapping) else option.place
    return math.inf if place is None else place


def _signature(name: FrontEnd) -> str:
    types = {argument: each.kind.vs_type for argument, each in arguments_of(name).items()}
    if name == "Model":
        types["device_id"] = "int"  # As in vs-mlrt, it names one GPU.
    return ("clips:vnode[];" if name == "Model" else _CLIP) + "".join(f"{key}:{it}:opt;" for key, it in types.items())


SIGNATURES: dict[str, tuple[str, str]] = {name: (_signature(name), _CLIP) for name in FILTERS}
"""Each function's arguments and result, in VapourSynth's notation."""
SIGNATURES["Model"] = (_signature("Model"), f"{_CLIP}num_planes:int:opt;")
SIGNATURES["Version"] = ("", "any")
