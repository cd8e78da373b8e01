"""An animated GIF, PNG, WebP or AVIF. Each frame is packed as it comes, and the file is put together at the end."""

import io
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import IO, BinaryIO

from PIL import GifImagePlugin, Image, PngImagePlugin

from vstrt.media.filters import graph as filters
from vstrt.media.images.arrays import Pixels, has_alpha, to_frame
from vstrt.media.images.chunks import (
    PNG_SIGNATURE,
    png_bytes,
    png_chunks,
    png_file,
    set_avif_codes,
    set_avif_plays,
)
from vstrt.media.images.metadata import Metadata
from vstrt.media.images.write.stills import Style, pillow_arguments, plain_png, png_notes

_LARGEST_SHORT = 2**16 - 1
_CLEAR = 255
"""The place in the palette that FFmpeg keeps for transparency."""
_GIF_DELAY = slice(4, 6)


class Spool:
    """Packed frames, kept in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._places = file, [0]

    def append(self, data: bytes) -> None:
        self._places.append(self._places[-1] + self._file.write(data))

    def __len__(self) -> int:
        return len(self._places) - 1

    def __getitem__(self, number: int) -> bytes:
        self._file.seek(self._places[number])
        return self._file.read(self._places[number + 1] - self._places[number])

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


def packed(pixels: Pixels, style: Style) -> bytes:
    """A frame as it will stand in a GIF, and else as a PNG file."""
    if style.form.name != "GIF":
        return png_file(*plain_png(pixels, style.options["compression_level"] if style.form.name == "PNG" else 1))
    indices, palette = filters.with_palette(to_frame(pixels)).to_ndarray()
    image = Image.fromarray(indices)
    image.putpalette(palette[:, 1:].tobytes())
    clearing = {"transparency": _CLEAR, "disposal": 2} if has_alpha(pixels) else {"disposal": 1}
    return b"".join(GifImagePlugin.getdata(image, (0, 0), include_color_table=True, **clearing))


def assemble(
    file: BinaryIO, frames: Spool, delays: list[Fraction], size: tuple[int, int], style: Style, notes: Metadata
) -> None:
    if style.form.name == "GIF":
        file.writelines(_gif(frames, delays, size, notes.plays))
    elif style.form.name == "PNG":
        file.writelines(_apng(frames, delays, size, notes))
    else:
        made, plays = io.BytesIO(), min(notes.plays, _LARGEST_SHORT)
        durations = [round(1000 * delay) for delay in delays]
        _SpooledAnimation(frames).save(
            made, save_all=True, duration=durations, loop=plays, **pillow_arguments(style, notes)
        )
        if style.form.name == "AVIF":
            set_avif_plays(made.getbuffer(), plays)
            if notes.codes and notes.implied_profile:
                set_avif_codes(made.getbuffer(), *notes.codes)
        file.write(made.getbuffer())


def _in_parts(delay: Fraction, longest: Fraction) -> list[Fraction]:
    whole, rest = divmod(delay, longest)
    return [longest] * whole + [rest] * bool(rest)


def _gif(frames: Spool, delays: list[Fraction], size: tuple[int, int], plays: int) -> Iterator[bytes]:
    """Pillow's `save` would hold every frame in memory. A GIF counts the repeats that follow the first play."""
    screen = Image.new("P", size)
    screen.info["version"] = b"89a"
    repeats = {} if plays == 1 or len(frames) == 1 else {"loop": min(max(plays - 1, 0), _LARGEST_SHORT)}
    yield from GifImagePlugin.getheader(screen, info=repeats)[0]
    for data, delay in zip(map(bytearray, frames), delays, strict=True):
        for part in _in_parts(delay, Fraction(_LARGEST_SHORT, 100)):
            data[_GIF_DELAY] = round(100 * part).to_bytes(2, "little")
            yield bytes(data)
    yield b";"


def _apng(frames: Spool, delays: list[Fraction], size: tuple[int, int], notes: Metadata) -> Iterator[bytes]:
    """Pillow's would hold every frame in memory, and only in 8 bits."""
    parts = [_in_parts(delay, Fraction(_LARGEST_SHORT)) for delay in delays]
    number = 0
    for frame, its_parts in zip(frames, parts, strict=True):
        header, *chunks = png_chunks(frame)
        data = b"".join(body for _, body in chunks)
        for part in its_parts:
            delay = max(part, Fraction(1, _LARGEST_SHORT)).limit_denominator(_LARGEST_SHORT // -(-part // 1))
            control = b"fcTL", struct.pack(">5I2H2x", number, *size, 0, 0, delay.numerator, delay.denominator)
            if number:
                yield png_bytes(control, (b"fdAT", (number + 1).to_bytes(4) + data))
            else:
                count = b"acTL", struct.pack(">2I", sum(map(len, parts)), notes.plays)
                yield PNG_SIGNATURE + png_bytes(header, count, *png_notes(notes), control, (b"IDAT", data))
            number += 2 if number else 1
    yield png_bytes((b"IEND", b""))


class _SpooledAnimation(Image.Image):
    """An animation for Pillow's writers, which unpacks one frame at a time."""

    def __init__(self, frames: Spool) -> None:
        super().__init__()
        self._frames, self._number = frames, -1
        self.n_frames, self.is_animated = len(frames), len(frames) > 1
        self.seek(0)

    def seek(self, frame: int) -> None:
        if frame >= self.n_frames:
            raise EOFError
        if frame != self._number:
            image = PngImagePlugin.PngImageFile(io.BytesIO(self._frames[frame]))
            image.load()
            self.im, self._mode, self._size, self._number = image.im, image.mode, image.size, frame

    def tell(self) -> int:
        return self._number
