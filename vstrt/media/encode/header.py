"""What the video's header gets after the muxer has finished, and what of it an output cannot hold."""

import logging

from vstrt.media.decode.clip import Clip
from vstrt.media.encode import matroska, mp4
from vstrt.media.encode.encoding import Encoding
from vstrt.media.encode.target import Target

log = logging.getLogger("vstrt")


def _can_be_completed(target: Target) -> bool:
    return not target.is_stream and (target.is_matroska or target.format in ("mp4", "mov"))


def name_losses(clip: Clip, target: Target) -> None:
    spherical = clip.side_data.spherical
    lost = [] if _can_be_completed(target) else spherical.names
    if target.is_mp4 and spherical.right_first and not lost:
        lost = spherical.names[-1:]
    if lost:
        log.warning("%s cannot hold %s; a .mkv file can", target.name, " or ".join(lost))
    if not target.is_images:
        clip.side_data.lose(["an ICC profile"] * clip.side_data.has_profile)


def is_needed(clip: Clip, target: Target, encoding: Encoding) -> bool:
    """If so, the video track's title must end in `matroska.ROOM`."""
    for_matroska = target.is_matroska and (encoding.sample_aspect != 1 or bool(encoding.hdr))
    return _can_be_completed(target) and (for_matroska or bool(clip.side_data.spherical.names))


def complete(clip: Clip, target: Target, encoding: Encoding) -> None:
    spherical, size = clip.side_data.spherical, (encoding.width, encoding.height)
    if target.is_matroska:
        matroska.complete_header(target.scratch, *size, encoding.sample_aspect, encoding.hdr, spherical)
    else:
        mp4.complete_header(target.scratch, spherical)
