"""The signatures that the shim registers. The build reads them, so only the standard library is imported."""

from dataclasses import fields

from vstrt.options import RifeOptions, RunOptions

MLRT_NAMES = {"engine_path": "engine", "tilesize": "tile", "device_id": "device", "num_streams": "streams"}
"""vs-mlrt's names for arguments of `Model`, and ours."""


def _arguments(clip: str, types: dict[str, str]) -> str:
    return clip + "".join(f"{name}:{vs_type}:opt;" for name, vs_type in types.items())


_RUN = {option.name: option.metadata["vs_type"] for option in fields(RunOptions)}
_RIFE = {option.name: option.metadata["vs_type"] for option in fields(RifeOptions)}
_SIZE = {"width": "int", "height": "int"}
_MLRT = {  # In vs-mlrt's order, so that positional calls move over too.
    "engine": "data",
    "overlap": "int[]",
    "tilesize": "int[]",
    "device_id": "int",
    "use_cuda_graph": "int",
    "num_streams": "int",
    "verbosity": "int",
    "engine_path": "data",
}
_RAW_RUN = {name: vs_type for name, vs_type in _RUN.items() if name != "matrix"}
_CLIP = "clip:vnode;"

SIGNATURES = {
    "RIFE": (_arguments(_CLIP, {"engine": "data"} | _RIFE | _RUN), _CLIP),
    "Upscale": (_arguments(_CLIP, {"engine": "data"} | _SIZE | _RUN), _CLIP),
    "Enhance": (_arguments(_CLIP, {"rife": "data", "upscale": "data"} | _RIFE | _SIZE | _RUN), _CLIP),
    "Model": (_arguments("clips:vnode[];", _MLRT | _RAW_RUN), _CLIP),
    "Version": ("", "any"),
}
"""Each function's arguments and result, in VapourSynth's notation."""
