"""Which stage holds a job back, and what would help."""

from collections.abc import Mapping

from vstrt.conversion.plan import ConversionPlan
from vstrt.media.encode import nvenc
from vstrt.options.settings import Settings

SECONDS_TO_JUDGE = 30
_CLEAR_LEAD = 1.5


def advice(busy: Mapping[str, float], plan: ConversionPlan, settings: Settings) -> str | None:
    """What would help, given the time that each stage has been `busy`; None while two are about level."""
    slowest, second = sorted(busy, key=busy.__getitem__, reverse=True)[:2]
    if busy[slowest] < _CLEAR_LEAD * busy[second]:
        return None
    gain = busy[slowest] / max(busy[second], busy[slowest] / 100)
    cure = _cure(slowest, plan, settings)
    return f"{slowest} holds the job back, and the rest could go {gain:.1f} times as fast; {cure}"


def _cure(stage: str, plan: ConversionPlan, settings: Settings) -> str:
    codec, work = plan.encoding.codec, plan.work
    if stage == "encoding":
        if codec == nvenc.H264 and settings.encoders == 1:
            return "--preset p3 is quicker, and so is --encoders 2 or 3 on a card with so many NVENC engines"
        if codec in nvenc.CODECS:
            return "--preset p3 is quicker"
        if codec in ("libx264", "libx265"):
            return "--preset veryfast is quicker, and so is --codec nvenc on a GPU that has it"
        return "--preset 10 is quicker" if codec == "libsvtav1" else "--codec x264 --preset veryfast is quicker"
    if stage == "decoding":
        if plan.clip.source.is_pipe:
            return "the program that feeds the pipe sets the pace"
        if work.prefilter.vf:
            return "look for a slow filter in --vf"
        return "a quicker disk may help" if settings.nvdec else "--nvdec decodes H.264, HEVC and VP9 on the GPU"
    if stage == "writing":
        return "the program that reads the pipe sets the pace" if plan.target.is_stream else "write to a quicker disk"
    lighter = "a lighter model from `vstrt models`" if work.upscale or work.restore else "--scale 0.5"
    return f"{lighter} is quicker, and --device 0,1 shares the work between GPUs"
