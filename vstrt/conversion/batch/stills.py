"""Still images among many files: which they are, and which settings apply to them."""

import warnings
from pathlib import Path

from PIL import Image

from vstrt.conversion.batch.names import IMAGE_ENDINGS
from vstrt.options.declare import Tag
from vstrt.options.settings import Settings


def still_shape(path: Path) -> tuple[int, int, str] | None:
    """What like stills have in common, from the header alone. None for a video or an animated image."""
    if path.suffix.lower() not in IMAGE_ENDINGS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            moves = image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)
            return None if moves else (*image.size, f"{image.format} {image.mode}")
    except Exception:  # Pillow reads fewer kinds than a conversion, which says what is wrong with a file.
        return 0, 0, path.suffix.lower()


def for_stills(settings: Settings, *, among_clips: bool) -> Settings | None:
    """The settings less those of time, and of encoding if those are the clips'. None if only a rate was asked for."""
    unused = Settings.tagged(Tag.TIME | Tag.ENCODING if among_clips else Tag.TIME)
    work = settings.work
    return None if work.asks_for_rate and not (work.restore or work.upscale or work.size) else settings.without(unused)
