import random

import numpy as np

from tests.convnets import Convnet
from tests.unets import Unet
from tests.warps import Warper
from vstrt.backends.cuda.convnet.chain import last_reads, longest_chain
from vstrt.backends.cuda.convnet.form import Lowered
from vstrt.backends.cuda.convnet.shapes import candidates, quickest, unchained
from vstrt.backends.cuda.frames.convert import Flattener
from vstrt.models.lowering.gates import with_folded_gates
from vstrt.models.lowering.lower import lower
from vstrt.models.lowering.program import Layer
from vstrt.stages.tiles import Limits, plan_tiles


def lowered_form(context, network, size, shapes, tile=None, narrow=lambda program: program):
    """In the longest chains that the first shape to fit gives, with no timing."""
    plan = plan_tiles(network.description, *size, Limits(), tile=tile)
    program = with_folded_gates(narrow(lower(network, plan.size)))
    steps, last_read = program.steps, last_reads(program.steps, program.result.tensor)
    chains = {
        start: [
            next(filter(None, (longest_chain(steps, start, last_read, shape, 100 << 10, 8) for shape in shapes)))
            if step.is_plain
            else unchained(steps, start, context.gpu.shared_bytes, precise=shapes[0].precise)
        ]
        for start, step in enumerate(steps)
        if isinstance(step, Layer)
    }
    return Lowered(context, program, quickest(program, chains, lambda _: 1), plan)


def random_form(context, network, seed, precise=False, narrow=lambda program: program):
    """In any of the chains that timing could choose."""
    program, choose = with_folded_gates(narrow(lower(network, network.size))), random.Random(seed)
    chains = candidates(program, context.gpu.shared_bytes, precise=precise)
    costs = {chain: choose.uniform(1, 2) for each in chains.values() for chain in each}
    plan = plan_tiles(network.description, *network.size, Limits())
    return Lowered(context, program, quickest(program, chains, costs.get), plan)


def result_of(stream, form, picture):
    image = stream.context.image(len(picture), picture.shape[2], picture.shape[1])
    stream.context.gpu.write(image.buffer, picture)
    upscaler = form.upscaler(stream, image)
    flattener = Flattener(stream, upscaler.output)
    upscaler.run()
    flattener.run()
    result = np.empty((flattener.output.channels, *flattener.output.size[::-1]), np.float32)
    stream.raw.download(result.ctypes.data, flattener.output.buffer, result.nbytes)
    stream.raw.synchronize()
    return result


def winograd_network(size):
    """Layers of both widths for winograd.cuh: after reflected edges, with a skip, and one that two launches read."""
    net = Convnet(3, size)
    x = net.conv(net.input, 48)
    x = net.op("PRelu", y := net.conv(x, 64, padding="reflect"), net.per_channel(y, 0, 1))
    y = net.op("Tanh", net.conv(x, 45))
    x = net.op("Mul", net.op("Relu", net.conv(y, 64)), x)
    return net.finish(net.conv(x, 3))


def winograd_epilogue(width, size):
    """A layer for winograd.cuh whose epilogue reads a mean and a skip, and divides by zero in its spare channels."""
    net = Convnet(3, size)
    x = net.conv(net.input, width)
    y = net.op("Div", net.conv(x, width), net.op("Add", net.op("Mul", x, x), net.per_channel(x, 1, 2)))
    return net.finish(net.conv(net.op("Add", y, net.op("GlobalAveragePool", x)), 3))


def every_function():
    """Small, with each function, padding and kind of view that the kernels have."""
    net = Convnet(3, (7, 5))
    op = net.op
    x = net.pad(op("Mul", op("Sub", net.input, net.per_channel(net.input, 0.4, 0.5)), 2.0), "reflect", 1, 1, 0, 0)
    x = net.conv(net.unshuffle(x, 2), 24)
    x = op("Clip", op("Mish", op("PRelu", x, net.per_channel(x, -1, 2))), -0.2, 2.0)
    x = net.shuffle(net.conv(net.group_norm(x, 4), 12, padding="reflect"), 2)
    x = net.conv(net.unshuffle(net.conv(x, 5, padding="edge"), 2), 48, 1)
    x = net.crop(net.shuffle(x, 4), 2, 2, 14, 10)
    return net.finish(op("Add", x, net.nearest(net.input, 2)))


def every_geometry():
    """Small, with each way through gemm.cu, a warp, a gate on a crop, and a norm over a part of a chunk."""
    net = Warper(3, (19, 11))
    x = net.slide(net.pad(net.input, "reflect", 2, 1, 2, 1), 40, (3, 3), 2)
    x = net.op("Add", net.slide(x, 40, (1, 5), pads=[0, 2, 0, 2], groups=40), x)
    x = net.slide(net.op("PRelu", x, net.per_channel(x, 0, 1)), 11, 2, 1, 3, [2, 2, 1, 1])
    x = net.warp(x, x, "bicubic", "reflection", 0, "clipped")
    x = net.gate(net.crop(net.pixel_norm(x, "l2"), 1, 1, 9, 4))
    return net.finish(net.fitted(net.transposed(x, 3, 4, 2, 1), 19, 11))


def wide_and_dilated():
    """Small, with each way through wide.cu: siblings with a skip, a last slice that is short, and several tiles."""
    net = Unet(3, (35, 6))
    x = net.conv(net.input, 112, 1)
    x = net.op("Add", net.op("PRelu", net.conv(x, 112), net.per_channel(x, 0, 1)), x)
    x = net.slide(net.pad(net.conv(x, 27, 1), "reflect", 2, 2, 2, 2), 30, 3, 1, 2)
    return net.finish(net.conv(x, 3, 1))


def wide_and_strided():
    """Small, with siblings in gemm.cu: pairs of them at a stride, after a gate, and the phases of a transposed one."""
    net = Unet(3, (10, 4))
    skip = net.plain_gate(net.conv(net.input, 40, 1))
    x = net.slide(net.concat(skip, net.conv(net.input, 32, 1)), 128, 2, 2)
    x = net.op("Add", net.transposed(x, 40, 4, 2, 1), skip)
    return net.finish(net.conv(net.slide(x, 40, 5, pads=[2] * 4, groups=10), 3, 1))


def transposed_siblings():
    """Small, with the phases of transposed convolutions that gemm.cu makes in pairs: of 2x2 taps, and of one."""
    net = Unet(3, (5, 2))
    x = net.conv(net.transposed(net.conv(net.input, 96, 1), 96, 4, 2, 1), 40, 1)
    return net.finish(net.conv(net.transposed(net.plain_gate(x), 40, 2, 2, 0), 3, 1))
