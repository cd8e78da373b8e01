"""Closed captions inside the video become cues with the times at which a television shows them."""

import os
import threading
from fractions import Fraction

import av
import pytest

import vstrt
from tests.media.decode.streams import write
from vstrt.media.decode.reader import Reading
from vstrt.media.decode.source import Source
from vstrt.media.survey import survey

LOAD, ROW, SHOW, ERASE = b"\x14\x20", b"\x14\x60", b"\x14\x2f", b"\x14\x2c"


def pairs(text, first, shown, erased, channel=0):
    """By the frame's number, the two bytes of a pop-on caption."""
    load, row, show, erase = (bytes([code[0] | 8 * channel, code[1]]) for code in (LOAD, ROW, SHOW, ERASE))
    sent = [load, row, *(text[place : place + 2].ljust(2, b"\0") for place in range(0, len(text), 2))]
    return dict(enumerate(sent, first)) | {shown: show} | ({erased: erase} if erased else {})


def with_parity(pair):
    return bytes(byte | 128 * (byte.bit_count() % 2 == 0) for byte in pair)


def with_data(packet, data):
    new = av.Packet(data)
    for name in "stream", "time_base", "pts", "dts", "is_keyframe":
        setattr(new, name, getattr(packet, name))
    return new


def captioned(path, codec, first_field, second_field=None, kind=0xFC):
    def triple(kind, pair):
        return bytes([kind]) + with_parity(pair)

    def change(packet):
        number, data = round(packet.pts * packet.time_base * 25), bytes(packet)
        block = triple(kind, first_field.get(number, b"\0\0")) + triple(0xFD, (second_field or {}).get(number, b"\0\0"))
        payload = b"GA94\x03\x42\xff" + block + b"\xff"
        if codec == "mpeg2video":
            place, unit = data.index(b"\0\0\x01\x01"), b"\0\0\x01\xb2" + payload
        else:
            place = max(data.find(b"\0\0\x01" + bytes([head])) for head in (0x65, 0x41, 0x01))
            unit = b"\0\0\x01\x06\x04" + bytes([len(payload) + 3]) + b"\xb5\0\x31" + payload + b"\x80"
        return with_data(packet, data[:place] + unit + data[place:])

    return write(path, codec, range(75), change=change, options={"bf": "2"}, thread_count=1)


def found(path, start=None):
    info = survey(Source(path), start, None, Reading()).info
    channels = info.captions.channels.items()
    return {
        name: [(round(25 * (cue.start - info.anchor)), round(25 * (cue.end - info.anchor)), cue.text) for cue in cues]
        for name, cues in channels
    }


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *((it, "libx264") for it in ("in.ts", "in.mp4", "in.h264")),
        ("in.ts", "mpeg2video"),
        ("in.vob", "mpeg2video"),
    ],
)
def test_each_channel_has_its_own_cues(tmp_path, name, codec):
    english = pairs(b"HELLO THERE", 0, 10, 25) | pairs(b"SECOND", 26, 35, 45, channel=1) | pairs(b"LAST", 50, 60, None)
    path = captioned(tmp_path / name, codec, english, pairs(b"HOLA", 3, 12, 30))
    assert found(path) == {
        "CC1": [(10, 25, "HELLO THERE"), (60, 75, "LAST")], "CC2": [(35, 45, "SECOND")], "CC3": [(12, 30, "HOLA")],
    }  # fmt: skip


def test_captions_that_begin_late_in_a_pipe_end_in_a_failure_that_keeps_the_output(tmp_path):
    plain = write(tmp_path / "a.h264", "libx264", range(25), options={"bf": "2"}).read_bytes()
    data = plain + captioned(tmp_path / "b.h264", "libx264", pairs(b"LATE", 0, 10, 25)).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe.h264")
    threading.Thread(target=pipe.write_bytes, args=(data,), daemon=True).start()
    with pytest.raises(vstrt.VstrtError, match="showed closed captions"):
        vstrt.convert(pipe, tmp_path / "out.mkv", factor=1, backend="cpu")
    with av.open(tmp_path / "out.mkv") as file:
        assert len(list(file.decode(video=0))) == 100


def test_a_caption_that_was_sent_before_the_start(tmp_path):
    path = captioned(tmp_path / "in.mkv", "libx264", pairs(b"EARLY", 0, 10, 70))
    assert found(path, Fraction(2)) == {"CC1": [(10, 70, "EARLY")]}


def test_padding_is_no_caption_and_digital_text_alone_is_noticed(tmp_path):
    for data, kind, unreadable in ({}, 0xFC, False), ({5: b"ab"}, 0xFE, True):
        path = captioned(tmp_path / "in.ts", "mpeg2video", data, kind=kind)
        assert survey(Source(path), None, None, Reading()).info.captions == ({}, unreadable)


def test_a_dvd_has_those_of_a_whole_group_of_pictures_in_its_first(tmp_path):
    sent = pairs(b"ON DISC", 20, 30, 50)

    def change(packet):
        data, first = bytes(packet), round(packet.pts * packet.time_base * 25)
        if packet.is_keyframe and first:
            fields = (b"\xff" + with_parity(sent.get(first + n, b"\0\0")) + b"\xfe\x80\x80" for n in range(10))
            place = data.index(b"\0\0\x01\0")
            data = data[:place] + b"\0\0\x01\xb2CC\x01\xf8\x94" + b"".join(fields) + data[place:]
        return with_data(packet, data)

    path = write(tmp_path / "in.vob", "mpeg2video", range(75), change=change, options={"sc_threshold": "1e9"})
    assert found(path) == {"CC1": [(30, 50, "ON DISC")]}
