"""A census finds every stream of a file that has no list of them, wherever it begins."""

from collections import Counter
from pathlib import Path

import pytest

from tests.media.files import ffmpeg
from vstrt.media.decode import census
from vstrt.media.decode.source import Source


class Count:
    def __init__(self, container):
        self.channels = [stream.cctx.channels for stream in container.streams.audio]
        self.packets = Counter()

    def see(self, packet):
        self.packets[packet.stream.type] += 1


@pytest.mark.parametrize("window", [2**12, 2**22])
@pytest.mark.parametrize(("name", "codec"), [("in.vob", "ac3"), ("in.ts", "ac3"), ("in.flv", "mp3 -ar 44100")])
def test_sound_that_begins_in_the_middle(convert, monkeypatch, name, codec, window):
    monkeypatch.setattr(census, "_WINDOW", window)
    inputs = "-f lavfi -i testsrc2=s=32x32:r=5:d=200 -itsoffset 100 -f lavfi -i sine=r=48000:d=2"
    ffmpeg(f"{inputs} -ac 2 -max_interleave_delta 0 -c:a {codec} {name}")
    source = Source(Path(name))
    (count,) = census.census(source, lambda container: [Count(container)])
    assert count.channels == [2]
    assert count.packets == {"video": 1000, "audio": 78 if name == "in.flv" else 63}
    assert source.lead_in
    assert (sum(map(len, source.lead_in)) < Path(name).stat().st_size / 4) == (window == 2**12)
