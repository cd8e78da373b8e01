"""`core.vstrt`'s filters as typed functions. Like the plugin's, they raise `vapoursynth.Error`."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import vapoursynth as vs

from vstrt.keywords import MotionKeywords, PictureKeywords, RunKeywords

type Engine = str | os.PathLike[str]
"""A catalogue name, `builtin`, or the path of a checkpoint, an ONNX file or a TensorRT engine."""


class _Rife(MotionKeywords, total=False):
    factor_num: int | None
    factor_den: int | None
    fps_num: int | None
    fps_den: int | None


class _Upscale(PictureKeywords, total=False):
    width: int | None
    height: int | None


class _Enhance(_Rife, _Upscale):
    pass


class _Model(RunKeywords, total=False):
    engine_path: Engine
    tilesize: int | Sequence[int] | None
    device_id: int
    use_cuda_graph: bool
    num_streams: int
    verbosity: int


def _plugin() -> Any:
    core: Any = vs.core
    if not hasattr(core, "vstrt"):
        raise vs.Error("core.vstrt is not loaded; install vstrt into the Python environment that holds VapourSynth")
    return core.vstrt


def RIFE(clip: vs.VideoNode, engine: Engine | None = None, **options: Unpack[_Rife]) -> vs.VideoNode:
    """Raise the frame rate by a factor (2 if none is given) or to a target rate. The format stays."""
    result: vs.VideoNode = _plugin().RIFE(clip, engine, **options)
    return result


def Upscale(clip: vs.VideoNode, engine: Engine | None = None, **options: Unpack[_Upscale]) -> vs.VideoNode:
    """Upscale or restore each frame, then resize it to `width` and `height` if they are given."""
    result: vs.VideoNode = _plugin().Upscale(clip, engine, **options)
    return result


def Enhance(
    clip: vs.VideoNode, rife: Engine | None = None, upscale: Engine | None = None, **options: Unpack[_Enhance]
) -> vs.VideoNode:
    """`RIFE` and then `Upscale`, with no trip to the host between them."""
    result: vs.VideoNode = _plugin().Enhance(clip, rife, upscale, **options)
    return result


def Model(
    clips: vs.VideoNode | Sequence[vs.VideoNode], engine: Engine | None = None, **options: Unpack[_Model]
) -> vs.VideoNode:
    """Run a model on the planes of the clips, in order and with no colour conversion."""
    result: vs.VideoNode = _plugin().Model(clips, engine, **options)
    return result
