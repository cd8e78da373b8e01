"""Lowered programs on a GPU, against ONNX Runtime in FP32."""

import av
import numpy as np
import pytest

from tests.backends.cuda.convnet.support import (
    every_function,
    every_geometry,
    random_form,
    result_of,
    transposed_siblings,
    wide_and_dilated,
    wide_and_strided,
    winograd_epilogue,
    winograd_network,
)
from tests.convnets import Convnet, random_convnet
from tests.graphs import run_graph
from tests.support import psnr
from tests.unets import Unet, random_unet
from tests.warps import every_sampling, random_warper
from vstrt.backends.cuda.context import Context, Stream
from vstrt.backends.cuda.convnet.precision import quick_maths_db
from vstrt.backends.cuda.device.driver import Gpu
from vstrt.backends.cuda.fitting.choice import fused_form
from vstrt.models.loading import load_network
from vstrt.models.lowering.lower import lower
from vstrt.stages.tiles import Limits, plan_tiles

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def stream():
    gpu = Gpu(0)
    return Stream(Context(gpu, None, lambda *_: None), gpu.stream())


@pytest.mark.parametrize("seed", range(35))
def test_a_random_graph_gives_the_same_bits_in_any_chains(stream, seed):
    network = random_convnet(seed, sides=(2, 200)) if seed < 12 else random_unet(seed, sides=(14, 260))
    network = {
        0: every_function,
        12: every_geometry,
        32: wide_and_dilated,
        33: wide_and_strided,
        34: transposed_siblings,
    }.get(seed, lambda: network)()
    first, second = (
        result_of(stream, random_form(stream.context, network, choice, precise=seed % 4 == 3), network.picture)
        for choice in range(2)
    )
    expected = network.reference()
    assert psnr(first, expected, max(1, np.abs(expected).max())) > 55
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("seed", [None, *range(5)])
def test_a_random_graph_with_batches_and_warps(stream, seed):
    network = every_sampling((75, 43)) if seed is None else random_warper(seed, sides=(14, 260))
    result, expected = result_of(stream, random_form(stream.context, network, 0), network.picture), network.reference()
    assert psnr(result, expected, max(1, np.abs(expected).max())) > 55


@pytest.mark.parametrize(("width", "dilation", "precise"), [(256, 1, False), (96, 1, True), (64, 3, False)])
def test_wide_and_dilated_layers_over_several_tiles_for_each_block(stream, width, dilation, precise):
    net = Unet(3, (421, 251) if width < 256 else (205, 131))
    x = net.conv(net.input, width, 1)
    y = net.slide(x, width, 3, 1, dilation, [dilation] * 4)
    net.finish(net.conv(net.op("Add", net.op("Relu", y), x), 3, 1))
    result, expected = result_of(stream, random_form(stream.context, net, 0, precise), net.picture), net.reference()
    assert psnr(result, expected, np.abs(expected).max()) > 60


@pytest.mark.parametrize("size", [(2, 2), (63, 301), (500, 37)])
def test_winograd_gives_the_same_bits_in_any_chains(stream, size):
    network = winograd_network(size)
    first, *others = (
        result_of(stream, random_form(stream.context, network, seed), network.picture) for seed in range(4)
    )
    assert psnr(first, network.reference()) > 60
    np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize("width", [45, 61])
def test_winograds_epilogue_reads_each_channels_own_operands(stream, width):
    net = winograd_epilogue(width, (150, 77))
    assert psnr(result_of(stream, random_form(stream.context, net, 0), net.picture), net.reference()) > 60


@pytest.mark.parametrize(
    "name",
    [
        *("span-2x", "span-4x", "spanf3-balanced", "spanf3-performance", "tspan"),
        *("compact-2x", "compact-4x-casts", "ultracompact", "superultracompact", "rrdb"),
        *("shufflecugan", "rtmosr", "upconv7", "upresnet10", "temporalfix"),
    ],
)
def test_a_real_model_on_real_frames_whole_and_in_tiles(stream, name, real_models, assets):
    network = load_network(
        assets / "realesrgan-x4plus-anime.safetensors" if name == "rrdb" else real_models / f"{name}.onnx"
    )
    about, size = network.description, {"rrdb": (213, 121), "shufflecugan": (640, 360)}.get(name, (641, 361))
    for clip in "bigbuckbunny", "bikes":
        with av.open(assets / f"{clip}.mp4") as file:
            frames = [frame for frame, _ in zip(file.decode(video=0), range(64), strict=False)][
                -about.in_channels // 3 :
            ]
        planes = [frame.reformat(*size, format="rgb24").to_ndarray().transpose(2, 0, 1) for frame in frames]
        picture = np.concatenate(planes).astype(np.float32) / 255
        expected = run_graph(network.graph(size), picture[None])[0]
        for tile in [None] if name == "rrdb" or about.local_field is None else [None, (401, 241)]:
            form = fused_form(stream.context, name, network, plan_tiles(about, *size, Limits(), tile=tile))
            score = psnr(result_of(stream, form, picture), expected)
            print(f"{name} on {clip}, in tiles of {tile}: {score:.1f} dB")
            assert score >= 55


def test_a_norm_over_512_channels(stream):
    net = Unet(3, (45, 19))
    net.finish(net.conv(net.pixel_norm(net.conv(net.input, 512), "first"), 3, 1))
    assert psnr(result_of(stream, random_form(stream.context, net, 0), net.picture), net.reference()) > 55


def quick_db(stream, network, size):
    return quick_maths_db(stream.context, "a network", lower(network, size), 3)


def test_sums_that_cancel_are_found_to_need_fp32(stream):
    def score(offset):
        net = Convnet(3, (32, 32))
        x = net.op("Conv", net.conv(net.input, 32), np.full((3, 32, 3, 3), 0.01), np.full(3, offset), pads=[1] * 4)
        return quick_db(stream, net.finish(net.op("Sub", x, offset)), net.size)

    assert score(0) > 65 > 60 > score(50)


def test_a_tanh_whose_error_is_magnified_is_found_to_need_fp32(stream):
    def score(gain):
        net = Convnet(3, (64, 64))
        x = net.op("Sub", net.op("Tanh", net.op("Add", net.op("Mul", net.input, 0.1), 2.0)), 0.966)
        return quick_db(stream, net.finish(net.conv(net.op("Mul", x, gain), 3)), net.size)

    assert score(0.5) > 65 > 55 > score(50.0)


@pytest.mark.parametrize(("name", "is_enough"), [("span-2x", True), ("span-4x", False)])
def test_quick_maths_is_judged_as_on_footage(stream, real_models, name, is_enough):
    """There it leaves 67 and 54 dB."""
    assert (quick_db(stream, load_network(real_models / f"{name}.onnx"), (32, 32)) >= 60) == is_enough
