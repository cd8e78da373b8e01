"""The CUDA back end on a GPU, through real workers, against the CPU back end."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.graphs import float_format, on_cpu
from tests.support import ONNX, psnr
from tests.weights import compact_tensors, save, seeded_rife, tiny_compact
from vstrt.cli.common import parse_size
from vstrt.cli.main import run
from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.frames.resample import resize
from vstrt.models.loading import open_model
from vstrt.options import RunOptions
from vstrt.render.prepare import prepare
from vstrt.stages.inputs import sample_input
from vstrt.worker.host.session import Input, Session

pytestmark = pytest.mark.gpu
ON_GPU = RunOptions(backend="tensorrt-rtx")


@pytest.fixture(autouse=True)
def fused(monkeypatch):
    """These tests are of our kernels, also where the whole form would be faster."""
    monkeypatch.setenv("VSTRT_FORM", "fused")


@pytest.fixture(scope="module")
def footage(assets):
    with av.open(assets / "bigbuckbunny.mp4") as file:
        frames = [frame for frame, _ in zip(file.decode(video=0), range(64), strict=False)][40::2]
    return [frame.to_ndarray(format="rgb24").transpose(2, 0, 1).astype(np.float32) / 255 for frame in frames]


def render(session, job, left, right=None, keys=(0, 1), t=0.5):
    planes = job.output.empty()
    second = None if right is None else Input(keys[1], list(right), Colour())
    session.render(0, Input(keys[0], list(left), Colour()), second, t, planes)
    return np.stack(planes)


def on_gpu(job, *frames):
    with Session(job) as session:
        return render(session, job, *frames)


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(("size", "scale"), [((1280, 720), 1.0), ((4096, 256), 1.0), ((853, 479), 0.5)])
def test_rife_is_near_the_reference_from_edge_to_edge(assets, footage, size, scale, caplog):
    left, right = (np.tile(frame, (1, 1, 4))[:, : size[1], : size[0]] for frame in footage[:2])
    job = prepare(float_format(left), rife=assets / "flownet.pkl", scale=scale, options=ON_GPU)
    ours, reference = on_gpu(job, left, right), on_cpu(job, left, right)
    whole, first, last = (psnr(ours[..., part], reference[..., part]) for part in np.s_[:, :256, -256:])
    print(f"RIFE at {size}: {whole:.1f} dB, left edge {first:.1f}, right edge {last:.1f}")
    assert min(whole, first, last) >= 58
    assert not warnings(caplog)


@pytest.mark.parametrize("version", ["4.0", "4.2", "4.6", "4.14.lite", "4.21", "4.25.lite", "4.26.heavy"])
def test_each_kind_of_rife(version, footage, tmp_path, caplog):
    left, right = (resize(frame, 250, 120) for frame in footage[:2])
    tensors = load_file(seeded_rife(tmp_path / "seeded", version))
    # Seeded PReLU slopes pass 1, which makes a network chaotic. Trained ones do not.
    tensors |= {name: values / 4 for name, values in tensors.items() if values.ndim == 1 and name.endswith("weight")}
    job = prepare(float_format(left), rife=save(tmp_path / "weights", tensors), options=ON_GPU)
    assert psnr(on_gpu(job, left, right), on_cpu(job, left, right)) >= 50
    assert not warnings(caplog)


@pytest.mark.parametrize(
    ("size", "width"), [((640, 360), None), ((640, 360), 1280), ((853, 479), None), ((23, 9), None)]
)
def test_compact_is_near_the_reference(assets, footage, size, width, caplog):
    frame = resize(footage[0], *size)
    job = prepare(
        float_format(frame),
        upscale=assets / "realesr-animevideov3.safetensors",
        size=width and f"{width}x",
        options=ON_GPU,
    )
    score = psnr(on_gpu(job, frame), on_cpu(job, frame))
    print(f"Compact at {size}: {score:.1f} dB")
    assert score >= 52
    assert not warnings(caplog)


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_compact_of_64_channels_at_other_scales(scale, footage, tmp_path, caplog):
    frame = resize(footage[0], 333, 187)
    job = prepare(float_format(frame), upscale=save(tmp_path / "w", compact_tensors(scale, 64)), options=ON_GPU)
    assert psnr(on_gpu(job, frame), on_cpu(job, frame)) >= 52
    assert not warnings(caplog)


def test_compact_gives_the_same_frame_whatever_is_in_flight(assets, footage):
    frames = [resize(frame, 640, 360) for frame in footage[:3]]
    job = prepare(float_format(frames[0]), upscale=assets / "realesr-animevideov3.safetensors", options=ON_GPU)
    with Session(job) as session, ThreadPoolExecutor(6) as pool:
        expected = [render(session, job, frame, keys=(n,)) for n, frame in enumerate(frames)]
        again = pool.map(lambda n: render(session, job, frames[n % 3], keys=(n,)), range(3, 33))
        assert all(np.array_equal(frame, expected[n % 3]) for n, frame in enumerate(again))


def test_frames_do_not_depend_on_order_or_on_what_is_in_flight(assets, footage):
    job = prepare(float_format(footage[0]), rife=assets / "flownet.pkl", options=ON_GPU)
    pairs = [(n, n + 1, t) for n in range(len(footage) - 1) for t in (0.25, 0.5)]
    with Session(job) as session, ThreadPoolExecutor(12) as pool:

        def make(pair):
            left, right, t = pair
            return render(session, job, footage[left], footage[right], (left, right), t)

        expected = {pair: make(pair) for pair in pairs}
        shuffled = random.Random(1).sample(pairs * 10, 10 * len(pairs))
        assert all(pool.map(lambda pair: np.array_equal(make(pair), expected[pair]), shuffled))


def test_an_overflow_on_a_later_frame_is_made_again_wider(tmp_path, caplog):
    tensors = compact_tensors()
    for name, factor in ("body.0.weight", 1e3), ("body.2.weight", 1e-3):
        tensors[name] *= factor
    mild = np.full((3, 32, 32), 0.5, np.float32)
    job = prepare(float_format(mild), upscale=save(tmp_path / "weights", tensors), options=ON_GPU)
    with Session(job) as session:
        assert psnr(render(session, job, mild), on_cpu(job, mild)) > 50
        assert not warnings(caplog)
        assert psnr(render(session, job, 900 * mild, keys=(1,)), on_cpu(job, 900 * mild), peak=450) > 50
    assert any("runs in FP32" in message for message in warnings(caplog))


@pytest.mark.parametrize(
    ("model", "sizes", "frames"),
    [
        (tiny_compact, ["--size", "64x48"], [(64, 48), (30, 20), (150, 70)]),
        (tiny_compact, ["--min-size", "32x32", "--size", "64x48", "--max-size", "96x64"], [(20, 50), (150, 70)]),
        ("mini-rife-11ch.onnx", ["--min-size", "64x64", "--size", "96x64", "--max-size", "256x256"], [(150, 70)]),
    ],
)
def test_a_built_engine_runs_inside_its_profile_and_tiles_beyond(model, sizes, frames, tmp_path):
    path, engine = model(tmp_path / "weights") if callable(model) else ONNX / model, tmp_path / "x.engine"
    assert run(["build", str(path), str(engine), *sizes]) == 0
    description = open_model(path).description
    role = "rife" if description.kind == "rife" else "upscale"
    for size in frames:
        planes = sample_input(description, size)
        sources = [planes[:3], planes[3:6]] if role == "rife" else [planes]
        ready = prepare(float_format(sources[0]), **{role: engine}, options=ON_GPU)
        ours = on_gpu(ready, *sources)
        # Below the profile's least size the frame's edge is repeated, so the reference gets that frame too.
        right, below = (max(0, least - side) for least, side in zip(parse_size(sizes[1]), size, strict=True))
        sources = [np.pad(source, ((0, 0), (0, below), (0, right)), "edge") for source in sources]
        reference = on_cpu(prepare(float_format(sources[0]), **{role: path}, options=ON_GPU), *sources)
        assert psnr(ours, reference[:, : ours.shape[1], : ours.shape[2]]) > 52


def test_someone_elses_engine_runs_and_a_damaged_one_says_what_to_do(tmp_path):
    import tensorrt_rtx as trt

    logger, path, engine = trt.Logger(trt.Logger.ERROR), ONNX / "mini-rife-11ch.onnx", tmp_path / "x.engine"
    builder = trt.Builder(logger)
    network, config, profile = (
        builder.create_network(),
        builder.create_builder_config(),
        builder.create_optimization_profile(),
    )
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(path.read_bytes())
    profile.set_shape(network.get_input(0).name, (1, 11, 32, 32), (1, 11, 64, 96), (1, 11, 256, 256))
    config.add_optimization_profile(profile)
    plan = bytes(builder.build_serialized_network(network, config))
    engine.write_bytes(plan)
    planes = sample_input(open_model(path).description, (150, 70))
    ready, reference = (prepare(float_format(planes[:3]), rife=file, options=ON_GPU) for file in (engine, path))
    assert psnr(on_gpu(ready, planes[:3], planes[3:6]), on_cpu(reference, planes[:3], planes[3:6])) > 52

    for damaged in plan[: len(plan) // 2], plan[:8] + bytes(24) + plan[32:]:
        engine.write_bytes(damaged)
        with pytest.raises(VstrtError, match=r"cannot load x\.engine.*vstrt build"):
            prepare(float_format(planes[:3]), rife=engine, options=ON_GPU)


def test_little_memory_means_tiles_and_the_same_picture(assets, footage, monkeypatch):
    job = prepare(float_format(footage[0]), upscale=assets / "realesr-animevideov3.safetensors", options=ON_GPU)
    whole = on_gpu(job, footage[0])
    monkeypatch.setenv("VSTRT_GPU_MEMORY", "0.55")
    with Session(job) as session:
        assert psnr(render(session, job, footage[0]), whole) > 55
        assert session.info().shape != "1x3x720x1280"


def test_an_unknown_device_is_named(footage, tmp_path):
    options = RunOptions(backend="tensorrt-rtx", device=99)
    with pytest.raises(VstrtError, match="no device 99"):
        on_gpu(prepare(float_format(footage[0]), upscale=tiny_compact(tmp_path / "w"), options=options), footage[0])
