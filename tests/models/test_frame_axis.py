"""`window`, for models that take any number of frames."""

import numpy as np
import pytest
import vapoursynth as vs

from tests.graphs import float_format, noise, saved
from tests.models.onnx.test_ends import model_of
from tests.plugin.support import clip_of, core, read
from vstrt import VstrtError
from vstrt.options import RunOptions
from vstrt.render.prepare import prepare


def summing(folder, body="y = CumSum(x, time)", result="1,t,3,h,w"):
    return saved(model_of(f"(float[1,t,3,h,w] x) => (float[{result}] y)", body, time=1, axes=[1]), folder)


def test_the_window_is_asked_for(tmp_path):
    with pytest.raises(VstrtError, match=r"any number of frames at once; say with window \(--window\)"):
        prepare(float_format(noise(3, 8, 8)), upscale=summing(tmp_path), options=RunOptions())


@pytest.mark.parametrize(
    ("model", "options", "summed"),
    [
        ({}, {"window": 3}, [1, 2]),
        ({}, {"window": 4, "window_index": 2}, [0, 1, 2]),
        ({"body": "y = ReduceSum<keepdims=0>(x, axes)", "result": "1,3,h,w"}, {"window": 3}, [1, 2, 3]),
    ],
)
def test_a_frame_is_made_of_its_window(model, options, summed, tmp_path):
    frames = [noise(3, 8, 8) / 8 + index / 100 for index in range(5)]
    made = core.vstrt.Upscale(clip_of(frames, vs.RGBS), str(summing(tmp_path, **model)), backend="cpu", **options)
    np.testing.assert_allclose(read(made)[2], sum(frames[index] for index in summed), atol=1e-6)
