"""A broadcast's teletext subtitles become text tracks."""

from pathlib import Path

import av
import pytest

from tests.media.files import ffmpeg
from tests.media.tracks.support import PLAIN, picture

HAMMING = bytes.fromhex("1502495e6473382fd0c78c9ba1b6fdea")
PID = 0x101


def line(page, row, body):
    address = page >> 8 & 7 | row << 3
    data = bytes([HAMMING[address & 15], HAMMING[address >> 4]]) + body
    return b"\x02\x2c\xe7\xe4" + bytes(int(f"{byte:08b}"[::-1], 2) for byte in data)


def odd(text):
    return bytes(byte | 128 * (byte.bit_count() % 2 == 0) for byte in text)


def triplets(*values):
    data = HAMMING[:1]
    for value in [*values, *[0x3FFFF] * 13][:13]:
        places = [place for place in range(1, 24) if place & place - 1]
        bits = {place for number, place in enumerate(places) if value >> number & 1}
        bits |= {check for check in (1, 2, 4, 8, 16) if sum(bool(place & check) for place in bits) % 2 == 0}
        data += sum(1 << place - 1 for place in bits | ({24} if len(bits) % 2 == 0 else set())).to_bytes(3, "little")
    return data


def screen(page, *rows, option=0, subtitle=True, erase=True, first_row=20, more=()):
    """Its header, its rows, and the header that ends it."""

    def header(number):
        options = int(f"{option:03b}"[::-1], 2) << 1
        nibbles = number & 15, number >> 4 & 15, 0, 8 * erase, 0, 8 * subtitle, 1, options
        return line(page, 0, bytes(HAMMING[each] for each in nibbles) + odd(b" " * 32))

    boxed = [odd((b"no\x0b\x0b" + row + b"\x0a\x0ano").ljust(40)) for row in rows]
    lines = [*more, *((first_row + 2 * number, row) for number, row in enumerate(boxed))]
    return [header(page), *(line(page, *each) for each in lines), header(0xFF)]


def with_crc(section):
    crc = 0xFFFFFFFF
    for byte in section:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1 ^ 0x104C11DB7 * (crc >> 31)) & 0xFFFFFFFF
    return section + crc.to_bytes(4)


def recording(name, listing, screens):
    """Twenty frames in 4 s. `listing` has each page's language and kind, and `screens` the lines by the frame."""
    entries = b"".join(tag + bytes([kind << 3 | page >> 8 & 7, page & 255]) for page, (tag, kind) in listing.items())
    stream = b"\x06\xe1\x01\xf0" + bytes([len(entries) + 2, 0x56, len(entries)]) + entries
    body = b"\0\1\xc1\0\0\xe1\0\xf0\0\x02\xe1\0\xf0\0" + stream
    table = with_crc(b"\x02\xb0" + bytes([len(body) + 4]) + body)
    plain = ffmpeg(f"{picture(4)} -c:v mpeg2video -flags low_delay -muxdelay 0 -output_ts_offset 1 -f mpegts -")
    data, frame, count = b"", 0, 0
    for packet in (plain[place : place + 188] for place in range(0, len(plain), 188)):
        data += (packet[:5] + table).ljust(188, b"\xff") if packet[1:3] == b"\x50\0" else packet
        if packet[1:3] == b"\x41\0":
            lines, time = screens.get(frame) or screen(0x100, b"News", subtitle=False), 90000 + 18000 * frame
            lines = b"".join(lines) + (b"\xff\x2c" + b"\xff" * 44) * ((3 - len(lines)) % 4)
            stamp = (0x21 << 32 | time >> 15 << 17 | 1 << 16 | (time & 0x7FFF) << 1 | 1).to_bytes(5)
            pes = b"\0\0\1\xbd" + (len(lines) + 40).to_bytes(2) + b"\x84\x80\x24" + stamp.ljust(36, b"\xff")
            pes += b"\x10" + lines
            for place in range(0, len(pes), 184):
                data += b"\x47" + (PID | 0x4000 * (not place)).to_bytes(2) + bytes([0x10 | count % 16])
                data, count = data + pes[place : place + 184], count + 1
            frame += 1
    Path(name).write_bytes(data)


def subtitles(name):
    with av.open(name) as file:
        tracks = {it.index: (it.language, int(it.disposition), []) for it in file.streams.subtitles}
        for packet in file.demux(file.streams.subtitles):
            if text := bytes(packet)[2 * name.endswith("mp4") :].decode():
                times = (round(float(it * packet.time_base), 2) for it in (packet.pts, packet.pts + packet.duration))
                tracks[packet.stream_index][2].append((*times, text))
    return list(tracks.values())


def two_languages():
    german, caron = screen(0x150, b"Gr}~e", b"\x03aus  K|ln", option=1), 31 << 6 | ord("e") << 11
    marks = 26, triplets(4 << 6 | 60, caron | 5, 15 << 6 | 0x55 << 11 | 7)
    screens = {2: german, 4: german, 7: screen(0x150), 8: screen(0x888, b"Zel *", more=[marks])}
    screens |= {10: screen(0x888, b"#5", erase=False, first_row=22), 15: screen(0x888)}
    recording("in.ts", {0x100: (b"deu", 1), 0x150: (b"deu", 2), 0x888: (b"eng", 5)}, screens)


def test_each_page_of_subtitles_becomes_a_track(convert):
    two_languages()
    convert("in.ts out.mkv", PLAIN)
    assert subtitles("out.mkv") == [
        ("deu", 0, [(0.4, 1.4, "Grüße\naus Köln")]),
        ("eng", av.stream.Disposition.hearing_impaired, [(1.6, 2, "Zěl♪*"), (2, 3, "Zěl♪*\n£5")]),
    ]
    convert("in.ts out.mp4 --start 1 --languages de", PLAIN)
    assert [cues for *_, cues in subtitles("out.mp4")] == [[(0, 0.4, "Grüße\naus Köln")]]
    assert "write a .mkv file" in convert("in.ts out.ts", PLAIN, status=2)


@pytest.mark.parametrize(
    ("language", "option", "region", "sent", "shown"),
    [(b"pol", 0, 0, b"{|}", "żśł"), (b"und", 4, 4, b"Da", "Да"), (b"gre", 7, 0, b"Xy", "Ψω")],
)
def test_the_region_or_else_the_language_chooses_the_characters(convert, language, option, region, sent, shown):
    more = [(28, triplets(region << 10 | option << 7))] * bool(region)
    recording("in.ts", {0x777: (language, 2)}, {5: screen(0x777, sent, option=option, more=more), 10: screen(0x777)})
    convert("in.ts out.mkv", PLAIN)
    assert subtitles("out.mkv")[0][2] == [(1, 2, shown)]


def test_unknown_characters_are_refused_and_news_alone_is_not(convert):
    recording("arabic.ts", {0x777: (b"ara", 2)}, {5: screen(0x777, b"abc", option=7)})
    assert "add --subtitles none" in convert("arabic.ts out.mkv", PLAIN, status=2)
    recording("news.ts", {0x100: (b"deu", 1)}, {})
    assert "pages of subtitles" in convert("news.ts out.mkv", PLAIN)
    with av.open("out.mkv") as file:
        assert len(file.streams) == 1
