"""The options of `vstrt.options` as keyword arguments, for type checkers."""

from collections.abc import Sequence
from typing import Literal, TypedDict


class RunKeywords(TypedDict, total=False):
    backend: Literal["auto", "tensorrt", "tensorrt-rtx", "cpu"]
    device: int | Sequence[int]
    precision: Literal["auto", "fp16", "fp32"]
    tile: int | Sequence[int] | None
    overlap: int | Sequence[int] | None
    streams: int | None
    timeout: float | None
    retries: int
    keep_warm: bool | None
    keep_warm_ms: float


class PictureKeywords(RunKeywords, total=False):
    matrix: Literal["601", "709", "2020"] | None


class MotionKeywords(PictureKeywords, total=False):
    scale: float
    scene_threshold: float
    dedup: bool
