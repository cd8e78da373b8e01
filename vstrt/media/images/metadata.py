"""What an image says about itself beside its pixels, in a form that fits the upright, converted picture."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from vstrt.frames.guess import HDR_TRANSFERS
from vstrt.media.images.chunks import Chunk

APP13 = 0xED
"""The marker of a JPEG's segment with Photoshop's resources, of which IPTC is one."""
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"


@dataclass(frozen=True, kw_only=True)
class Metadata:
    profile: bytes | None = None
    """The file's own ICC profile."""
    codes: tuple[int, int] | None = None
    """H.273 primaries and transfer."""
    implied_profile: bytes | None = None
    """What `codes`, or a PNG's gamma and chromaticities, amount to, unless that is sRGB."""
    colour_chunks: tuple[Chunk, ...] = ()
    text_chunks: tuple[Chunk, ...] = ()
    dpi: tuple[float, float] | None = None
    sample_aspect: Fraction = Fraction(1)
    exif: bytes | None = None
    """From its TIFF header on."""
    xmp: bytes | None = None
    iptc: bytes | None = None
    segments: tuple[tuple[int, bytes], ...] = ()
    """A JPEG's other notes, by marker: comments, Photoshop's resources, extended XMP and makers' own."""
    plays: int = 0
    """How often an animation is played; 0 is for ever."""

    @property
    def any_profile(self) -> bytes | None:
        return self.profile or self.implied_profile

    @property
    def is_hdr(self) -> bool:
        return self.codes is not None and self.codes[1] in HDR_TRANSFERS

    @property
    def is_told_by_codes(self) -> bool:
        """Whether H.273 codes, which video can hold too, say all about its colours."""
        return self.codes is not None and (self.is_hdr or not self.profile)

    def with_notes_of(self, other: "Metadata") -> Self:
        """These colours, with all else from the other."""
        notes = "text_chunks", "dpi", "exif", "xmp", "iptc", "segments"
        return replace(self, **{name: getattr(other, name) for name in notes})

    def as_srgb(self) -> Self:
        return replace(self, profile=None, codes=None, implied_profile=None, colour_chunks=())

    def names(self, *, animation: bool) -> list[str]:
        """Of what it has."""
        has = {
            "the ICC profile (the colours become sRGB)": self.profile, "the DPI": self.dpi, "EXIF": self.exif,
            "XMP": self.xmp, "IPTC": self.iptc, "the texts": self.text_chunks or self.segments,
            "the loop count": animation,
        }  # fmt: skip
        return [name for name, value in has.items() if value]
