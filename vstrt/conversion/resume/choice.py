"""Whether a job runs in segments, and whether the disk has room for it. It is pure."""

import re
from fractions import Fraction

import av

from vstrt.errors import UsageError, VstrtError
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons

_WHOLE_FILM_CODECS = ("apng", "libwebp_anim")
_COUNTS_FRAMES = re.compile(r"\b(pass[12]?|stats|passlogfile|zones?|zonefile|qpfile|dhdr10-info|dolby-vision-rpu)\b")
"""Encoder options that go by a frame's number in the whole film."""
_LOSSY = re.compile("26[456]|hevc|av1|vp[89x]|mpeg[124]|theora|flv|wmv")
_USUAL_SHARES = {"uncompressed": 1.0, "lossless or for editing": 1 / 5, "lossy": 1 / 150}
"""Of the frames' uncompressed bytes."""
_LEAST_OF_THE_USUAL = 1 / 10
SEGMENTS_OF_ROOM = 4


def in_segments(
    clip: ClipInfo, target: Target, settings: Settings, encoding: Encoding, free: int | None, why: Reasons
) -> bool:
    """Whether the job runs in segments. `free` is the room for the output in bytes, if it is a file."""
    seconds = None if clip.likely_end is None else max(Fraction(0), clip.likely_end - clip.origin)
    is_tight = _check_room(target, settings, encoding, seconds, free, why) if free is not None and seconds else False
    if settings.in_segments:
        if clip.stateful:
            raise UsageError(
                f"--resume, --encoders and --cluster cannot run the filter {clip.stateful}: it may keep state, so "
                "segments would differ from an unbroken run; leave them out, or filter in a run of its own"
            )
        if encoding.codec in _WHOLE_FILM_CODECS:
            raise UsageError(
                f"segments of {encoding.codec} cannot be joined; leave out --resume, --encoders and --cluster"
            )
        return True
    is_short = clip.is_still or (seconds is not None and seconds <= settings.segment_seconds)
    if is_short or settings.resume is False or clip.source.is_pipe or target.is_stream:
        return False
    if obstacle := "the disk has no room for segments" if is_tight else _obstacle(clip, encoding):
        why.say("resume", f"not after a stop, since {obstacle}")
    else:
        why.say("resume", "after a stop, the same command goes on")
    return not obstacle


def _obstacle(clip: ClipInfo, encoding: Encoding) -> str:
    if clip.stateful:
        return f"{clip.stateful} may keep state from frame to frame"
    if encoding.codec in _WHOLE_FILM_CODECS:
        return f"{encoding.codec} takes the film as a whole"
    if found := _COUNTS_FRAMES.search(" ".join(f"{name}={value}" for name, value in encoding.options.items())):
        return f"the encoder's {found[0]} counts frames from the film's start"
    return ""


def _check_room(
    target: Target, settings: Settings, encoding: Encoding, seconds: Fraction, free: int, why: Reasons
) -> bool:
    """Refuse an output that will not fit. True for one that surely leaves no room for segments."""
    is_exact = encoding.codec in ("rawvideo", "v210", "bmp", "ppm", "dpx")
    kind = "uncompressed" if is_exact else "lossy" if _LOSSY.search(encoding.codec) else "lossless or for editing"
    frame = av.VideoFormat(encoding.pix_fmt).padded_bits_per_pixel * encoding.width * encoding.height / 8
    usual = frame * float(encoding.rate * encoding.slow * seconds) * _USUAL_SHARES[kind]
    told = f"{target.name} needs about {_amount(usual)}, and its disk has {_amount(free)} free"
    if is_exact and free < usual:
        raise VstrtError(f"{told}; make room, or write to another disk")
    if free < usual * _LEAST_OF_THE_USUAL and settings.resume is None and not settings.cluster:
        raise VstrtError(f"{told}; make room, write to another disk, or add --resume or --no-resume to try anyway")
    if free < usual:
        why.warn("disk", f"{told}; that is a guess for {kind} video")
    return is_exact and free < usual * (1 + min(1.0, float(SEGMENTS_OF_ROOM * settings.segment_seconds / seconds)))


def _amount(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
