"""The smallest graph in which TensorRT-RTX's kernels race, and the two things that keep them from it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.seeded import seeded_tensor
from vstrt.backends.cuda.device import driver
from vstrt.backends.cuda.engine.engine_files import engine_graph
from vstrt.backends.cuda.engine.runtime import Runtime
from vstrt.backends.describe import chosen_form
from vstrt.cli.main import run
from vstrt.errors import VstrtError
from vstrt.frames.format import FrameFormat
from vstrt.models.architectures.layers import ConvLayer, emit_layers
from vstrt.models.loading import load_network
from vstrt.models.onnx.builder import GraphBuilder
from vstrt.options import RunOptions
from vstrt.render.prepare import prepare

pytestmark = pytest.mark.gpu
SIZE, WIDTH = (60, 34), 128
SKIPS = 8
"""On an H100, one skip does not race, and two do in some processes only."""


def write_model(path):
    """Convolutions that add their input, between two that change the number of channels."""

    def layer(name, inputs, outputs, **more):
        return ConvLayer(weight=0.3 * seeded_tensor(name, [outputs, inputs, 3, 3]), bias=np.full(outputs, 0.1), **more)

    body = [layer(f"{n}", WIDTH, WIDTH, residual=True, slope=0.2) for n in range(SKIPS)]
    g, shape = GraphBuilder(), [1, 3, "height", "width"]
    y = emit_layers(g, g.input("input", shape), [layer("in", 3, WIDTH, slope=0.2), *body, layer("out", WIDTH, 3)])
    path.write_bytes(g.model({"output": (y, shape)}).SerializeToString())
    return path


def fit(path, cuda_graph=True):
    options = RunOptions(backend="tensorrt-rtx", precision="fp16")
    return chosen_form(
        replace(prepare(FrameFormat(*SIZE, "rgb"), upscale=path, options=options), cuda_graph=cuda_graph)
    )


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path / "cache"))  # No verdict may come from another test.
    monkeypatch.setenv("VSTRT_FORM", "whole")
    return write_model(tmp_path / "skips.onnx")


@pytest.fixture
def early_starts(monkeypatch):
    """Engines run as they would in another program."""
    monkeypatch.setattr(driver, "_forbid_early_starts", lambda graph: None)


@pytest.mark.parametrize("cuda_graph", [True, False])
def test_skips_are_deterministic(model, cuda_graph):
    assert fit(model, cuda_graph=cuda_graph)["precision"] == "fp16"


def test_an_engine_from_vstrt_build_is_deterministic_in_any_program(model, early_starts, tmp_path):
    assert run(["build", str(model), str(tmp_path / "x.engine"), "--size", "{}x{}".format(*SIZE)]) == 0
    assert fit(tmp_path / "x.engine")["form"] == "whole"


def test_an_engine_that_races_is_refused_with_advice(model, early_starts, tmp_path):
    graph = engine_graph(load_network(model), SIZE, "fp16").SerializeToString()
    (tmp_path / "x.engine").write_bytes(Runtime("tensorrt-rtx").build(graph, "skips", lambda *_: None))
    with pytest.raises(VstrtError, match=r"x\.engine gave another result for the same input.*vstrt build"):
        fit(tmp_path / "x.engine")
        pytest.skip("the kernels do not race with this GPU and release")
