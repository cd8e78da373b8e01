"""The other files that the release stored open whole."""

import json
import re
import tomllib

import numpy as np
import pytest

import vstrt
from tests.support import RELEASED, psnr
from vstrt.backends.select import is_installed
from vstrt.cache import CacheEntry
from vstrt.cli.main import run
from vstrt.frames.format import FrameFormat
from vstrt.models.checkpoints.torch_export import exported_network
from vstrt.models.loading import file_digest, is_engine
from vstrt.models.onnx.network import OnnxNetwork
from vstrt.models.store import catalogue
from vstrt.options.settings import Work
from vstrt.render.prepare import job_for
from vstrt.worker import bad_shapes

MODELS = RELEASED / "models"
CARD, RUNTIME = "NVIDIA GeForce RTX 4070 SUPER", "tensorrt-rtx 1.6.1.120"


@pytest.mark.parametrize(("name", "role"), [("builtin-rife", "rife"), ("builtin-x2", "upscale"), ("span", "upscale")])
def test_weights_give_what_they_gave(stored, name, role):
    results = np.load(MODELS / "results.npz")
    options = {role: MODELS / f"{name}.safetensors"} | ({"scene_threshold": 0} if role == "rife" else {})
    made = list(vstrt.process(list(results["sources"]), backend="cpu", **options))
    assert psnr(made[role == "rife"], results[name]) > 60


def test_an_export_is_found_and_gives_what_it_gave(stored):
    path, results = MODELS / "span.safetensors", np.load(MODELS / "results.npz")
    export = exported_network(path, "safetensors", file_digest(path), "")
    (stored_export,) = (stored / "cache/exports").iterdir()
    assert export.graph((32, 32)) == OnnxNetwork(stored_export).graph((32, 32))
    made = vstrt.process(list(results["sources"]), backend="cpu", upscale=stored_export)
    assert psnr(next(iter(made)), results["span"]) > 60


def test_an_export_in_a_cache_entry_needs_no_pytorch(stored):
    path, (bare,) = MODELS / "span.safetensors", (stored / "cache/exports").iterdir()
    CacheEntry("exports", "its digest", 1).write(bare.read_bytes())
    assert exported_network(path, "safetensors", "its digest", "").description.architecture == "SPAN"


def test_cache_entries_are_found(stored):
    assert CacheEntry("engines", b"a graph", RUNTIME, CARD, 89, ("a setting",), None).read() == b"a plan"
    assert (
        CacheEntry("checks", "overflow", file_digest(MODELS / "double.onnx"), 1.0, "fp16", RUNTIME, CARD).read() == b""
    )


def test_a_shape_that_hung_is_still_avoided(stored, caplog):
    work = Work.build({"rife": MODELS / "blend.onnx", "upscale": MODELS / "double.onnx", "backend": "cpu"})
    job = job_for(FrameFormat(704, 576, sub_w=1, sub_h=1), work)
    assert bad_shapes.recall(job, "tensorrt-rtx", "1.5.0.114", CARD) == 2
    assert "1x7x576x704" in caplog.text


def test_each_name_stands_for_the_same_weights_and_its_download_is_found(stored):
    (stored / "cache/models").mkdir()
    for name, then in tomllib.loads((MODELS / "catalogue.toml").read_text("utf-8"))["models"].items():
        downloaded = stored / "cache/models" / then["url"].rpartition("/")[2]
        downloaded.touch()
        now = catalogue.entry_named(name)
        assert (now.role, now.sha256, now.on_disk()) == (then["role"], then["sha256"], downloaded)


def test_the_catalogue_is_read(monkeypatch):
    monkeypatch.setattr(catalogue, "shipped_file", MODELS.joinpath)
    assert len(catalogue.read_catalogue()) == 9


def note_of(engine):
    return json.loads(re.search(rb"vstrt-engine 1 (\{[^}]*\})", engine.read_bytes())[1])


def test_an_engine_is_known_for_one():
    assert is_engine(MODELS / "double.engine")


@pytest.mark.skipif(not is_installed("tensorrt-rtx"), reason="needs TensorRT-RTX")
def test_an_engine_of_today_is_noted_as_the_old_one_is(tmp_path):
    """Only a GPU can open an engine. Without one, this shows that today's reader is given the same note."""
    engine = tmp_path / "double.engine"
    assert run(["build", MODELS / "double.onnx", engine, "--size", "32x32", "--backend", "tensorrt-rtx"]) == 0
    assert note_of(engine).items() >= note_of(MODELS / "double.engine").items()


@pytest.mark.gpu
def test_an_engine_runs():
    if not pytest.importorskip("tensorrt_rtx").__version__.startswith("1.6.1"):
        pytest.skip("an engine belongs to the release of TensorRT that built it")
    picture = np.random.default_rng(0).random((32, 32, 3), np.float32)
    (made,) = vstrt.process([picture], upscale=MODELS / "double.engine", backend="tensorrt-rtx")
    assert psnr(made, picture.repeat(2, 0).repeat(2, 1)) > 60
