"""vs-mlrt's `Backend`, and a model's run with one."""

import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, Protocol, cast

import vapoursynth as vs

from vstrt.plugin import functions

type Pair = int | Sequence[int]


class _Plugin(Protocol):
    def __getattr__(self, function: str) -> Callable[..., vs.VideoNode]: ...


class _Core(Protocol):
    """VapourSynth's stubs know no plugin, not even its own."""

    def __getattr__(self, plugin: str) -> _Plugin: ...


core = cast(_Core, vs.core)


class MlrtBackend(SimpleNamespace):
    """A back end's settings. Any that is not named here only tunes another program, and is passed over."""

    OURS: ClassVar[str] = "auto"
    fp16 = force_fp16 = bf16 = False
    output_format = 0

    def options(self) -> dict[str, Any]:
        return {"backend": self.OURS, "precision": "auto" if self.fp16 or self.force_fp16 or self.bf16 else "fp32"}

    def delivered(self, clip: vs.VideoNode) -> vs.VideoNode:
        """In the floats that `output_format` asks for."""
        wanted = clip.format.replace(sample_type=vs.FLOAT, bits_per_sample=16 if self.output_format else 32)
        return clip if clip.format.id == wanted.id else core.resize.Point(clip, format=wanted.id)


class _OnCpu(MlrtBackend):
    OURS = "cpu"


class _OnCuda(MlrtBackend):
    """A back end on CUDA. Only these number the GPUs as vstrt does."""

    device_id = 0

    def options(self) -> dict[str, Any]:
        return super().options() | {"device": self.device_id}


class Backend:
    """vs-mlrt's back ends. Those for the CPU stand for ours, and all others for the first of ours that works."""

    class ORT_CPU(_OnCpu): ...

    class OV_CPU(_OnCpu): ...

    class ORT_CUDA(_OnCuda): ...

    class TRT(_OnCuda): ...

    class TRT_RTX(_OnCuda):
        def delivered(self, clip: vs.VideoNode) -> vs.VideoNode:
            return clip

    class MIGX(MlrtBackend): ...

    class NCNN_VK(MlrtBackend): ...

    class ORT_COREML(MlrtBackend): ...

    class ORT_DML(MlrtBackend): ...

    class OV_GPU(MlrtBackend): ...

    class OV_NPU(MlrtBackend): ...


type AnyBackend = MlrtBackend | type[MlrtBackend] | None


def chosen(backend: AnyBackend) -> MlrtBackend:
    """A script may give a class in place of an instance, or leave the choice open."""
    return MlrtBackend(fp16=True) if backend is None else backend() if isinstance(backend, type) else backend


def both_sides(value: Pair) -> tuple[int, int]:
    width, height = (value, value) if isinstance(value, int) else value
    return width, height


def run_model(
    clips: Sequence[vs.VideoNode], path: str | os.PathLike[str], overlap: Pair, tilesize: Pair | None, *,
    flexible: bool, **options: Any,
) -> list[vs.VideoNode]:  # fmt: skip
    """One RGB or gray clip, or if `flexible` a gray one for each plane.

    A tile that holds the whole frame is no choice of the script's, so vstrt may still tile to fit the GPU.
    """
    width, height = both_sides(tilesize or (clips[0].width, clips[0].height))
    if width < clips[0].width or height < clips[0].height:
        options |= {"tile": (width, height), "overlap": overlap}
    if flexible:
        made = functions.Model(clips, path, flexible_output_prop="Plane", **options)
        return [core.std.PropToClip(made["clip"], f"Plane{index}") for index in range(made["num_planes"])]
    clip: vs.VideoNode = functions.Model(clips, path, **options)
    return [core.std.ShufflePlanes(clip, [0, 1, 2], vs.RGB) if clip.format.color_family == vs.YUV else clip]
