"""Lowered programs against ONNX Runtime, with no GPU."""

from dataclasses import replace

import numpy as np
import pytest

from tests.convnets import Convnet, Map, random_convnet
from tests.graphs import graph, run_graph, saved
from tests.unets import Unet, random_unet
from tests.warps import SAMPLINGS, Warper, every_sampling, random_warper
from tests.weights import compact_tensors, rrdb_tensors, span_tensors
from vstrt.models.architectures.compact import CompactNetwork
from vstrt.models.architectures.rrdb import RrdbNetwork
from vstrt.models.architectures.span import SpanNetwork
from vstrt.models.loading import load_network
from vstrt.models.lowering.interpret import interpret
from vstrt.models.lowering.lower import lower
from vstrt.models.lowering.nodes import Unsupported
from vstrt.models.lowering.program import FrameEnd, Layer, Operation, outputs
from vstrt.models.onnx.edit import attribute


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


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_with_strides_crops_and_gates(seed):
    network = random_unet(seed)
    lowered_right(network, network.size)


@pytest.mark.parametrize("seed", [None, *range(18)])
def test_a_random_graph_with_batches_and_warps(seed):
    network = every_sampling((9, 7)) if seed is None else random_warper(seed)
    lowered_right(network, network.size)


def test_the_random_graphs_that_a_gpu_runs_too_have_every_kind_of_operator():
    networks = *map(random_convnet, range(1, 12)), *map(random_unet, range(13, 32)), *map(random_warper, range(5))
    networks += (every_sampling((4, 4)),)
    found = set()
    for node in (node for network in networks for node in network.graph(network.size).graph.node):
        found |= {node.op_type, (node.op_type, attribute(node, "mode"), attribute(node, "padding_mode"))}
        found |= {name for name in ("strides", "dilations") if max(attribute(node, name, [1])) > 1}
    assert found >= {
        *("Conv", "ConvTranspose", "strides", "dilations", "Slice", "Split", "ScatterND", "MaxPool", "AveragePool"),
        *("LayerNormalization", "ReduceL2", "InstanceNormalization", "Erf", "Softplus", "GlobalAveragePool"),
        *(("Resize", mode, None) for mode in ("nearest", "linear", "cubic")),
        *(("GridSample", mode, padding) for mode, padding, _ in SAMPLINGS),
    }


@pytest.mark.parametrize("spelling", ["constant", "counted", "expanded"])
def test_a_grid_too_large_to_fold_is_a_row_and_a_column(spelling):
    net = Warper(3, (1280, 960))
    program = lower(net.finish(net.warp(net.input, net.input, "bilinear", "border", 1, spelling)), net.size)
    assert sorted(table.shape for table in program.steps[-1].tables) == [(1, 1280), (960, 1)]


@pytest.mark.parametrize(
    "body",
    [
        "a = Reshape(input, frames)  b = Softmax<axis=1>(a)  c = Mul(a, b)  output = ReduceSum<keepdims=0>(c, one)",
        "a = Softmax<axis=1>(input)  b = Exp(a)  output = Log(b)",
        "a = ReduceL2(input, sides)  b = ReduceMean(a, one)  c = Div(a, b)  output = Mul(input, c)",
        "a = AveragePool<kernel_shape=[4, 5]>(input)  output = Mul(input, a)",
        "a = Gather<axis=3>(input, columns)  output = Concat<axis=1>(a, plane)",
        "a = AveragePool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(input)  output = Resize(a, , , size)",
    ],
)
def test_rarer_spellings(body, tmp_path):
    numbers = {
        "frames": [1, 2, 3, 4, 5],
        "one": [1],
        "sides": [2, 3],
        "columns": [1, 0, 0, 4, -2],
        "size": [1, 6, 4, 5],
    }
    lowered_right(load_network(saved(graph(body, "1,6,4,5", plane=(1, 2, 4, 5), **numbers), tmp_path)), (5, 4))


@pytest.mark.parametrize(("channels", "spelling"), [(512, "first"), (360, "l2"), (1024, "operator")])
def test_a_norm_over_many_channels(channels, spelling):
    net = Unet(3, (5, 4))
    lowered_right(net.finish(net.conv(net.pixel_norm(net.conv(net.input, channels), spelling), 3, 1)), net.size)


def test_dysample_never_makes_its_wide_tensor():
    net = Warper(3, (9, 7))
    program = lower(net.finish(net.dysample(net.conv(net.input, 64), 4, 4)), net.size)
    assert {tensor.size for step in program.steps for tensor in outputs(step)} == {net.size}


def test_the_work_on_one_frame_is_set_apart(real_models):
    network = load_network(real_models / "temporalfix.onnx")
    lowered_right(network, (45, 38))
    steps = lower(network, (64, 48)).steps
    ends = [index for index, step in enumerate(steps) if isinstance(step, FrameEnd)]
    assert len(ends) == 7
    assert not any(isinstance(step, Layer) and step.target.tensor.channels == 16 for step in steps[ends[-1] :])


def test_crops_cost_no_copies():
    net = Unet(3, (8, 8))
    x = net.slide(net.slide(net.pad(net.input, "reflect", 7, 7, 7, 7), 8, 3), 8, 3)
    y = net.transposed(net.slide(net.slide(x, 8, 2, 2), 8, 3), 8, 2, 2, 0)
    x = net.slide(net.op("Add", net.crop(x, 2, 2, 14, 14), y), 8, 3)
    net.finish(net.crop(net.transposed(x, 3, 4, 2, 3), 2, 2, 16, 16))
    assert [layer.is_plain for layer in lowered_right(net, net.size)] == [True, True, False, *[True] * 7]


def test_a_write_to_channels_is_read_without_its_indices_in_full():
    net = Unet(3, (640, 480))
    x = net.conv(net.input, 8)
    net.finish(net.conv(net.written(x, net.conv(net.channels(x, 2, 6), 4), 2, False), 3))
    assert len(lowered_right(net, net.size)) == 3


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_and_repeated_channels(approximate, tmp_path):
    body = f"""a = Gelu<approximate="{approximate}">(input)  b = Unsqueeze(a, two)  c = Tile(b, repeats)
        d = Reshape(c, flat)  output = DepthToSpace<blocksize=2, mode="CRD">(d)"""
    model = graph(body, "1,3,4,6", 20, two=[2], repeats=[1, 1, 4, 1, 1], flat=[1, 12, 4, 6])
    lowered_right(load_network(saved(model, tmp_path)), (6, 4))


@pytest.mark.parametrize("name", ["shufflecugan", "rtmosr", "upconv7", "upresnet10"])
def test_real_files_with_crops_and_gates(real_models, name):
    lowered_right(load_network(real_models / f"{name}.onnx"), (44, 40))


@pytest.mark.parametrize(
    ("network", "layers"),
    [
        (CompactNetwork(compact_tensors(3, depth=2)), 4),
        (SpanNetwork(span_tensors(blocks=2)), 9),
        (RrdbNetwork(rrdb_tensors(inputs=12)), 19 + 2 * 4),
    ],
    ids=["Compact", "SPAN", "RRDB"],
)
def test_all_that_lies_between_convolutions_is_folded_into_them(network, layers):
    """After a resize, each of four phases is a layer."""
    assert len(lowered_right(network, (6, 4))) == layers


@pytest.mark.parametrize(
    ("name", "layers"),
    [("compact-2x", 18), ("compact-4x-casts", 18), ("span-2x", 21), ("spanf3-performance", 23), ("tspan", 45)],
)
def test_real_files_at_an_odd_size(real_models, name, layers):
    assert len(lowered_right(load_network(real_models / f"{name}.onnx"), (13, 11))) == layers


@pytest.mark.parametrize("most", [1, 2])
def test_a_checkpoints_prelu_is_one_operation(most):
    tensors = compact_tensors(2, depth=0)
    tensors["body.1.weight"] = np.linspace(-1, most, len(tensors["body.1.weight"]), dtype=np.float32)
    first, _ = lowered_right(CompactNetwork(tensors), (6, 4))
    assert [part.function for part in first.parts if isinstance(part, Operation)] == ["leaky"]


@pytest.mark.parametrize(
    ("between", "outputs", "layers"),
    [(None, 16, 2), (None, 24, 3), ("Relu", 16, 3), ("skip", 16, 3)],
    ids=["linear", "more multiplications", "an activation", "a second use"],
)
def test_a_linear_layer_joins_the_1x1_that_reads_it(between, outputs, layers):
    net = Convnet(3, (7, 5))
    x = net.conv(net.input, 16, padding="reflect")
    y = net.conv(net.concat(net.op("Relu", x) if between == "Relu" else x, net.input), outputs, 1)
    net.finish(net.conv(net.op("Tanh", net.op("Mul", y, x) if between == "skip" else y), 3))
    assert len(lowered_right(net, net.size)) == layers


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


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda net, x: net.op("Softmax", x, axis=3), "Softmax node 'Softmax_1': there is no kernel"),
        (lambda net, x: net.op("Sin", x), "'Sin_1': there is no kernel"),
        (lambda net, x: net.op("Conv", x, np.ones((3, 3, 27, 27)), pads=[13] * 4), "'Conv_1': its kernel spans 27x27"),
        (
            lambda net, x: net.op("MaxPool", x, kernel_shape=[3, 3], pads=[2] * 4, dilations=[2, 2]),
            "'MaxPool_1': its squares have gaps",
        ),
        (lambda net, x: net.op("Mul", x, net.op("ReduceMean", x, net.g.ints([2]))), "'Mul_2': its operands differ"),
        (lambda net, x: net.op("Mul", x, net.op("ReduceL2", x, net.g.ints([2]))), "'ReduceL2_1': it is neither"),
        (
            lambda net, x: Map(net.op("Resize", x, "", [1, 1, 3, 3], mode="cubic", antialias=1).name, 3, 24, 24),
            "'Resize_1': it does more than interpolate",
        ),
        (
            lambda net, x: net.op("GridSample", x, net.op("Transpose", net.conv(x, 2), perm=[0, 2, 3, 1])),
            "'GridSample_3': its grid is not worked out from constant coordinates",
        ),
        (lambda net, x: net.op("Pow", x, 2.2), "'Pow_1': it is no square"),
        (lambda net, x: net.op("Transpose", x, perm=[0, 1, 3, 2]), "'Transpose_1': it rearranges"),
        (lambda net, x: net.op("Cast", net.op("Cast", x, to=2), to=1), "'Cast_1': it makes integers"),
    ],
)
def test_the_node_in_the_way_is_named(make, reason):
    net = Convnet(3, (8, 8))
    with pytest.raises(Unsupported, match=reason):
        lower(net.finish(make(net, net.conv(net.input, 3))), net.size)
