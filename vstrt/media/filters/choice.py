"""Which filters run before the models. It is pure."""

from dataclasses import replace

from vstrt.media.filters.chain import deinterlaces
from vstrt.media.filters.inspection import INTERLACED, TELECINED
from vstrt.media.info import SourceInfo
from vstrt.options.remaster import PrefilterOptions
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons


def choose_filters(source: SourceInfo, settings: Settings, why: Reasons) -> PrefilterOptions:
    """The options with a rectangle for `auto`, and with the field order of a source that has no flag."""
    options, scan = settings.work.prefilter, source.scan
    if not (options.vf and deinterlaces(options.vf)) and (advice := _advice(source, options, settings.deinterlace)):
        why.warn("fields", advice % source.name)
    elif scan.flag and not scan.order:
        why.say("fields", f"{source.name} is flagged as having fields, but the frames that were sampled are whole")
    if (options.bob or options.ivtc) and not options.field_order and not scan.flag:
        options = replace(options, field_order=scan.order)
    if options.crop == "auto" and not source.is_pipe:
        options = replace(options, crop=source.picture)
    return options


def _advice(source: SourceInfo, options: PrefilterOptions, deinterlace: bool) -> str:
    """If the pictures call for other flags than those given."""
    (kind, order, flag), rate = source.scan, 1 / source.period
    is_film = source.scan.is_film(source.period)
    if options.ivtc:
        if kind == "interlaced":
            return "%s looks like interlaced video, not film; --bob suits that better"
        if kind == "progressive" and rate < 59 and round(rate) not in (24, 25, 50):
            return "%s shows no combing; inverse telecine will still drop one frame in five"
    elif options.bob or deinterlace:
        used = options.field_order or flag or (order if options.bob else "tff")
        if is_film:
            return "%s looks like film; --ivtc would recover its own frames"
        if order and order != used:
            return f"%s is read as {used}, but moves the other way; give --field-order {order}"
    elif order or (flag and kind == "unknown"):
        return TELECINED if is_film else INTERLACED
    return ""
