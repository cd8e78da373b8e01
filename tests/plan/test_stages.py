from dataclasses import replace
from pathlib import Path

import pytest

from tests.plan.test_tiles import COMPACT, RIFE
from vstrt.errors import VstrtError
from vstrt.frames.format import FrameFormat
from vstrt.models.description import ModelFile
from vstrt.options import RunOptions
from vstrt.plan.stages import make_job

SOURCE = FrameFormat(720, 480, sub_w=1, sub_h=1)
RAW = FrameFormat(64, 64, "raw", raw_planes=4)


def model(description, **changes):
    return ModelFile(path=Path("some.onnx"), digest="0", description=replace(description, **changes))


@pytest.mark.parametrize(
    ("asked", "size"),
    [({}, (2880, 1920)), ({"width": 1000}, (1000, 666)), ({"height": 720}, (1080, 720)),
     ({"width": 853, "height": 479}, (853, 479))],
)  # fmt: skip
def test_the_output_has_the_scale_or_the_size_asked_for(asked, size):
    job = make_job(SOURCE, upscale=model(COMPACT), options=RunOptions(), **asked)
    assert job.output == SOURCE.resized(*size)


def test_raw_planes_come_back_raw():
    job = make_job(RAW, upscale=model(COMPACT, in_channels=4, out_channels=2), options=RunOptions())
    assert job.output == FrameFormat(256, 256, "raw", raw_planes=2)


@pytest.mark.parametrize(
    ("source", "asked", "message"),
    [
        (SOURCE.resized(16385, 16), {"rife": model(RIFE)}, "source is 16385x16.*16384"),
        (SOURCE.resized(4098, 16), {"upscale": model(COMPACT)}, "output would be 16392x64.*16384"),
        (SOURCE, {"upscale": model(COMPACT), "height": 16000}, "output would be 24000x16000"),
        (SOURCE, {"upscale": model(COMPACT), "width": 0}, "width must be"),
        (SOURCE, {"rife": model(COMPACT)}, "some.onnx .* not a RIFE model"),
        (SOURCE, {"upscale": model(RIFE)}, "some.onnx is a RIFE model"),
        (SOURCE, {"upscale": model(COMPACT, in_channels=4)}, "takes 4 channels.*core.vstrt.Model"),
        (RAW, {"upscale": model(COMPACT)}, "takes 3 planes, but the clips have 4"),
        (RAW, {"rife": model(RIFE)}, "not raw planes"),
        (SOURCE, {"rife": model(RIFE), "options": RunOptions(tile=64, overlap=40)}, "overlap of 40"),
    ],
)
def test_bad_jobs_are_refused_on_the_host(source, asked, message):
    with pytest.raises(VstrtError, match=message):
        make_job(source, **{"options": RunOptions()} | asked)
