"""What the video's header gets after the muxer has finished, and what of it an output cannot hold."""

from vstrt.media.encode import matroska, mp4
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.media.omission import Omission


def _can_be_completed(target: Target) -> bool:
    return not target.is_stream and (target.is_matroska or target.format in ("mp4", "mov"))


def not_held(clip: ClipInfo, target: Target) -> list[Omission]:
    """What a Matroska file would keep, and this one cannot."""
    parts = clip.spherical.parts
    if not _can_be_completed(target):
        return parts
    return parts[-1:] if target.is_mp4 and clip.spherical.right_first else []


def is_needed(clip: ClipInfo, target: Target, encoding: Encoding) -> bool:
    """If so, the video track's title must end in `matroska.ROOM`."""
    for_matroska = target.is_matroska and (encoding.sample_aspect != 1 or bool(encoding.hdr))
    return _can_be_completed(target) and (for_matroska or bool(clip.spherical.parts))


def complete(clip: ClipInfo, target: Target, encoding: Encoding) -> None:
    spherical, size = clip.spherical, (encoding.width, encoding.height)
    if target.is_matroska:
        matroska.complete_header(target.scratch, *size, encoding.sample_aspect, encoding.hdr, spherical)
    else:
        mp4.complete_header(target.scratch, spherical)
