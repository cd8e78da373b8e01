"""Makes image files, among them kinds that no library here writes, and reads results as a viewer would."""

import io
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pyvips
from PIL import Image, ImageCms, ImageDraw, ImageSequence

SMOOTH = Image.fromarray(np.random.default_rng(0).integers(30, 225, (3, 4, 3), np.uint8)).resize((64, 48), 3)
PIXELS = np.asarray(SMOOTH)
LIGHT = (255, 240, 200)
SAME = "--factor 1"
"""It runs no model, and so starts no worker."""


def ball(left):
    image = Image.new("RGBA", (64, 48))
    ImageDraw.Draw(image).ellipse((left, 8, left + 30, 38), fill=LIGHT)
    return image


def stored(path):
    """The samples, at their own depth."""
    return np.atleast_3d(pyvips.Image.new_from_buffer(Path(path).read_bytes(), "").numpy())


def distance(a, b):
    assert np.shape(a) == np.shape(b)
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def shown(path):
    """In sRGB, through the file's profile."""
    with Image.open(path) as image:
        if profile := image.info.get("icc_profile"):
            srgb = ImageCms.createProfile("sRGB")
            image = image.convert({b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20], "RGB"))
            return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
        return np.asarray(image.convert("RGB"))


def profile_named(name):
    """One that libvips carries: p3 or cmyk."""
    black = pyvips.Image.black(1, 1, bands=3).copy(interpretation="srgb")
    return bytes(black.icc_transform(name, input_profile="srgb").get("icc-profile-data"))


def linear_gray_profile():
    tags = {b"wtpt": b"XYZ " + struct.pack(">4I", 0, 63190, 65536, 54061), b"kTRC": b"curv" + bytes(8)}
    head = struct.pack(">I4xI12s12x4s28x12s48xI", 188, 2 << 24, b"mntrGRAYXYZ ", b"acsp", tags[b"wtpt"][8:], 2)
    return head + struct.pack(">4s2I4s2I", b"wtpt", 156, 20, b"kTRC", 176, 12) + b"".join(tags.values())


def played(path):
    """Each frame as RGBA, and its milliseconds."""
    with Image.open(path) as image:
        frames = [(np.asarray(it.convert("RGBA")), it.info["duration"]) for it in ImageSequence.Iterator(image)]
    return [pixels for pixels, _ in frames], [round(duration, 1) for _, duration in frames]


def box(name, *parts, version=None):
    body = (b"" if version is None else struct.pack(">I", version << 24)) + b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), name) + body


def _part(data, name):
    at = data.index(name) - 4
    return data[at : at + int.from_bytes(data[at : at + 4])]


def _coded(pixels, kind, pix_fmt):
    """One tile's data, and the box that configures its decoder."""
    file = io.BytesIO()
    if kind == "avif":
        Image.fromarray(pixels).save(file, "AVIF", quality=95, speed=9)
    else:
        with av.open(file, "w", "mp4") as container:
            stream = container.add_stream(
                "libx265", 1, {"x265-params": "log-level=none:info=0:pools=none:bframes=0:qp=4"}
            )
            stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *pixels.shape[:2], pix_fmt
            stream.cctx.color_range, stream.cctx.colorspace = 2, 6
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(format=pix_fmt, dst_color_range="JPEG", dst_colorspace="ITU601")
            frame.pts, frame.time_base = 0, Fraction(1)
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return _part(file.getvalue(), b"mdat")[8:], _part(file.getvalue(), b"av1C" if kind == "avif" else b"hvcC")


def heif_grid(path, kind, pixels, *properties, pix_fmt="yuv420p"):
    """As phones write them: hidden tiles of 64x64 under a grid, which has the further `properties`."""
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, [(0, -height % 64), (0, -width % 64), (0, 0)], "edge")
    rows, columns = padded.shape[0] // 64, padded.shape[1] // 64
    tiles = [_coded(it, kind, pix_fmt) for row in np.vsplit(padded, rows) for it in np.hsplit(row, columns)]
    items = [struct.pack(">4B2H", 0, 0, rows - 1, columns - 1, width, height), *(data for data, _ in tiles)]
    numbers, brand = range(1, len(items) + 1), kind.encode()
    codec, bits = b"av01" if kind == "avif" else b"hvc1", 10 if "10" in pix_fmt else 8
    known = [box(b"ispe", struct.pack(">2I", *size), version=0) for size in ((width, height), (64, 64))]
    known += [tiles[0][1], box(b"pixi", bytes([3, bits, bits, bits]), version=0), *properties]
    links = [bytes([0, 1, 2 + len(properties), 1, 4, *range(0x85, 0x85 + len(properties))])]
    links += [bytes([0, number, 3, 2, 0x83, 4]) for number in numbers[1:]]
    infos = [
        box(b"infe", struct.pack(">2BH2H", 2, 0, n > 1, n, 0), codec if n > 1 else b"grid", b"\0") for n in numbers
    ]

    def head(start):
        places = [
            struct.pack(">3H2I", n, 0, 1, start + sum(map(len, items[: n - 1])), len(items[n - 1])) for n in numbers
        ]
        return box(b"ftyp", brand, bytes(4), b"mif1miaf", brand) + box(
            b"meta", box(b"hdlr", bytes(4), b"pict", bytes(13), version=0), box(b"pitm", b"\0\1", version=0),
            box(b"iloc", bytes([0x44, 0, 0, len(items)]), *places, version=0),
            box(b"iinf", bytes([0, len(items)]), *infos, version=0),
            box(b"iref", box(b"dimg", struct.pack(f">{len(items) + 1}H", 1, len(tiles), *numbers[1:])), version=0),
            box(b"iprp", box(b"ipco", *known), box(b"ipma", len(items).to_bytes(4), *links, version=0)), version=0,
        )  # fmt: skip

    Path(path).write_bytes(head(len(head(0)) + 8) + box(b"mdat", *items))


def nclx(primaries, transfer):
    return box(b"colr", b"nclx", struct.pack(">3HB", primaries, transfer, 6, 0x80))
