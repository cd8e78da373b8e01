"""Lowered programs against ONNX Runtime, with no GPU."""

from dataclasses import replace

import numpy as np
import pytest

from tests.convnets import Convnet, Map, random_convnet
from tests.models.lowering.interpret import interpret
from tests.weights import compact_tensors, rrdb_tensors, span_tensors
from vstrt.backends.cpu import run_graph
from vstrt.models.architectures.compact import CompactNetwork
from vstrt.models.architectures.rrdb import RrdbNetwork
from vstrt.models.architectures.span import SpanNetwork
from vstrt.models.loading import load_network
from vstrt.models.lowering.lower import lower
from vstrt.models.lowering.nodes import Unsupported
from vstrt.models.lowering.program import Layer


def lowered_right(network, size):
    """The program's layers, once it has been compared with the graph."""
    program = lower(network, size)
    picture = np.random.default_rng(0).random((network.description.in_channels, *size[::-1]), np.float32)
    expected = run_graph(network.graph(size), picture[None])[0]
    np.testing.assert_allclose(interpret(program, picture), expected, atol=1e-4 * max(1, np.abs(expected).max()))
    return [step for step in program.steps if isinstance(step, Layer)]


@pytest.mark.parametrize("seed", [*range(80), 167, 177, 634])
def test_a_random_graph(seed):
    network = random_convnet(seed)
    lowered_right(network, network.size)


@pytest.mark.parametrize(
    ("network", "layers"),
    [
        (CompactNetwork(compact_tensors(3, depth=2)), 4),
        (SpanNetwork(span_tensors(blocks=2)), 10),
        (RrdbNetwork(rrdb_tensors(inputs=12)), 19 + 2 * 4),
    ],
    ids=["Compact", "SPAN", "RRDB"],
)
def test_all_that_lies_between_convolutions_is_folded_into_them(network, layers):
    """After a resize, each of four phases is a layer."""
    assert len(lowered_right(network, (6, 4))) == layers


@pytest.mark.parametrize(
    ("name", "layers"),
    [("compact-2x", 18), ("compact-4x-casts", 18), ("span-2x", 22), ("spanf3-performance", 23), ("tspan", 46)],
)
def test_real_files_at_an_odd_size(real_models, name, layers):
    assert len(lowered_right(load_network(real_models / f"{name}.onnx"), (13, 11))) == layers


@pytest.mark.parametrize("colours", [1, 3])
def test_a_graph_that_works_with_the_channels_last(colours):
    net = Convnet(colours, (7, 5))

    def last(x):
        return net.op("Transpose", x, perm=[0, 2, 3, 1])

    def first(x):
        return net.op("Transpose", x, perm=[0, 3, 1, 2])

    x = net.op("Relu", net.op("Add", last(net.conv(net.input, 8)), np.linspace(-1, 1, 8)))
    x = net.op("Add", last(net.conv(first(x), 8)), x)
    x = net.op("Clip", last(net.shuffle(net.conv(first(x), 4 * colours), 2)), 0.0, 1.0)
    assert len(lowered_right(net.finish(first(x)), net.size)) == 3


def test_a_frame_axis_and_a_split():
    net = Convnet(9, (5, 4))
    frames = net.reshape(net.input, 1, 3, 3, 4, 5)
    a, b = (replace(net.op("Gather", frames, net.g.ints(index), axis=1), channels=3) for index in (1, -1))
    network = net.finish(net.op("Add", net.conv(net.concat(b, a), 3), a))
    assert len(lowered_right(network, net.size)) == 1


@pytest.mark.parametrize("operator", ["Add", "Mul", "Max", "Min"])
def test_a_constant_widens_one_channel(operator):
    net = Convnet(3, (5, 4))
    wide = net.op(operator, net.conv(net.input, 1), np.array([-0.5, 0.1, 0.5]).reshape(3, 1, 1))
    lowered_right(net.finish(replace(wide, channels=3)), net.size)


def strided(net, x):
    return net.nearest(
        replace(net.op("Conv", x, np.ones((3, 3, 3, 3)), pads=[1] * 4, strides=[2, 2]), width=4, height=4), 2
    )


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda net, x: net.op("Softmax", x, axis=1), "Softmax node 'Softmax_1': there is no kernel"),
        (lambda net, x: net.op("Conv", x, np.ones((3, 3, 5, 5)), pads=[2] * 4), "'Conv_1': its kernel is 5x5"),
        (lambda net, x: net.op("Conv", x, np.ones((3, 3, 3, 3)), pads=[0, 0, 2, 2]), "'Conv_1': its padding"),
        (strided, "'Conv_1': its strides"),
        (lambda net, x: Map(net.g.bilinear(x.name, 2), 3, 16, 16), "'Resize_1': it does not simply repeat"),
        (
            lambda net, x: Map(net.op("Resize", x, "", [1, 1, 3, 3], nearest_mode="floor").name, 3, 24, 24),
            "'Resize_1': it does not simply repeat",
        ),
        (lambda net, x: net.op("Add", x, np.arange(8)), "'Add_1': its constant .* varies over the picture"),
        (lambda net, x: net.op("Div", x, x), "'Div_1': it divides"),
        (lambda net, x: net.op("Transpose", x, perm=[0, 1, 3, 2]), "'Transpose_1': it rearranges"),
        (lambda net, x: net.conv(net.crop(net.pad(x, "edge", 2, 0, 0, 0), 0, 0, 8, 8), 3), "'(Pad|Slice)_.': "),
        (lambda net, x: net.op("Cast", net.op("Cast", x, to=2), to=1), "'Cast_1': it makes integers"),
    ],
)
def test_the_node_in_the_way_is_named(make, reason):
    net = Convnet(3, (8, 8))
    with pytest.raises(Unsupported, match=reason):
        lower(net.finish(make(net, net.conv(net.input, 3))), net.size)
