"""Every kind of model through a real worker, on each back end, against the CPU back end in this process."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from tests.graphs import doubler, fixed_doubler, float_format, graph, on_cpu, saved
from tests.support import GOLDEN, ONNX, psnr
from tests.weights import tiny_compact, tiny_rife, tiny_rrdb
from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.models.loading import open_model
from vstrt.options import RunOptions
from vstrt.render.prepare import prepare
from vstrt.stages.inputs import sample_input
from vstrt.worker.host.session import Input, Session

GPU = "tensorrt-rtx"
on_each_back_end = pytest.mark.parametrize("backend", ["cpu", pytest.param(GPU, marks=pytest.mark.gpu)])


def through_worker(job, left, right=None):
    planes = job.output.empty()
    first, second = (None if p is None else Input(key, list(p), Colour()) for key, p in enumerate((left, right)))
    with Session(job) as session:
        session.render(0, first, second, 0.5, planes)
        assert session.info().backend == job.options.backend
    return np.stack(planes)


def set_up(path, size, family="rgb", **options):
    """The job, and its one or two source frames."""
    description = open_model(path).description
    if description.kind == "rife":
        planes = sample_input(description, size)
        return prepare(float_format(planes[:3]), rife=path, options=RunOptions(**options)), planes[:3], planes[3:6]
    planes = sample_input(description if family == "raw" else replace(description, in_channels=3), size)
    return prepare(float_format(planes, family), upscale=path, options=RunOptions(**options)), planes


def was_widened(caplog):
    return any("FP16" in record.message.upper() for record in caplog.records if record.levelno >= logging.WARNING)


CASES = {
    "resize-x4": (ONNX / "mini-resize-x4.onnx", (70, 45), {}),
    "pad64-x1": (ONNX / "mini-pad64-x1.onnx", (70, 45), {}),
    "rife-7ch": (ONNX / "mini-rife-7ch.onnx", (70, 45), {}),
    "rife-11ch": (ONNX / "mini-rife-11ch.onnx", (70, 45), {}),
    "fp16-file": (doubler(kind="float16"), (70, 45), {}),
    "fixed-smaller": (fixed_doubler(48, 32), (21, 17), {}),
    "fixed-larger": (fixed_doubler(48, 32), (101, 45), {}),
    "luma": (doubler("1,1,h,w", inputs=1, outputs=1), (70, 45), {}),
    "raw": (doubler("1,4,h,w", inputs=4, outputs=2), (70, 45), {"family": "raw"}),
    "tiled-rrdb": (tiny_rrdb, (101, 70), {"tile": 48, "overlap": 8}),
    "tiled-rife": (tiny_rife, (200, 150), {"tile": 128}),
}


@on_each_back_end
@pytest.mark.parametrize("case", CASES)
def test_any_model_gives_the_reference_frame(case, backend, tmp_path, caplog):
    model, size, options = CASES[case]
    if callable(model):
        model = model(tmp_path / "weights")
    elif hasattr(model, "graph"):
        model = saved(model, tmp_path)
    job, *frames = set_up(model, size, backend=backend, **options)
    assert psnr(through_worker(job, *frames), on_cpu(job, *frames)) > (120 if backend == "cpu" else 52)
    assert not was_widened(caplog)


@on_each_back_end
def test_tiled_compact_equals_the_whole_in_fp32(backend, tmp_path):
    path = tiny_compact(tmp_path / "weights")
    tiled = through_worker(*set_up(path, (101, 70), backend=backend, precision="fp32", tile=32))
    assert np.abs(tiled - on_cpu(*set_up(path, (101, 70), backend="cpu"))).max() < 1e-3


@pytest.mark.gpu
def test_fp32_is_not_rounded_to_tf32(tmp_path):
    job, picture = set_up(tiny_rrdb(tmp_path / "weights"), (96, 64), backend=GPU, precision="fp32")
    assert psnr(through_worker(job, picture), on_cpu(job, picture)) > 110


@pytest.mark.parametrize(
    ("backend", "least"), [("cpu", 60), pytest.param(GPU, 50, marks=pytest.mark.gpu)], ids=["cpu", GPU]
)
@pytest.mark.parametrize(
    ("name", "key"), [("realesr-animevideov3", "animevideov3"), ("realesrgan-x4plus-anime", "x4plus_anime")]
)
def test_real_checkpoints_match_the_golden_output(name, key, backend, least, assets):
    golden = np.load(GOLDEN / "upscale-real.npz")
    picture = golden["input"] / np.float32(255)
    job = prepare(float_format(picture), upscale=assets / f"{name}.safetensors", options=RunOptions(backend=backend))
    assert psnr(through_worker(job, picture), golden[key]) > least


@pytest.fixture
def overflowing(tmp_path):
    """Its second convolution reaches about a million, which no island can foresee."""
    conv = "Conv<pads=[1,1,1,1]>"
    model = graph(
        f"""a = {conv}(input, first)  b = Relu(a)  c = {conv}(b, up)  d = Relu(c)  e = {conv}(d, down)  f = Relu(e)
        g = {conv}(f, last)  output = Mul(g, gain)""",
        first=np.full((8, 3, 3, 3), 30, np.float32), up=np.full((8, 8, 3, 3), 30, np.float32),
        down=np.full((8, 8, 3, 3), 1e-4, np.float32), last=np.full((3, 8, 3, 3), 1e-4, np.float32), gain=0.01,
    )  # fmt: skip
    return saved(model, tmp_path)


@on_each_back_end
def test_a_model_that_overflows_fp16_is_widened_with_a_warning(backend, overflowing, caplog):
    job, picture = set_up(overflowing, (48, 32), backend=backend)
    expected = on_cpu(job, picture)
    assert 0.2 < expected.mean() < 0.8
    assert psnr(through_worker(job, picture), expected) > 52
    assert was_widened(caplog) == (backend == GPU)


@pytest.mark.gpu
def test_an_overflow_is_an_error_where_fp16_was_asked_for(overflowing):
    with pytest.raises(VstrtError, match=r"(?i)fp16"):
        through_worker(*set_up(overflowing, (48, 32), backend=GPU, precision="fp16"))
