"""A track's fate follows from plain data. These tests open no source and no output."""

import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conversion.test_plan import clip
from vstrt.errors import UsageError
from vstrt.media.encode.target import Target
from vstrt.media.tracks.info import Chapter, Contents, Excerpt, Sound, TrackInfo
from vstrt.media.tracks.plan import plan_tracks
from vstrt.options.settings import Settings
from vstrt.reasons import Reasons

EVERYWHERE = frozenset(["matroska", "mov", "mp4", "mpegts", "avi"])


def sound(codec, fits, *layouts):
    sounds = tuple(Sound(codec, 48000, name, channels, 16) for name, channels in layouts)
    return TrackInfo(index=0, type="audio", codec=codec, sounds=sounds, fits=frozenset(fits))


TRACKS = [
    sound("aac", EVERYWHERE, ("stereo", 2)),
    sound("aac", EVERYWHERE, ("stereo", 2), ("5.1", 6)),
    sound("ac3", EVERYWHERE, ("5.1(side)", 6)),
    sound("pcm_s16le", ["matroska", "mov", "avi"], ("10 channels", 10)),
    sound("pcm_dvd", [], ("3 channels", 3)),
    TrackInfo(index=0, type="audio", codec="unknown", is_decodable=False),
    TrackInfo(index=0, type="subtitle", codec="ass", fits=frozenset(["matroska"])),
    TrackInfo(index=0, type="subtitle", codec="hdmv_pgs_subtitle", fits=frozenset(["matroska"])),
    TrackInfo(index=0, type="cover", codec="mjpeg"),
    TrackInfo(index=0, type="data", codec="bin_data"),
]


@st.composite
def excerpts(draw):
    tracks = [
        replace(it, index=index) for index, it in enumerate(draw(st.lists(st.sampled_from(TRACKS), max_size=3)), 1)
    ]
    chapters = (Chapter(1, Fraction(0), Fraction(9), {}),) * draw(st.booleans())
    contents = Contents(name="in.mkv", container="matroska", tracks=tuple(tracks), chapters=chapters)
    return Excerpt(contents=contents, is_trimmed=draw(st.booleans()), slow=Fraction(draw(st.sampled_from([1, 1, 2]))))


def plan(excerpt, ending, **options):
    chosen, target = Settings.from_keywords(options, "command", "convert"), Target(Path(f"out{ending}"))
    return plan_tracks(replace(clip(), excerpt=excerpt), chosen, target, Fraction(50), Reasons())


@settings(max_examples=60)
@given(excerpts(), st.sampled_from([".mkv", ".mp4", ".webm", ".ts", ".avi"]), st.sampled_from(["auto", "copy", "flac"]))
def test_only_data_is_left_out_unasked_and_every_cure_works(excerpt, ending, audio):
    try:
        plans = [plan(excerpt, ending, audio=audio)]
    except UsageError as refusal:
        flags = dict(re.findall(r"--(\w+) ([\w,]+)", str(refusal).rpartition("add ")[2]))
        plan(excerpt, ending, **{"audio": audio} | flags)
        plans = [plan(excerpt, other, audio=audio) for other in re.findall(r"write a (\S+) file", str(refusal))]
        plans += [plan(excerpt, ending)] if "leave --audio" in str(refusal) else []
    for made in plans:
        kept = {fate.track.index for fate in made.fates if fate.action != "drop"}
        assert kept == {track.index for track in excerpt.contents.tracks if track.type != "data"}
        assert len(made.chapters) == len(excerpt.contents.chapters)
        for fate in made.fates:
            if fate.track.sounds and fate.encoding:
                assert av.AudioLayout(fate.encoding.layout).nb_channels == fate.track.sounds[-1].channels
