from vstrt.frames.format import FrameFormat
from vstrt.models.description import Description, ModelFile
from vstrt.options import RunOptions
from vstrt.stages.job import Job
from vstrt.stages.stage import InterpolatingStage
from vstrt.worker.host.slots import frames_in_flight

RIFE = ModelFile(
    path="", digest="", description=Description(architecture="", kind="rife", in_channels=7, out_channels=3)
)


def job(width, height, scale=1, **options):
    form = FrameFormat(width, height, sub_w=1, sub_h=1)
    output = form.resized(width * scale, height * scale)
    stage = InterpolatingStage(role="rife", name="rife", model=RIFE, size=(width, height))
    return Job(source=form, output=output, stages=(stage,), options=RunOptions(**options))


def test_slots_are_bounded_by_count_and_by_bytes():
    assert frames_in_flight(job(16, 16)) == frames_in_flight(job(1920, 1080)) == 16
    assert frames_in_flight(job(1920, 1080, 4)) == 12
    assert frames_in_flight(job(7680, 4320)) == 5
    assert frames_in_flight(job(16384, 16384)) == 2
    assert frames_in_flight(job(16, 16, device=[0, 1])) == 32
    assert frames_in_flight(job(16, 16, device=list(range(200)))) == 48
