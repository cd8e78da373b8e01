"""Static HDR metadata: the mastering display and the light levels."""

import struct
from collections.abc import Buffer, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from av import VideoFrame

from vstrt.log import log

_GREEN_BLUE_RED_WHITE = (("G", 2), ("B", 4), ("R", 0), ("WP", 6))
_BRIGHTEST = 2**16 - 1


def _display(data: Buffer) -> tuple[float, ...] | None:
    *parts, has_primaries, has_luminance = struct.unpack_from("22i", data)
    *colours, lowest, highest = (a / (b or 1) or 0.0 for a, b in zip(parts[::2], parts[1::2], strict=True))
    if min(*colours, lowest, highest) < 0 or max(colours) > 1 or max(lowest, highest) > _BRIGHTEST:
        raise ValueError
    return (*colours, highest, lowest) if has_primaries or has_luminance else None


def _light(data: Buffer) -> tuple[int, ...]:
    if max(levels := struct.unpack_from("2I", data)) > _BRIGHTEST:
        raise ValueError
    return levels


def _valid[T](read: Callable[[Buffer], T], data: Buffer | None, name: str) -> T | None:
    try:
        return None if data is None else read(data)
    except (ValueError, struct.error):
        log.warning("the source's HDR %s cannot be right, and will be left out", name)
        return None


@dataclass(frozen=True)
class Hdr:
    display: tuple[float, ...] | None = None
    """x and y of red, green, blue and white, then the highest and lowest luminance in cd/m2."""
    light: tuple[int, ...] | None = None
    """MaxCLL and MaxFALL."""

    @classmethod
    def of(cls, frame: VideoFrame, stream_side_data: Mapping[Any, bytes]) -> Self:
        def find(name: str) -> Buffer | None:
            found = frame.side_data.get(name.upper())
            return stream_side_data.get(name) if found is None else found

        return cls(
            _valid(_display, find("mastering_display_metadata"), "mastering data"),
            _valid(_light, find("content_light_level"), "light levels"),
        )

    def __bool__(self) -> bool:
        return bool(self.display or self.light)

    def parameters(self, codec: str) -> list[str]:
        """As entries of the private parameter string of x264, x265 or SVT-AV1."""
        display_name, light_name = {
            "libx264": ("mastering-display", "cll"),
            "libx265": ("master-display", "max-cll"),
            "libsvtav1": ("mastering-display", "content-light"),
        }[codec]
        entries = []
        if self.display:
            values = [f"{value:.5f}" for value in self.display]
            if codec != "libsvtav1":
                values = [str(round(value * (50000 if i < 8 else 10000))) for i, value in enumerate(self.display)]
            pairs = (f"{name}({values[i]},{values[i + 1]})" for name, i in (*_GREEN_BLUE_RED_WHITE, ("L", 8)))
            entries.append(f"{display_name}={''.join(pairs)}")
        if self.light:
            entries.append(f"{light_name}={self.light[0]},{self.light[1]}")
        return entries
