"""A back end for vs-jetpack's ONNX scalers, as in `ArtCNN.R8F64(backend=vstrt.jetpack.Backend())`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import vapoursynth as vs
from vsscale.mlrt.backend.base import Backend as JetpackBackend

from vstrt.mlrt.runtimes import Pair, run_model

__all__ = ["Backend"]


@dataclass(kw_only=True, frozen=True)
class Backend(JetpackBackend):  # type: ignore[misc]
    """Runs a scaler's model with `core.vstrt.Model`. The fields have the names of vs-jetpack's own back ends."""

    runtime: str = "auto"
    """vstrt's `backend`: auto, tensorrt, tensorrt-rtx or cpu."""
    fp16: bool = True
    """FP16 where it passes vstrt's check."""
    device_id: int | tuple[int, ...] = 0
    num_streams: int | None = None

    def inference(
        self, clips: vs.VideoNode | Sequence[vs.VideoNode], network_path: str | os.PathLike[str], /, overlap: Pair,
        tilesize: Pair, *, flexible: bool = False, **options: Any,
    ) -> vs.VideoNode | list[vs.VideoNode]:  # fmt: skip
        """The result, or if `flexible` a gray clip for each of its planes. `options` go to `core.vstrt.Model`."""
        own = {"backend": self.runtime, "device": self.device_id, "streams": self.num_streams}
        options = own | {"precision": "auto" if self.fp16 else "fp32"} | options
        clips = [clips] if isinstance(clips, vs.VideoNode) else clips
        made = run_model(clips, network_path, overlap, tilesize, flexible=flexible, **options)
        return made if flexible else made[0]
