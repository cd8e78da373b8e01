"""The lowered kernels' source on the CPU, whose copies land as late as they may; and what is planned for them."""

import shutil
from itertools import combinations

import numpy as np
import pytest

from tests.backends.cuda.convnet.support import (
    every_function,
    every_geometry,
    lowered_form,
    random_form,
    result_of,
    transposed_siblings,
    wide_and_dilated,
    wide_and_strided,
    winograd_epilogue,
    winograd_network,
)
from tests.backends.cuda.host import HostContext, HostEvent
from tests.convnets import Convnet, random_convnet
from tests.graphs import run_graph
from tests.support import psnr
from tests.unets import random_unet
from tests.weights import compact_tensors, rrdb_tensors
from vstrt.backends.cuda.convnet.chain import BlockShape, Chain
from vstrt.backends.cuda.convnet.form import Lowered
from vstrt.backends.cuda.convnet.launches import lay_out, peak_bytes, tensor_bytes
from vstrt.backends.cuda.convnet.shapes import candidates, layer_by_layer, quickest
from vstrt.backends.cuda.convnet.siblings import Siblings
from vstrt.backends.cuda.convnet.tuning import tuned_launches
from vstrt.backends.cuda.convnet.winograd import winograd_layers
from vstrt.backends.cuda.fitting.choice import fused_plans
from vstrt.models.architectures.compact import CompactNetwork
from vstrt.models.architectures.rrdb import RrdbNetwork
from vstrt.models.lowering.lower import lower
from vstrt.models.lowering.program import Layer
from vstrt.stages.tiles import Limits, plan_tiles


@pytest.fixture
def context(tmp_path):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    context = HostContext(tmp_path)
    yield context
    assert context.gpu.margins_are_untouched()


def test_every_function_padding_and_view(context):
    network = every_function()
    form = lowered_form(context, network, network.size, [BlockShape(1, 2, 1, 1, 1, 2, precise=True)])
    assert psnr(result_of(context.stream(), form, network.picture), network.reference()) > 60


def test_every_geometry(context):
    network = every_geometry()
    form = lowered_form(context, network, network.size, [BlockShape(1, 2, 1, 1, 1, 2)])
    assert psnr(result_of(context.stream(), form, network.picture), network.reference()) > 60


@pytest.mark.parametrize(
    ("make", "precise"),
    [(wide_and_dilated, False), (wide_and_dilated, True), (wide_and_strided, False), (transposed_siblings, True)],
)
def test_wide_layers(context, make, precise):
    network = make()
    form = lowered_form(context, network, network.size, [BlockShape(1, 2, 1, 1, 1, 2, precise)])
    assert psnr(result_of(context.stream(), form, network.picture), network.reference()) > 55


@pytest.mark.parametrize("width", [64, 128])
def test_mixed_maths_leaves_only_winograd_quick(width):
    net = Convnet(3, (8, 8))
    program = lower(net.finish(net.conv(net.conv(net.conv(net.input, width), width), 3)), net.size)
    launches = layer_by_layer(program, 228 << 10, precise=True, mixed=True)[1:]
    quick = [each for each in launches if not getattr(each, "shape", each).precise]
    assert [layer for each in quick for layer in each.layers] == [
        step for step in program.steps[1:] if step.terms[0].weight.shape[:2] == (64, 64)
    ]


@pytest.mark.parametrize(("groups", "counts"), [(1, [2]), (32, [1, 1])])
def test_layers_on_one_input_share_a_launch_unless_they_are_depthwise(groups, counts):
    net = Convnet(3, (8, 8))
    x = net.conv(net.input, 32)
    net.finish(net.conv(net.concat(*(net.conv(x, 32, 5, groups=groups) for _ in range(2))), 3))
    launches = layer_by_layer(lower(net, net.size), 100 << 10, precise=False)
    assert [len(each.layers) for each in launches if isinstance(each, Siblings)] == counts


def test_shapes_give_the_same_bits_across_strips_and_blocks(context):
    """Two blocks share the rows of three strips, so one starts in mid-strip and goes on to the next."""
    net = Convnet(3, (125, 3))
    x = net.conv(net.input, 20)
    y = net.conv(net.op("Relu", net.conv(x, 9)), 20)
    x = net.op("Mul", net.op("Add", x, y), net.op("Tanh", net.conv(y, 20, 1)))
    net.finish(net.op("Add", net.conv(x, 3), net.input))
    groups, alone = (
        result_of(context.stream(), lowered_form(context, net, net.size, shapes), net.picture)
        for shapes in ([BlockShape(2, 1, 2, 4, 1, 1), BlockShape(2, 1, 2, 1, 1, 1)], [BlockShape(3, 2, 1, 1, 1, 2)])
    )
    assert psnr(groups, net.reference()) > 60
    np.testing.assert_array_equal(groups, alone)


def test_winograd_gives_the_same_bits_alone_and_in_a_chain(context):
    """The height is odd, and the second block starts in mid-strip."""
    net = winograd_network((61, 5))
    program, plan = lower(net, net.size), plan_tiles(net.description, *net.size, Limits())
    chains = candidates(program, context.gpu.shared_bytes, precise=False)
    assert [[chain.shape.rows for chain in chains[step]] for step in (2, 3, 4)] == [[2, 2], [2, 2], [2]]
    alone, chained = (
        result_of(context.stream(), Lowered(context, program, quickest(program, chains, cost), plan), net.picture)
        for cost in (lambda chain: len(chain.layers) ** 2, lambda _: 1)
    )
    assert psnr(alone, net.reference()) > 60
    np.testing.assert_array_equal(alone, chained)


@pytest.mark.parametrize("width", [45, 61])
def test_winograds_epilogue_reads_each_channels_own_operands(context, width):
    """It is tall enough for the rings to fill."""
    net = winograd_epilogue(width, (9, 27))
    assert winograd_layers(lower(net, net.size), context.gpu.shared_bytes)
    assert psnr(result_of(context.stream(), random_form(context, net, 0), net.picture), net.reference()) > 60


def test_tiles_give_the_whole_picture(context):
    network = CompactNetwork(compact_tensors(3, depth=0, channels=1))
    picture = np.random.default_rng(0).random((1, 19, 27), np.float32)
    form = lowered_form(context, network, (27, 19), [BlockShape(1, 1, 1, 1, 1, 1)], tile=(16, 16))
    assert psnr(result_of(context.stream(), form, picture), run_graph(network.graph(None), picture[None])[0]) > 65


@pytest.mark.parametrize("shared_kib", [64, 100, 228])
def test_every_layer_of_a_random_graph_has_a_chain_and_no_live_tensors_overlap(shared_kib):
    for seed in range(shared_kib, shared_kib + 8):
        network = (random_convnet if seed % 3 else random_unet)(seed)
        program = lower(network, network.size)
        launches = quickest(program, candidates(program, shared_kib << 10, precise=seed % 2), lambda _: 1)
        chains = [each for each in launches if isinstance(each, Chain | Siblings)]
        assert [layer for chain in chains for layer in chain.layers] == [s for s in program.steps if type(s) is Layer]
        assert all(chain.shared_bytes < shared_kib << 10 for chain in chains if isinstance(chain, Chain))
        offsets, _ = lay_out([chain.tensors for chain in chains])
        for a, b in (pair for chain in chains for pair in combinations(chain.tensors, 2)):
            assert offsets[a] + tensor_bytes(a) <= offsets[b] or offsets[b] + tensor_bytes(b) <= offsets[a]


class Timed(HostContext):
    """Its kernels do nothing but take time, and least where a block is `groups` groups."""

    def kernel(self, file, name, defines):
        def run(*_):
            HostEvent.clock += 1 if defines.get("WARP_GROUPS") == self.groups else 100

        return run


@pytest.mark.parametrize("groups", [1, 4])
def test_the_quickest_chains_are_chosen_and_remembered(groups, tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path))
    context, network = Timed(tmp_path), CompactNetwork(compact_tensors(width=24, depth=6))
    context.groups = groups
    first = tuned_launches(context, "compact", network, lower(network, (8, 8)))[1:]
    assert {chain.shape.groups for chain in first} == {groups}
    clock = HostEvent.clock
    again = tuned_launches(context, "compact", network, lower(network, (8, 8)))[1:]
    assert HostEvent.clock == clock
    assert [(c.shape, c.shared_bytes, len(c.layers)) for c in again] == [
        (c.shape, c.shared_bytes, len(c.layers)) for c in first
    ]


def test_a_network_of_many_unlike_layers_has_only_so_many_chains_compiled(tmp_path, monkeypatch):
    class Noting(Timed):
        groups = 1

        def kernel(self, file, name, defines):
            joined.update([repr(defines)] * ("struct L1" in defines.get("PLAN", "")))
            return super().kernel(file, name, defines)

    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path))
    net, joined = Convnet(3, (32, 32)), set()
    x = net.input
    for width in np.random.default_rng(0).choice([8, 16, 24, 32], 60).tolist():
        x = net.op("Relu", net.conv(x, width))
    tuned_launches(Noting(tmp_path), "many", net.finish(net.conv(x, 3)), lower(net, net.size))
    assert len(joined) == 40


def test_tiles_fit_the_memory():
    network = RrdbNetwork(rrdb_tensors())

    def plan(limits):
        plans = fused_plans(network, lambda limits: plan_tiles(network.description, 1920, 1080, limits), limits)
        return next(plans, None)

    assert plan(Limits(None)).count == 1
    small = plan(Limits(None, 200 << 20))
    assert small.count > 1
    assert peak_bytes(lower(network, small.size)) <= 200 << 20
