from dataclasses import replace
from pathlib import Path

import pytest

from tests.stages.test_tiles import COMPACT, RIFE
from vstrt.errors import VstrtError
from vstrt.frames.format import FrameFormat
from vstrt.models.description import ModelFile
from vstrt.options import RunOptions
from vstrt.options.settings import Work
from vstrt.stages import chain
from vstrt.stages.color_fix import ColorFix

SOURCE = FrameFormat(720, 480, sub_w=1, sub_h=1)
RAW = FrameFormat(64, 64, "raw", raw_planes=4)


def model(description, **changes):
    return ModelFile(path=Path("some.onnx"), digest="0", description=replace(description, **changes))


def make_job(source, options, restore=(), rife=None, upscale=(), width=None, height=None, **asked):
    """Of models that are described, and have no file."""
    models = {f"model {n}": each for n, each in enumerate([*restore, *filter(None, [rife]), *upscale])}
    names = iter(models)
    roles = {"restore": [next(names) for _ in restore], "rife": rife and next(names), "upscale": list(names)}
    work = replace(Work.build(roles | asked), options=options)
    return chain.make_job(source, work, lambda name, _: models[name], size=(width, height))


@pytest.mark.parametrize(
    ("asked", "size"),
    [({}, (2880, 1920)), ({"width": 1000}, (1000, 666)), ({"height": 720}, (1080, 720)),
     ({"width": 853, "height": 479}, (853, 479))],
)  # fmt: skip
def test_the_output_has_the_scale_or_the_size_asked_for(asked, size):
    job = make_job(SOURCE, upscale=[model(COMPACT)], options=RunOptions(), **asked)
    assert job.output == SOURCE.resized(*size)


def test_each_stage_reads_what_the_one_before_it_gives():
    one, two = model(COMPACT, scale=1), model(COMPACT, scale=2)
    job = make_job(SOURCE, restore=[one, two], rife=model(RIFE), upscale=[two], options=RunOptions())
    assert [(stage.name, stage.size[0]) for stage in job.stages] == [
        ("restore 1", 720), ("restore 2", 720), ("rife", 1440), ("upscale", 1440)
    ]  # fmt: skip
    assert (job.output.width, job.per_source, job.kept) == (2880, 2, {2})


def test_a_colour_fix_that_is_left_open_goes_to_upscalers_that_enlarge():
    one, two = model(COMPACT, scale=1), model(COMPACT, scale=2)
    for asked, expected in (None, [False, False, True]), (True, [True] * 3), (False, [False] * 3):
        job = make_job(SOURCE, restore=[two], upscale=[one, two], options=RunOptions(), color_fix=asked)
        assert [ColorFix() in stage.fixes for stage in job.stages] == expected


def test_a_lone_upscaler_may_pass_the_limit_if_its_result_is_reduced():
    job = make_job(SOURCE.resized(4100, 16), upscale=[model(COMPACT)], width=8200, options=RunOptions())
    assert (job.output.width, job.output.height) == (8200, 32)


def test_raw_planes_come_back_raw():
    job = make_job(RAW, upscale=[model(COMPACT, in_channels=4, out_channels=2)], options=RunOptions())
    assert job.output == FrameFormat(256, 256, "raw", raw_planes=2)


@pytest.mark.parametrize(
    ("source", "asked", "message"),
    [
        (SOURCE.resized(16385, 16), {"rife": model(RIFE)}, "source is 16385x16.*16384"),
        (SOURCE.resized(4098, 16), {"upscale": [model(COMPACT)]}, "output would be 16392x64.*16384"),
        (SOURCE, {"upscale": [model(COMPACT)], "height": 16000}, "output would be 24000x16000"),
        (SOURCE, {"upscale": [model(COMPACT)], "width": 0}, "width must be"),
        (
            SOURCE,
            {"upscale": [model(COMPACT)] * 3, "width": 64},
            r"stage upscale 3 \(some.onnx\) .* 46080x30720.*16384",
        ),
        (SOURCE, {"restore": [model(COMPACT, scale=1)] * 17}, "at most 16 models"),
        (SOURCE, {"restore": [model(RIFE)]}, "some.onnx is a RIFE model"),
        (SOURCE, {"rife": model(COMPACT)}, "some.onnx .* not a RIFE model"),
        (SOURCE, {"upscale": [model(RIFE)]}, "some.onnx is a RIFE model"),
        (SOURCE, {"upscale": [model(COMPACT, in_channels=4)]}, "takes 4 channels.*core.vstrt.Model"),
        (RAW, {"upscale": [model(COMPACT)]}, "takes 3 planes, but the clips have 4"),
        (RAW, {"rife": model(RIFE)}, "not raw planes"),
        (SOURCE, {"rife": model(RIFE), "options": RunOptions(tile=64, overlap=40)}, "overlap of 40"),
    ],
)
def test_bad_jobs_are_refused_on_the_host(source, asked, message):
    with pytest.raises(VstrtError, match=message):
        make_job(source, **{"options": RunOptions()} | asked)
