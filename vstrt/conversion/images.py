"""What a conversion does about images: which side the image libraries take, and what they are told."""

from fractions import Fraction
from pathlib import Path

from vstrt.errors import UsageError, VstrtError
from vstrt.media.encode.target import Target
from vstrt.media.images.kinds import AVIF, GIF, PNG, ImageFormat
from vstrt.media.info import Adaptation, ClipInfo
from vstrt.options.settings import Settings, Work
from vstrt.reasons import Reasons

_TAGGED_CODECS = ("png", "apng")
"""FFmpeg's image encoders that write H.273 codes."""


def is_one_picture(clip: ClipInfo, target: Target, work: Work) -> bool:
    """Whether a still becomes a still. It refuses several frames for a file that holds one."""
    if target.is_sequence or not (target.is_images or target.image_format):
        return False
    keeps_rate = not work.asks_for_rate or work.with_defaults().lean().rife is None  # As with --factor 1.
    if clip.is_still and keeps_rate:
        return target.is_images or clip.source.images is not None or target.image_format is AVIF
    moves = (
        bool(clip.source.images and clip.source.images.is_animation)
        if target.image_format is PNG
        else not clip.is_still
    )
    if target.is_images and not (moves and target.image_format and target.image_format.animates):
        numbered = Path(target.name).with_stem(f"{target.path.stem}-%06d")
        raise UsageError(f"{target.name} holds one frame, but there will be more; write {numbered}")
    return False


def check_limits(target: Target, width: int, height: int, rate: Fraction | None) -> None:
    """Refuse a size or a rate that the image format cannot hold. `rate` is None for a still."""
    if (form := target.image_format) is None:
        return
    if form.longest_side and max(width, height) > form.longest_side:
        raise VstrtError(
            f"the output would be {width}x{height}, past {form.name}'s limit of {form.longest_side} pixels a side; "
            "give a smaller --size, or write a .png file"
        )
    if rate and form.tick and rate * (form.shortest_delay or form.tick) > 1:
        fastest = 1 // (form.shortest_delay or form.tick)
        raise UsageError(f"players slow down a {form.name} of {float(rate):g} frames a second; give --fps {fastest}")


def _for_ffmpeg_alone(form: ImageFormat, settings: Settings) -> list[str]:
    """The flags that were given which the libraries have no use for."""
    flags = {
        "--codec": settings.codec not in (None, *form.codecs),
        "--crf": settings.crf is not None,
        "--preset": settings.preset is not None,
        "--matrix-out": settings.work.matrix_out not in (None, "keep"),
        f"--pix-fmt {settings.pix_fmt}": settings.pix_fmt not in (None, *form.pix_fmts),
        **{f"--encoder-option {name}": name not in form.options for name in settings.encoder_options},
    }
    return [flag for flag, is_given in flags.items() if is_given]


def is_written_by_libraries(clip: ClipInfo, target: Target, settings: Settings, why: Reasons, *, still: bool) -> bool:
    """Whether the image libraries write the output: images from images, and from video what FFmpeg cannot."""
    if (form := target.image_format) is None:
        return False
    flags = _for_ffmpeg_alone(form, settings)
    if target.is_images and (form is AVIF if target.is_sequence else not still):
        if flags:
            options = f"; its options are {', '.join(form.options)}"
            raise UsageError(f"{flags[0]} does not apply to {target.name}{options}")
        return True
    if (images := clip.source.images) is None:
        return clip.is_transparent and form in (GIF, AVIF) and not flags
    if flags and (lost := images.metadata.names(animation=images.is_animation)):
        why.warn("encoder", f"with {flags[0]} FFmpeg writes {target.name}, so it will lack: {', '.join(lost)}")
    return not flags


def adaptation_for_ffmpeg(clip: ClipInfo, target: Target, codec: str, *, alpha: bool) -> Adaptation:
    """How images are read for FFmpeg. Its encoders take H.273 codes at most, so other colours become sRGB."""
    if (images := clip.source.images) is None:
        return Adaptation()
    is_image = target.is_images or target.image_format is not None
    takes_codes = not is_image or codec in _TAGGED_CODECS or target.image_format is AVIF
    return Adaptation(
        to_srgb=not (images.metadata.is_told_by_codes and takes_codes),
        background=None if alpha else float(is_image or clip.source.codec == "gif"),
    )
