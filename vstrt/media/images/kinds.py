"""Which files the image libraries read, and what each format that they write can hold."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

from vstrt.errors import VstrtError, reading

_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8(?!.*\xff[\xc3\xf7]\0[\x0b\x11\x14])\xff",  # The lossless kinds are left to FFmpeg.
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
}
_HEAD = 1024
_MOTION_JPEG = (".mjpeg", ".mjpg")


def kind_of(path: Path) -> str | None:
    """By content, since endings are often wrong: png, jpeg, gif, webp, tiff, bmp, avif, heic, or None for the rest."""
    with reading(path), path.open("rb") as file:
        head = file.read(_HEAD)
    if head[4:8] == b"ftyp":
        brands = {head[at : at + 4] for at in range(8, min(_HEAD, int.from_bytes(head[:4])), 4)}
        if brands & {b"avif", b"avis"}:
            return "avif"
        return "heic" if brands & {b"heic", b"heix", b"mif1"} and b"msf1" not in brands else None
    if path.suffix.lower() in _MOTION_JPEG:
        return None
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


@contextmanager
def image_libraries() -> Iterator[None]:
    """Surrounds the first import of the rest of this folder."""
    try:
        yield
    except (ImportError, OSError) as error:
        raise VstrtError(
            f"images need pyvips, pi-heif and Pillow, and one cannot be loaded ({error}); install vstrt again"
        ) from error


@dataclass(frozen=True)
class ImageFormat:
    name: str
    codecs: tuple[str, ...]
    """FFmpeg's encoders for it."""
    bits: int = 8
    """The deepest samples; 32 are floats."""
    alpha: bool = True
    gray: bool = False
    profile: bool = True
    """Whether it holds an ICC profile, EXIF and XMP."""
    longest_side: int | None = None
    animates: bool = False
    tick: Fraction | None = None
    """The unit of a frame's delay, where there is one."""
    shortest_delay: Fraction = Fraction(0)
    """Browsers show a frame with a shorter one for a tenth of a second."""
    options: Mapping[str, tuple[int, int, int]] = field(default_factory=dict)
    """The default, the least and the most of each `--encoder-option`."""
    pix_fmts: tuple[str, ...] = ()
    """The values of `--pix-fmt` that need no FFmpeg."""


_PLAIN = ("rgb24", "rgba", "gray", "ya8")
PNG = ImageFormat(
    "PNG", ("png",), bits=16, gray=True, animates=True, options={"compression_level": (6, 0, 9)},
    pix_fmts=(*_PLAIN, "rgb48be", "rgba64be", "gray16be", "ya16be"),
)  # fmt: skip
JPEG = ImageFormat(
    "JPEG", ("mjpeg",), alpha=False, gray=True, longest_side=65500, options={"quality": (95, 0, 100)},
    pix_fmts=("yuvj420p", "yuvj422p", "yuvj444p", "yuv420p", "yuv422p", "yuv444p"),
)  # fmt: skip
TIFF = ImageFormat(
    "TIFF", ("tiff",), bits=32, gray=True, pix_fmts=(*_PLAIN, "rgb48le", "rgba64le", "gray16le", "ya16le")
)
WEBP = ImageFormat(
    "WebP", ("libwebp", "libwebp_anim"), longest_side=16383, animates=True, tick=Fraction(1, 1000),
    shortest_delay=Fraction(11, 1000), pix_fmts=("bgra", "yuv420p", "yuva420p"),
    options={"quality": (92, 0, 100), "lossless": (0, 0, 1), "compression_level": (4, 0, 6)},
)  # fmt: skip
AVIF = ImageFormat(
    "AVIF", (), bits=12, animates=True, tick=Fraction(1, 1000), options={"quality": (85, 0, 100), "speed": (6, 0, 9)},
    pix_fmts=("yuv420p", "yuv444p", "yuv420p10le", "yuv444p10le", "yuv444p12le"),
)  # fmt: skip
GIF = ImageFormat(
    "GIF", ("gif",), profile=False, longest_side=65535, animates=True, tick=Fraction(1, 100),
    shortest_delay=Fraction(1, 50), pix_fmts=("pal8",),
)  # fmt: skip
BMP = ImageFormat("BMP", ("bmp",), gray=True, profile=False, pix_fmts=("bgra", "bgr24", "gray"))

FORMATS = {
    ".png": PNG, ".apng": replace(PNG, codecs=("apng",)), ".jpg": JPEG, ".jpeg": JPEG, ".jpe": JPEG, ".jfif": JPEG,
    ".tif": TIFF, ".tiff": TIFF, ".webp": WEBP, ".avif": AVIF, ".gif": GIF, ".bmp": BMP,
}  # fmt: skip
"""By a name's ending, in lower case."""
