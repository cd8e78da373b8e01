"""The fused form pads and clamps as the recognised file does. The kernels run on the CPU here."""

import shutil

import numpy as np
import pytest

from tests.backends.cuda.host import HostContext
from tests.graphs import noise, saved
from tests.models.recognition.exports import by_hand, exported
from tests.weights import rife_tensors
from vstrt.backends.cuda.fitting.choice import fused_form
from vstrt.models.loading import load_network
from vstrt.stages.tiles import Limits, plan_tiles


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize(
    "options",
    [
        {"pad": (16, "reflect", "constant"), "clamps": ("pictures",)},
        {"pad": (8, "edge", "edge"), "clamps": ("result",)},
    ],
    ids=["reflects", "repeats"],
)
def test_the_kernels_give_the_files_frame(options, tmp_path):
    path = saved(exported(rife_tensors((8, 8)), **options), tmp_path)
    network, context = load_network(path), HostContext(tmp_path / "kernels")
    form = fused_form(context, "rife", network, plan_tiles(network.description, 35, 21, Limits()))
    image, sources = context.image(3, 35, 21), [context.gpu.allocate(form.source_bytes) for _ in range(2)]
    rife, pictures = form.interpolator(stream := context.stream(), image), 1.4 * noise(2, 3, 21, 35) - 0.2
    for source, picture in zip(sources, pictures, strict=True):
        context.gpu.write(image.buffer, picture)
        rife.encode(source)
    rife.interpolate(*sources, 0.7)
    result = np.empty_like(pictures[0])
    stream.raw.download(result.ctypes.data, image.buffer, result.nbytes)
    assert np.abs(result - by_hand(path, *pictures, 0.7)).max() < 0.004
    assert context.gpu.margins_are_untouched()
