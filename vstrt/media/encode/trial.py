"""Tries an encoder that nobody asked for on a few frames, before a job is trusted to it."""

from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np
from av import VideoFrame

from vstrt.errors import VstrtError
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.levels import level_for
from vstrt.media.encode.target import Target
from vstrt.media.pixels import Layout, reformat
from vstrt.timeline.steps import Moment

FRAMES = 6
_LEAST_PSNR = 30
_LEVEL_STEPS = {"h264": 10, "hevc": 30}


def failure(encoding: Encoding, target: Target, pictures: Iterable[VideoFrame]) -> str | None:
    """What is wrong with these pictures once they are encoded as H.264 or HEVC, and decoded; None if nothing is."""
    size, colour, period = (encoding.width, encoding.height), encoding.tags.colour, 1 / encoding.rate / encoding.slow
    try:
        encoder = encoding.open(target)
    except VstrtError as error:
        return str(error).partition(";")[0]
    given = [reformat(each, encoding.pix_fmt, size, colour, colour) for each in pictures]
    for frame in given:
        encoding.tags.put_on(frame)
    moments = [Moment(number, encoding.zero + number * period, period) for number in range(len(given))]
    decoder = av.Codec(encoder.codec.canonical_name, "r").create("video")
    try:
        packets = list(encoding.packets(encoder, zip(moments, given, strict=True)))
        decoder.extradata = encoder.extradata
        got = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    except (VstrtError, av.FFmpegError) as error:
        return str(error)
    if len(got) != len(given):
        return f"{len(given)} frames came back as {len(got)}"
    level = Fraction(decoder.level or 0, _LEVEL_STEPS[decoder.name])
    allowed = level_for(decoder.name, *size, encoding.rate)
    if allowed and level > Fraction(allowed.name):
        return f"it wrote level {float(level):g}, where {allowed.name} is enough"
    return next(filter(None, map(_difference, given, got)), None)


def _described(frame: VideoFrame) -> dict[str, object]:
    return {
        "size": f"{frame.width}x{frame.height}",
        "pixel format": Layout.nearest(frame.format.name, frame.width, frame.height).name,
        "matrix": frame.colorspace, "primaries": frame.color_primaries, "transfer": frame.color_trc,
        "range": frame.color_range or 1, "chroma siting": frame.chroma_location or 1,
    }  # fmt: skip


def _difference(given: VideoFrame, got: VideoFrame) -> str | None:
    before, after = _described(given), _described(got)
    for name, value in before.items():
        if after[name] != value:
            return f"the {name} {value} came back as {after[name]}"
    layout = Layout.nearest(given.format.name, given.width, given.height)
    old, new = (each if "yuv" in each.format.name else each.reformat(format=layout.name) for each in (given, got))
    for ours, theirs in zip(layout.planes(old), layout.planes(new), strict=True):
        error = np.mean(np.square(ours.astype(np.float32) - theirs)) / (2**layout.form.bits - 1) ** 2
        if error > 10 ** (-_LEAST_PSNR / 10):
            return f"the picture came back at {-10 * np.log10(error):.0f} dB"
    return None
