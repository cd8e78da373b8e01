"""Moves picture subtitles with a crop or padding. Those that lay in what is cut off come to the nearest edge."""

import re
import struct
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.subtitles.stream import SubtitleStream
from numpy.typing import NDArray

from vstrt.media.containers import new_packet
from vstrt.media.filters import graph
from vstrt.media.filters.chain import parse
from vstrt.options.remaster import Rectangle

CODECS = ("dvd_subtitle", "hdmv_pgs_subtitle", "dvb_subtitle")

_REFRAMING, _SCALING = ("crop", "pad"), ("scale", "setsar", "setdar")
_DVD_AREA, _DVD_LENGTHS = 5, {0: 0, 1: 0, 2: 0, 3: 2, 4: 2, 5: 6, 6: 4}
"""The command that sets the display area, and the length of each command's arguments."""
_PGS_OBJECT, _PGS_COMPOSITION, _PGS_WINDOWS = 0x15, 0x16, 0x17
_DVB_PAGE, _DVB_REGION, _DVB_DISPLAY = 0x10, 0x11, 0x14

type _Pair = tuple[int, int]


class Placing(NamedTuple):
    size: _Pair
    """The video's, before the crop."""
    crop: Rectangle
    """The part of it that fills the output. Padding makes it reach past the video."""

    @property
    def moves(self) -> bool:
        return self.crop != (*self.size, 0, 0)

    def through(self, chain: str, aspect: Fraction) -> "Placing":
        """After the crops and padding of a filter chain, as they move a picture whose pixels hold their own places."""
        links = [f"{name}={arguments}" for name, arguments in parse(chain) if name in (*_REFRAMING, *_SCALING)]
        if not any(link.startswith(_REFRAMING) for link in links):
            return self
        width, height, left, top = self.crop
        places = np.ones((height, width, 3), np.float32)
        places[..., 1], places[..., 0] = np.mgrid[:height, :width] + 0.5
        places[..., :2] /= width, height
        frame = av.VideoFrame.from_ndarray(np.round(places * 0xFFFF).astype(np.uint16), "gbrp16le")
        links = [f"setsar={aspect}", *(link + ":color=black" * link.startswith("pad=") for link in links)]
        try:
            moved = graph.apply(frame, *links, "format=gbrp16le").to_ndarray() / 0xFFFF
        except av.FFmpegError:  # Another filter, such as a turn, makes the size that these count on.
            return self
        across, down = _span(moved[..., ::2], width), _span(moved[..., 1:].swapaxes(0, 1), height)
        return self._replace(crop=(across[0], down[0], left + across[1], top + down[1]))

    def on(self, canvas: _Pair) -> Rectangle:
        """The crop on the subtitles' canvas, which players stretch over the video."""
        width, height, left, top = (
            round(Fraction(side * canvas[at % 2], self.size[at % 2])) for at, side in enumerate(self.crop)
        )
        return width, height, left, top

    def moved(self, canvas: _Pair, boxes: Mapping[int, Rectangle]) -> dict[int, _Pair]:
        """The new left and top edges of boxes. Those in one half of the canvas move together."""
        crop, places = self.on(canvas), {}
        for key, box in boxes.items():
            group = [it for it in boxes.values() if (2 * it[3] < canvas[1]) == (2 * box[3] < canvas[1])]
            edges = []
            for axis in 0, 1:
                low, high = min(it[axis + 2] for it in group), max(it[axis + 2] + it[axis] for it in group)
                edges.append(box[axis + 2] - min(low, max(crop[axis + 2], high - crop[axis])))
            places[key] = edges[0], edges[1]
        return places


def _span(rows: NDArray[np.floating], side: int) -> _Pair:
    """The length and the start of what rows show of a side. A pixel has its place from 0 to 1, then 0 if padding."""
    row = rows[rows[..., 1].sum(1).argmax()]
    if len(inside := np.flatnonzero(row[:, 1] > 0.99)) < 2:
        return side, 0
    slope, edge = np.polyfit(inside + 0.5, row[inside, 0] * side, 1)
    return round(slope * len(row)), round(edge)


def dvd_commands(data: bytes) -> Iterator[int]:
    """The places of a DVD subtitle's lists of commands. Each begins with its delay and the place of the next."""
    place, last = int.from_bytes(data[2:4]), 0
    while data[:2] != b"\0\0" and last < place <= len(data) - 4:
        yield place
        last, place = place, int.from_bytes(data[place + 2 : place + 4])


def _dvd_areas(data: bytes) -> dict[int, Rectangle]:
    """By the place where each is stored."""
    areas = {}
    for start in dvd_commands(data):
        place = start + 4
        while data[place] in _DVD_LENGTHS:
            if data[place] == _DVD_AREA:
                (left, right), (top, bottom) = (
                    divmod(int.from_bytes(data[at : at + 3]), 4096) for at in (place + 1, place + 4)
                )
                areas[place + 1] = right - left + 1, bottom - top + 1, left, top
            place += 1 + _DVD_LENGTHS[data[place]]
    return areas


def _segments(data: memoryview, kind_at: int, head: int) -> Iterator[tuple[int, memoryview]]:
    """The kind and the body of each. A head ends in the body's length."""
    while len(data) >= head:
        end = head + int.from_bytes(data[head - 2 : head])
        yield data[kind_at], data[head:end]
        data = data[end:]


class Placer:
    """Rewrites the packets of one track, and the canvas in the header of its copy."""

    def __init__(self, source: SubtitleStream, copy: SubtitleStream, placing: Placing) -> None:
        self._placing, self._decoder = placing, source.cctx
        self._sizes: dict[int, _Pair] = {}
        """Of Blu-ray's objects and a broadcast's regions, which later packets show again."""
        self._merging = None
        if (codec := source.cctx.codec.canonical_name) == "hdmv_pgs_subtitle":
            self._merging, self._place = BitStreamFilterContext("pgs_frame_merge", source), self._pgs
            self._canvas = placing.size
        elif codec == "dvb_subtitle":
            self._place, self._canvas = self._dvb, (720, 576)
        else:
            header = source.cctx.extradata or b""
            stated = re.search(rb"^size: *([1-9]\d*)x([1-9]\d*)\s*", header, re.MULTILINE)
            self._place, self._canvas = self._dvd, (int(stated[1]), int(stated[2])) if stated else placing.size
            others = header.replace(stated[0], b"") if stated else header
            copy.cctx.extradata = b"size: %dx%d\n" % placing.on(self._canvas)[:2] + others

    def recode(self, packet: av.Packet[Any]) -> Iterator[av.Packet[Any]]:
        tick = packet.time_base
        for whole in self._merging.filter(packet) if self._merging else [packet]:
            yield new_packet(self._place(whole), tick, whole.pts, whole.dts, whole.duration)

    def _dvd(self, packet: av.Packet[Any]) -> bytes:
        data, (width, height, *_) = bytes(packet), self._placing.on(self._canvas)
        is_cropped = (width, height) != self._canvas
        if is_cropped and any(area[0] > width or area[1] > height for area in _dvd_areas(data).values()):
            data = self._tightened(packet) or data
        areas, placed = _dvd_areas(data) if is_cropped else {}, bytearray(data)
        for place, corner in self._placing.moved(self._canvas, areas).items():
            sides = ((edge * 4097 + side - 1).to_bytes(3) for edge, side in zip(corner, areas[place], strict=False))
            placed[place : place + 6] = b"".join(sides)
        return bytes(placed)

    def _tightened(self, packet: av.Packet[Any]) -> bytes:
        """Many discs draw a line of text on a clear picture as large as the screen. FFmpeg's decoder trims that."""
        if not (subtitle := self._decoder.decode2(packet)):
            return b""
        encoder = av.CodecContext.create("dvdsub", "w")
        encoder.time_base, encoder.options = Fraction(1, 1000), {"video_size": "4096x4096"}
        if palette := re.search(rb"palette:([^\r\n]*)", self._decoder.extradata or b""):
            encoder.options["palette"] = palette[1].decode().strip()
        return bytes(encoder.encode_subtitle(subtitle))

    def _pgs(self, packet: av.Packet[Any]) -> bytes:
        data = memoryview(bytearray(packet))
        segments = list(_segments(data, 0, 3))
        for kind, body in segments:
            if kind == _PGS_OBJECT and body[3] & 0x80:
                self._sizes[int.from_bytes(body[:2])] = struct.unpack_from(">2H", body, 7)
        for kind, body in segments:
            boxes: dict[int, Rectangle] = {}
            if kind == _PGS_COMPOSITION:
                self._canvas, place = struct.unpack_from(">2H", body), 11
                struct.pack_into(">2H", body, 0, *self._placing.on(self._canvas)[:2])
                for _ in range(body[10]):
                    number, _, flags, left, top = struct.unpack_from(">H2B2H", body, place)
                    boxes[place + 4] = (*self._sizes.get(number, (0, 0)), left, top)
                    place += 16 if flags & 0x80 else 8
            elif kind == _PGS_WINDOWS:
                most = self._placing.on(self._canvas)
                for place in range(2, 2 + 9 * body[0], 9):
                    left, top, width, height = struct.unpack_from(">4H", body, place)
                    boxes[place] = width, height, left, top
                    struct.pack_into(">2H", body, place + 4, min(width, most[0]), min(height, most[1]))
            for place, corner in self._placing.moved(self._canvas, boxes).items():
                struct.pack_into(">2H", body, place, *corner)
        return bytes(data)

    def _dvb(self, packet: av.Packet[Any]) -> bytes:
        data = memoryview(bytearray(packet))
        segments, has_display = list(_segments(data, 1, 6)), False
        for kind, body in segments:
            if kind == _DVB_REGION:
                self._sizes[body[0]] = struct.unpack_from(">2H", body, 2)
            elif kind == _DVB_DISPLAY:
                width, height = struct.unpack_from(">2H", body, 1)
                self._canvas, has_display = (width + 1, height + 1), True
                struct.pack_into(">2H", body, 1, *(side - 1 for side in self._placing.on(self._canvas)[:2]))
        for body in (body for kind, body in segments if kind == _DVB_PAGE):
            boxes: dict[int, Rectangle] = {}
            for place in range(2, len(body), 6):
                number, _, left, top = struct.unpack_from(">2B2H", body, place)
                boxes[place + 2] = (*self._sizes.get(number, (0, 0)), left, top)
            for place, corner in self._placing.moved(self._canvas, boxes).items():
                struct.pack_into(">2H", body, place, *corner)
        width, height, *_ = self._placing.on(self._canvas)
        display = struct.pack(">2B2sHB2H", 0x0F, _DVB_DISPLAY, bytes(data[2:4]), 5, 0x07, width - 1, height - 1)
        return bytes(data) if has_display else display + data
