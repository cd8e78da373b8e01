"""In tiles on the CPU, a mean is of the whole picture."""

from dataclasses import replace

import numpy as np
import pytest

from tests.backends.test_cpu import job_for
from tests.gates import gated_graph, uneven_picture
from tests.graphs import float_format, graph, on_cpu, open_on_cpu, run_graph, saved
from vstrt.models.loading import open_model
from vstrt.options.settings import Work
from vstrt.stages.chain import make_job


@pytest.mark.parametrize(("size", "tile"), [((70, 46), 32), ((71, 45), (40, 64)), ((22, 90), 24)])
def test_tiles_equal_the_whole(tmp_path, size, tile):
    path, picture = saved(gated_graph(), tmp_path), uneven_picture(*size)
    whole = on_cpu(job_for(picture, upscale=path), picture)
    np.testing.assert_allclose(on_cpu(job_for(picture, upscale=path, tile=tile), picture), whole, atol=1e-5)


def test_so_do_those_that_the_memory_forces(tmp_path):
    path, picture = saved(gated_graph(), tmp_path), uneven_picture(70, 46)
    model = open_model(path)
    large = replace(model, description=replace(model.description, live_per_pixel=2**28 / 32**2))
    job = make_job(float_format(picture), Work(upscale=path, color_fix=False), lambda *_: large)
    runner, request, planes = open_on_cpu(job, picture)
    runner.submit(request)()
    assert runner.shape != "1x3x46x70"
    np.testing.assert_allclose(np.stack(planes), run_graph(gated_graph(), picture[None])[0], atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "a = GlobalMaxPool(input)  output = Div(input, a)",
        "a = ReduceMin(input, both)  output = Sub(input, a)",
        "a = ReduceMean(input, last)  output = Sub(input, a)",
        "a = ReduceL2(input, both)  b = ReduceMean(a)  c = Div(a, b)  output = Mul(input, c)",
        "a = Transpose<perm=[0, 2, 3, 1]>(input)  b = ReduceMean<keepdims=0>(a, inner)  c = Unsqueeze(b, both)"
        "  output = Sub(input, c)",
        "output = InstanceNormalization(input, three, three)",
        "a = ReduceMean<keepdims=0>(input)  output = Sub(input, a)",
        "a = ReduceSum<noop_with_empty_axes=1>(input)  output = Add(input, a)",
    ],
)
def test_other_spellings(tmp_path, body):
    model = graph(body, last=[-1], both=[2, 3], inner=[1, 2], three=np.array([0.1, 0.2, 0.3], np.float32))
    picture = uneven_picture(40, 37)
    tiled = on_cpu(job_for(picture, upscale=saved(model, tmp_path), tile=16), picture)
    np.testing.assert_allclose(tiled, run_graph(model, picture[None])[0], atol=1e-5)


def test_a_norm_whose_scale_comes_from_the_picture_is_left_to_each_tile(tmp_path):
    body = "a = ReduceMean<keepdims=0>(input, others)  output = InstanceNormalization(input, a, a)"
    model = graph(body, others=[0, 2, 3])
    picture = np.tile(uneven_picture(2, 2), (20, 20))  # Every tile has the same means.
    tiled = on_cpu(job_for(picture, upscale=saved(model, tmp_path), tile=16), picture)
    np.testing.assert_allclose(tiled, run_graph(model, picture[None])[0], atol=1e-4)


@pytest.mark.parametrize("name", ["shufflecugan", "rtmosr", "upresnet10"])
def test_real_files(real_models, name):
    path, picture = real_models / f"{name}.onnx", uneven_picture(281, 41)
    whole = on_cpu(job_for(picture, upscale=path), picture)
    np.testing.assert_allclose(on_cpu(job_for(picture, upscale=path, tile=192), picture), whole, atol=1e-4)
