"""Frames whose inner tensors pass 2^31 elements, with no tile argument."""

import time

import numpy as np
import pytest

from tests.graphs import on_cpu
from tests.support import ONNX, psnr
from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat
from vstrt.models.loading import open_model
from vstrt.options import RunOptions
from vstrt.render.prepare import prepare
from vstrt.stages.inputs import sample_input
from vstrt.stages.tiles import VOLUME_LIMIT
from vstrt.worker.host.session import Input, Session

pytestmark = pytest.mark.gpu
CROP, MARGIN = 256, 64


@pytest.mark.parametrize("capped", [False, True], ids=["as-is", "capped"])
@pytest.mark.parametrize(
    ("name", "side"), [("realesrgan-x4plus-anime.safetensors", 2560), ("mini-pad64-x1.onnx", 8192)]
)
def test_a_large_frame_needs_no_tile_argument(name, side, capped, assets, monkeypatch):
    if capped:
        monkeypatch.setenv("VSTRT_GPU_MEMORY", "8")
        monkeypatch.setenv("_VSTRT_KEEP_VOLUME_LIMIT", "1")
        monkeypatch.setenv("VSTRT_FORM", "whole")  # Our own kernels have no such limit.
    path = (ONNX if name.endswith("onnx") else assets) / name
    description = open_model(path).description
    assert side**2 * description.volume_per_pixel > VOLUME_LIMIT
    pattern = (255 * sample_input(description, (1000, 1000))).astype(np.uint8)
    picture = np.tile(pattern, (1, 9, 9))[:, :side, :side]
    job = prepare(FrameFormat(side, side, "rgb"), upscale=path, options=RunOptions(backend="tensorrt-rtx"))
    result = job.output.empty()
    with Session(job) as session:
        shape, began = session.info().shape, time.perf_counter()
        session.render(0, Input(0, list(picture), Colour()), None, 0, result)
        print(f"{name} at {side}: tiles of {shape}, {time.perf_counter() - began:.2f} s, {session.measure()}")
    if capped:
        assert np.prod(list(map(int, shape.split("x")[2:]))) * description.volume_per_pixel <= VOLUME_LIMIT

    small = prepare(FrameFormat(CROP, CROP, "rgb"), upscale=path, options=RunOptions(backend="cpu"))
    inside = slice(MARGIN * description.scale, (CROP - MARGIN) * description.scale)
    for start in 0, (side - CROP) // 2, side - CROP:
        crop = picture[:, start:, start:][:, :CROP, :CROP]
        ours = [plane[start * description.scale :, start * description.scale :][inside, inside] for plane in result]
        assert psnr(ours, on_cpu(small, crop)[:, inside, inside], peak=255) > 45
