"""vs-jetpack's own scalers give the same picture on vstrt as on vs-mlrt's CPU plugin."""

import numpy as np
import pytest
import vapoursynth as vs

from tests.graphs import doubler, noise, saved
from tests.mlrt.test_mlrt import keeper, picture
from tests.plugin.support import clip_of

vsscale = pytest.importorskip("vsscale")
pytestmark = pytest.mark.skipif(not hasattr(vs.core, "ort"), reason="vs-mlrt's CPU plugin is not installed")


def generic(path, backend):
    return vsscale.GenericOnnxScaler(path, backend, tiles=(2, 1), overlap=4)


def of_kind(kind):
    def make(path, backend):
        scaler = vsscale.BaseOnnxScaler.__new__(kind)
        vsscale.BaseOnnxScaler.__init__(scaler, path, backend)  # Its own would look for the published file.
        return scaler

    return make


@pytest.mark.parametrize(
    ("make", "model", "form", "scale"),
    [
        (generic, doubler(), vs.RGBS, 2),
        (of_kind(vsscale.ArtCNN.R8F64), doubler("1,1,h,w", inputs=1, outputs=1), vs.YUV444PS, 2),
        (of_kind(vsscale.ArtCNN.R8F64_Chroma), keeper(3, 2), vs.YUV444PS, 1),
    ],
    ids=["tiles", "luma", "chroma"],
)
def test_a_scaler(tmp_path, make, model, form, scale):
    from vstrt.jetpack import Backend

    path, clip = saved(model, tmp_path), clip_of([noise(3, 24, 32) / 2], form)
    backends = Backend(runtime="cpu"), vsscale.Backend.ORT_CPU(fp16=False)
    ours, theirs = (make(path, backend).scale(clip, 32 * scale, 24 * scale) for backend in backends)
    assert (ours.format.id, ours.width) == (theirs.format.id, 32 * scale)
    np.testing.assert_allclose(picture(ours), picture(theirs), atol=2e-5)
