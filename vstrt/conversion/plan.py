"""The plan of a conversion: all that is chosen, with the reasons. Making it opens no file and starts no process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from vstrt.conversion import images
from vstrt.conversion.rates import least_step, time_base_of, usable_rate
from vstrt.errors import UsageError
from vstrt.frames.format import FrameFormat
from vstrt.frames.guess import guess_matrix
from vstrt.media.encode import header, nvenc
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.modes import ONE_MATRIX, choose_mode, choose_tags
from vstrt.media.encode.target import Target
from vstrt.media.info import Adaptation, ClipInfo
from vstrt.media.pixels import LOSES_ALPHA, Layout, family_of, has_alpha
from vstrt.options.settings import DEFAULT_MODEL, Settings, Work
from vstrt.reasons import Reason, Reasons
from vstrt.render.stream import timing_for
from vstrt.stages.job import Job
from vstrt.timeline.steps import Timing

_SQUARE_ENOUGH = Fraction(1, 200)


class Machine(NamedTuple):
    """The questions that a plan may ask, whose answers cost too much to find beforehand."""

    job_for: Callable[[FrameFormat, Work, Fraction], Job]
    """Opens the models, for frames of a format and a sample aspect."""
    has_rate: Callable[[Fraction], bool]
    """Whether all the clip's frames have a rate."""
    nvenc_refusal: Callable[[int, int, Fraction], nvenc.Refusal]
    tracks: Callable[[Reasons], dict[int, str]]


@dataclass(frozen=True, kw_only=True)
class ConversionPlan:
    """A run follows it, and decides nothing."""

    clip: ClipInfo
    target: Target
    adaptation: Adaptation
    work: Work
    job: Job
    timing: Timing
    encoding: Encoding
    drawn: Layout
    """The layout in which the output's frames are drawn."""
    tracks: dict[int, str]
    in_segments: bool
    may_thin_out: bool
    """The output has a constant rate that nobody asked for, so a faster stretch of the source would lose frames."""
    reasons: tuple[Reason, ...]


def plan_conversion(clip: ClipInfo, settings: Settings, target: Target, machine: Machine) -> ConversionPlan:
    why = Reasons(clip.reasons)
    if clip.stateful and settings.in_segments:
        raise UsageError(
            f"--resume and --cluster cannot run {clip.stateful} in --vf: it may keep state from frame to "
            "frame, so segments would differ from an unbroken run; leave them out, or filter the source first"
        )
    is_one_picture = images.is_one_picture(clip, target, settings.work)
    work = _work(settings.work, is_one_picture=is_one_picture).lean(machine.has_rate)
    job = machine.job_for(clip.layout.form, work, clip.sample_aspect)
    timing = timing_for(work, clip.origin, clip.period)
    rate = usable_rate(target, settings.codec, (timing.fps or timing.factor / clip.period) / work.slow)
    _explain_steps(settings.work, work, job, why)

    layout, aspect = Layout(clip.layout.name, job.output), _sample_aspect(clip, work, job)
    still = is_one_picture or target.is_sequence
    images.check_limits(target, job.output.width, job.output.height, None if still else rate)
    if images.is_written_by_libraries(clip, target, settings, why, still=still):
        encoding, adaptation = images.encoding_for(clip, target, settings, layout, aspect, rate, why, still=still)
    else:
        encoding = _encoding(clip, target, settings, layout, aspect, rate, machine, why)
        adaptation = images.adaptation_for_ffmpeg(clip, target, encoding.codec, alpha=has_alpha(encoding.pix_fmt))
    if not has_alpha(encoding.pix_fmt):
        layout, adaptation = layout.without_alpha(), adaptation._replace(keeps_alpha=False)
        if clip.is_transparent:
            why.warn("encoder", LOSES_ALPHA)
    drawn = layout.drawn_for(encoding.pix_fmt)
    header.name_losses(clip, target, why)
    tracks = machine.tracks(why)
    return ConversionPlan(
        clip=clip, target=target, adaptation=adaptation, work=work, job=replace(job, output=drawn.form),
        timing=replace(timing, fps=rate * work.slow) if target.needs_constant_rate else timing,
        encoding=encoding, drawn=drawn, tracks=tracks, in_segments=settings.in_segments,
        may_thin_out=target.needs_constant_rate and not timing.fps and timing.factor >= 1, reasons=tuple(why),
    )  # fmt: skip


def _work(asked: Work, *, is_one_picture: bool) -> Work:
    if is_one_picture and not (asked.asks_for_rate or asked.restore or asked.upscale):
        asked = replace(asked, upscale=(DEFAULT_MODEL,))
    return asked.with_defaults()


def _explain_steps(asked: Work, work: Work, job: Job, why: Reasons) -> None:
    for stage in job.stages:
        why.say("step", "{} with {} at {}x{}".format(stage.name, stage.model.path.name, *stage.size))
    motion = work.rife_options
    if motion.fps:
        why.say("rate", "as --fps asks")
    elif motion.factor_num:
        why.say("rate", f"{motion.factor} times the source's, as asked")
    else:
        why.say("rate", "twice the source's, since none was asked for" if work.rife else "the source's")
    if asked.size or asked.square_pixels:
        why.say("size", f"as {'--size' if asked.size else '--square-pixels'} asks")
    else:
        why.say("size", "the source's" if job.output == job.source else "what the models make")


def _sample_aspect(clip: ClipInfo, work: Work, job: Job) -> Fraction:
    aspect = clip.sample_aspect * Fraction(job.source.width * job.output.height, job.source.height * job.output.width)
    if work.square_pixels or isinstance(work.size, str):
        return Fraction(1)
    if aspect == clip.sample_aspect:
        return aspect
    return Fraction(1) if abs(aspect - 1) < _SQUARE_ENOUGH else aspect.limit_denominator(4096)


def _encoding(
    clip: ClipInfo, target: Target, settings: Settings, layout: Layout, aspect: Fraction, rate: Fraction,
    machine: Machine, why: Reasons,
) -> Encoding:  # fmt: skip
    form, time_base = layout.form, time_base_of(target, rate)
    step = least_step(target, rate, time_base)
    refusal = machine.nvenc_refusal(form.width, form.height, rate)
    codec, pix_fmt, options = choose_mode(target, settings, clip, layout, rate, refusal, why)
    tags = choose_tags(codec, pix_fmt, clip.layout, layout, clip.tags)
    if matrix := settings.work.matrix_out:
        if family_of(pix_fmt) != "yuv" or (codec in ONE_MATRIX and matrix != tags.colour.matrix):
            raise UsageError(f"{codec} in {pix_fmt} has no choice of matrix; leave --matrix-out out")
        tags = tags.with_colour(replace(tags.colour, matrix=matrix), "yuv")
    if target.is_y4m and (clip.hdr or tags.colour.matrix != guess_matrix(form.width, form.height)):
        told = [f"matrix {tags.matrix}", f"primaries {tags.primaries}", f"transfer {tags.transfer}"]
        told += clip.hdr.parameters("libx265")
        why.warn("colour", f"y4m carries no colour tags or HDR data; tell the encoder: {', '.join(told)}")
    return Encoding(
        codec=codec, options=options, pix_fmt=pix_fmt, width=form.width, height=form.height, sample_aspect=aspect,
        tags=tags, hdr=clip.hdr, rate=rate, time_base=time_base, least_step=step, zero=clip.zero,
        slow=settings.work.slow,
    )  # fmt: skip
