"""`core.vstrt`'s filters as typed functions. Like the plugin's, they raise `vapoursynth.Error`."""

import os
from collections.abc import Callable, Sequence
from typing import TypedDict, Unpack, cast, overload

import vapoursynth as vs

from vstrt.options.keywords import DeinterlaceKeywords, EnhanceKeywords, ModelKeywords, RifeKeywords, UpscaleKeywords

type Engine = str | os.PathLike[str]
"""A catalogue name, `builtin`, or the path of a checkpoint, an ONNX file or a TensorRT engine."""


def _filter(name: str) -> Callable[..., vs.VideoNode]:
    if not hasattr(vs.core, "vstrt"):
        raise vs.Error("core.vstrt is not loaded; install vstrt into the Python environment that holds VapourSynth")
    return cast(Callable[..., vs.VideoNode], getattr(vs.core.vstrt, name))


def RIFE(clip: vs.VideoNode, engine: Engine | None = None, **options: Unpack[RifeKeywords]) -> vs.VideoNode:
    """Raise the frame rate by a factor (2 if none is given) or to a target rate."""
    return _filter("RIFE")(clip, engine, **options)


def Upscale(
    clip: vs.VideoNode, engine: Engine | Sequence[Engine] | None = None, **options: Unpack[UpscaleKeywords]
) -> vs.VideoNode:
    """Upscale or restore each frame with one model or several in turn, then resize it to any `width` and `height`."""
    return _filter("Upscale")(clip, engine, **options)


def Enhance(
    clip: vs.VideoNode,
    rife: Engine | None = None,
    upscale: Engine | Sequence[Engine] | None = None,
    **options: Unpack[EnhanceKeywords],
) -> vs.VideoNode:
    """Any `restore` models, `RIFE` and then `Upscale`, with no trip to the host between them."""
    return _filter("Enhance")(clip, rife, upscale, **options)


def Deinterlace(
    clip: vs.VideoNode, engine: Engine | None = None, tff: bool | None = None, **options: Unpack[DeinterlaceKeywords]
) -> vs.VideoNode:
    """Make a frame of every field, at twice the rate. An interpolator fills the missing lines."""
    return _filter("Deinterlace")(clip, engine, tff, **options)


class FlexibleOutput(TypedDict):
    clip: vs.VideoNode
    num_planes: int


type Clips = vs.VideoNode | Sequence[vs.VideoNode]


@overload
def Model(
    clips: Clips, engine: Engine | None = None, *, flexible_output_prop: None = None, **options: Unpack[ModelKeywords]
) -> vs.VideoNode: ...
@overload
def Model(
    clips: Clips, engine: Engine | None = None, *, flexible_output_prop: str, **options: Unpack[ModelKeywords]
) -> FlexibleOutput: ...
def Model(
    clips: Clips,
    engine: Engine | None = None,
    *,
    flexible_output_prop: str | None = None,
    **options: Unpack[ModelKeywords],
) -> vs.VideoNode | FlexibleOutput:
    """Run a model on the planes of the clips, in order and with no colour conversion.

    With `flexible_output_prop="p"`, plane i of the result is `result["clip"].std.PropToClip(f"p{i}")`.
    """
    return _filter("Model")(clips, engine, flexible_output_prop=flexible_output_prop, **options)
