"""How a picture wraps round the viewer, and how it holds two eyes' views."""

import struct
from collections.abc import Buffer
from dataclasses import dataclass
from typing import Self

from vstrt.media.omission import Omission

_EQUIRECTANGULAR, _CUBE, _TILE, _HALF, _FLAT = 0, 1, 2, 4, 5
_QUARTER = 2**30
_LAYOUTS = {1: "side by side", 2: "top and bottom"}
_NO_LAYOUT = (0, 8)
_INVERTED = 1


@dataclass(frozen=True)
class Projection:
    """In the terms of Spherical Video V2, which Matroska and MP4 share."""

    is_cube: bool
    pose: tuple[int, ...]
    """Yaw, pitch and roll in 65536ths of a degree."""
    private: bytes
    """The body of the `equi` or `cbmp` box."""


@dataclass(frozen=True)
class SphericalMetadata:
    """A projection and a stereo layout. `unknown` names what of this kind no output can be given."""

    projection: Projection | None = None
    layout: str | None = None
    right_first: bool = False
    unknown: tuple[Omission, ...] = ()

    @classmethod
    def of(cls, spherical: Buffer | None, stereo: Buffer | None) -> Self:
        """From FFmpeg's AVSphericalMapping and AVStereo3D."""
        projection, unknown = None, []
        if spherical is not None:
            kind, *pose, left, top, right, bottom, padding = struct.unpack_from("4i5I", spherical)
            if kind == _HALF:
                left = right = _QUARTER
            if kind in (_EQUIRECTANGULAR, _TILE, _HALF):
                projection = Projection(False, tuple(pose), struct.pack(">5I", 0, top, bottom, left, right))
            elif kind == _CUBE and not padding:
                projection = Projection(True, tuple(pose), bytes(12))
            elif kind != _FLAT:
                unknown.append(
                    Omission("a projection other than equirectangular or an unpadded cube map", "projection")
                )
        kind, flags = (0, 0) if stereo is None else struct.unpack_from("2i", stereo)
        if kind not in (*_LAYOUTS, *_NO_LAYOUT):
            unknown.append(Omission("a stereo layout that interleaves the eyes, which the models mix", "stereo", True))
        return cls(projection, _LAYOUTS.get(kind), kind in _LAYOUTS and bool(flags & _INVERTED), tuple(unknown))

    @property
    def parts(self) -> list[Omission]:
        """What an output could keep, and would lack if it did not."""
        projection = [Omission("a spherical projection", "projection")] * bool(self.projection)
        return projection + [Omission(f"a stereo layout ({self.layout})", "stereo")] * bool(self.layout)

    @property
    def eyes(self) -> tuple[int, int]:
        """How many views lie across the picture, and how many down it."""
        return 1 + (self.layout == _LAYOUTS[1]), 1 + (self.layout == _LAYOUTS[2])
