"""Which layers get eight bits and what that costs, with the programs run in NumPy."""

import numpy as np
import pytest

from tests.convnets import Convnet, random_convnet
from tests.models.eight_bit.support import all_narrowed
from tests.support import psnr
from vstrt.models.eight_bit.choice import choose
from vstrt.models.eight_bit.rewrite import families, layers_of, reordered
from vstrt.models.eight_bit.sensitivity import sensitivities
from vstrt.models.eight_bit.stored import from_bytes, to_bytes
from vstrt.models.lowering.interpret import Interpreter, interpret
from vstrt.models.lowering.lower import lower
from vstrt.tools.scene import scene

SIZE = 24, 24
CARRIERS = [11, 20, 29]


def carrying(gain=1.0, size=SIZE, width=32):
    """Like Compact, it hands the picture on through the middle taps of three channels."""
    net, numbers = Convnet(3, size), np.random.default_rng(0)

    def conv(x, outputs, rows, columns, spread):
        weight = numbers.normal(0, spread / (3 * x.channels**0.5), (outputs, x.channels, 3, 3))
        weight[rows] *= 0.1
        weight[rows, columns, 1, 1] += 1
        made = net.op("Conv", x, weight, pads=[1] * 4)
        return type(x)(made.name, outputs, *size)

    x = conv(net.input, width, CARRIERS, range(3), 1)
    for _ in range(4):
        x = conv(net.op("LeakyRelu", x, alpha=0.1), width, CARRIERS, CARRIERS, 1)
    return net.finish(net.op("Mul", conv(x, 3, range(3), CARRIERS, 0.1), gain))


def choice_of(network):
    return choose(lower(network, network.size), 3, lambda _: None)


@pytest.fixture(scope="module")
def choice():
    return choice_of(carrying())


def test_it_holds_at_another_size_on_a_picture_of_another_kind(choice):
    assert (choice.narrowed, choice.layers) == (5, 6)
    program, picture = lower(carrying(size=(61, 35)), (61, 35)), scene(61, 35, 0.3)
    score = psnr(interpret(choice.applied_to(program), picture), interpret(program, picture))
    assert 50 < choice.mean_db - 3 < score < choice.mean_db + 3


def test_the_channels_that_carry_the_picture_are_kept_as_halves_too(choice):
    assert all(levels.exact for levels in choice.calibration.levels.values())
    assert all(sorted(order[:3]) == CARRIERS for order in choice.calibration.orders.values())


def test_values_past_the_levels_saturate(choice):
    program, picture = lower(carrying(), SIZE), 3 * scene(*SIZE, 0)
    assert psnr(interpret(choice.applied_to(program), picture), interpret(program, picture), 3) > 20


def test_every_run_comes_to_the_same_numbers_and_the_cache_keeps_them(choice):
    again = from_bytes(to_bytes(choice_of(carrying())))
    program, picture = lower(carrying(), SIZE), scene(*SIZE, 0)
    assert again.summary == choice.summary
    np.testing.assert_array_equal(*(interpret(each.applied_to(program), picture) for each in (again, choice)))


def test_layers_stay_wide_until_the_result_is_near_enough(choice):
    harder = choice_of(carrying(gain=10 ** ((choice.db["plain"] - 44.5) / 20)))
    assert 2 <= harder.narrowed < choice.narrowed
    assert min(harder.db[look] for look in ("plain", "dark", "bright", "drawn", "grainy")) >= 45


def test_a_network_that_cannot_gain_says_why():
    assert "under 45 dB" in choice_of(carrying(gain=100)).obstacle
    assert "32 to 64 channels" in choice_of(carrying(width=30)).obstacle
    net = Convnet(3, SIZE)
    x = net.conv(net.conv(net.op("Sqrt", net.conv(net.conv(net.input, 32), 32)), 32), 3)
    assert "NaN or infinity" in choice_of(net.finish(x)).obstacle
    net = Convnet(3, SIZE)
    x = net.conv(net.conv(net.conv(net.group_norm(net.conv(net.input, 32), 4), 32), 32), 3)
    assert "means over the whole frame" in choice_of(net.finish(x)).obstacle


def test_a_wide_1x1_layer_keeps_none_of_its_inputs_wide():
    net = Convnet(3, (9, 7))
    skips = [net.op("Relu", net.conv(net.input, 48)) for _ in range(4)]
    program = lower(net.finish(net.conv(net.conv(net.concat(*skips), 48, 1), 3)), net.size)
    layers = layers_of(all_narrowed(net)(program)).values()
    assert [bool(layer.target.tensor.levels) for layer in layers] == [True] * 5 + [False]
    assert all(layer.is_plain for layer in layers)


def test_a_sensitivity_foretells_what_noise_costs():
    network = carrying(size=(48, 48))
    program, picture = lower(network, network.size), network.picture.astype(float)
    tensor, run = program.steps[2].target.tensor, Interpreter(picture)
    for index, step in enumerate(program.steps):
        run.run(step)
        if index == 2:
            run.memory[tensor] += np.random.default_rng(0).normal(0, 1e-3, run.memory[tensor].shape)
    cost = np.mean(np.square(run.picture(program.result) - interpret(program, picture)))
    assert cost == pytest.approx(1e-6 * sensitivities(program, lambda: None, picture)[tensor].read.sum(), rel=0.1)


@pytest.mark.parametrize("seed", [4, 10, 15, 19, 23])
def test_a_random_graph_bears_any_order_of_channels_and_eight_bits(seed):
    network = random_convnet(seed, sides=(9, 14))
    program, shuffled, expected = (
        lower(network, network.size),
        np.random.default_rng(seed).permutation,
        network.reference(),
    )
    orders = {
        tensor: order
        for kin in families(program)
        for order in [shuffled(max(t.channels for t in kin))]
        for tensor in kin
    }
    by_step = {
        i: orders[layer.target.tensor] for i, layer in layers_of(program).items() if layer.target.tensor in orders
    }
    peak = max(1, np.abs(expected).max())
    assert psnr(interpret(reordered(program, by_step), network.picture), expected, peak) > 100
    assert 45 < psnr(interpret(all_narrowed(network)(program), network.picture), expected, peak) < 100
