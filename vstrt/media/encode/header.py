"""What the video's header gets after the muxer has finished, and what of it an output cannot hold."""

from vstrt.media.encode import matroska, mp4
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.target import Target
from vstrt.media.info import ClipInfo
from vstrt.reasons import Reasons


def _can_be_completed(target: Target) -> bool:
    return not target.is_stream and (target.is_matroska or target.format in ("mp4", "mov"))


def name_losses(clip: ClipInfo, target: Target, why: Reasons) -> None:
    spherical = clip.spherical
    lost = [] if _can_be_completed(target) else spherical.names
    if target.is_mp4 and spherical.right_first and not lost:
        lost = spherical.names[-1:]
    if lost:
        why.warn("source", f"{target.name} cannot hold {' or '.join(lost)}; a .mkv file can")
    if clip.source.side_data.has_profile and not target.is_images:
        why.warn("source", f"{clip.source.name} has an ICC profile, which cannot be kept")


def is_needed(clip: ClipInfo, target: Target, encoding: Encoding) -> bool:
    """If so, the video track's title must end in `matroska.ROOM`."""
    for_matroska = target.is_matroska and (encoding.sample_aspect != 1 or bool(encoding.hdr))
    return _can_be_completed(target) and (for_matroska or bool(clip.spherical.names))


def complete(clip: ClipInfo, target: Target, encoding: Encoding) -> None:
    spherical, size = clip.spherical, (encoding.width, encoding.height)
    if target.is_matroska:
        matroska.complete_header(target.scratch, *size, encoding.sample_aspect, encoding.hdr, spherical)
    else:
        mp4.complete_header(target.scratch, spherical)
