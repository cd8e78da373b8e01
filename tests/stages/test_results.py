"""`strength`, and the cap on HDR's peaks."""

import av
import numpy as np
import pytest
import vapoursynth as vs

import vstrt
from tests.graphs import doubler, graph, noise, saved
from tests.plugin.support import clip_of, read
from vstrt.frames.resample import resize

PQ, HLG, SDR = 16, 18, 1
BRIGHT = 723
"""1,000 nits in PQ, in 10 bits."""
LIMIT = 740
"""1,200."""


@pytest.fixture(scope="module")
def ringing(models):
    """A 2x upscaler that sharpens."""
    sharpen = np.zeros((12, 3, 3, 3), np.float32)
    for channel in range(12):
        sharpen[channel, channel // 4] = [[0, -0.2, 0], [-0.2, 1.8, -0.2], [0, -0.2, 0]]
    body = 'a = Conv<pads=[1,1,1,1]>(input, sharpen)  output = DepthToSpace<blocksize=2, mode="CRD">(a)'
    return saved(graph(body, sharpen=sharpen), models, "ringing.onnx")


def highlights():
    """White ones and a red one, on 1 nit."""
    luma, chroma = np.full((32, 32), 195, np.uint16), np.full((2, 16, 16), 512, np.uint16)
    luma[4:8, 4:8] = luma[16:28, 8:24] = BRIGHT
    chroma[1, 8:14, 8:12] = 600
    return [luma, *chroma]


@pytest.mark.parametrize("asked", [{}, {"width": 46}, {"width": 20}, {"color_fix": True}, {"models": 3}], ids=str)
@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_an_upscaler_keeps_the_peak_of_hdr(ringing, transfer, asked):
    clip, asked = clip_of([highlights()], vs.YUV420P10, _Matrix=9, _Transfer=transfer), dict(asked)
    made = read(vstrt.Upscale(clip, [ringing] * asked.pop("models", 1), backend="cpu", **asked))
    assert BRIGHT - 10 <= made[0][0].max() < LIMIT


def test_sdr_and_raw_planes_keep_the_models_result(ringing):
    sdr = vstrt.Upscale(clip_of([highlights()], vs.YUV420P10, _Matrix=9, _Transfer=SDR), ringing, backend="cpu")
    raw = vstrt.Model(clip_of([highlights()[:1] * 3], vs.RGB30, _Transfer=PQ), ringing, backend="cpu")
    assert min(read(clip)[0][0].max() for clip in (sdr, raw)) > 850


def test_process_reads_the_transfer_of_its_frames(ringing):
    frame = av.VideoFrame.from_ndarray(np.concatenate(highlights(), axis=None).reshape(48, 32), "yuv420p10le")
    frame.colorspace, frame.color_trc = 9, PQ
    with vstrt.process([frame], upscale=ringing, backend="cpu") as made:
        assert next(made).to_ndarray()[:64].max() < LIMIT


def test_strength_goes_from_a_plain_resize_to_the_model(tmp_path):
    picture, model = noise(12, 16, 3), saved(doubler(), tmp_path)
    none, some, full = (vstrt.upscale(picture, model, strength=each, backend="cpu") for each in (0, 0.25, 1))
    np.testing.assert_allclose(none, resize(picture.transpose(2, 0, 1), 32, 24).transpose(1, 2, 0), atol=1e-6)
    np.testing.assert_allclose(some, 0.75 * none + 0.25 * full, atol=1e-6)
    assert np.abs(full - none).max() > 0.1
    with pytest.raises(vstrt.VstrtError, match="strength must be from 0 to 1"):
        vstrt.upscale(picture, model, strength=50)
