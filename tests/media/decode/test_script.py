"""`convert` on a VapourSynth script."""

import gc
from fractions import Fraction
from pathlib import Path

import av
import psutil
import pytest

import vstrt
from vstrt.media.pixels import Layout

HEAD = "import vapoursynth as vs\nblank = lambda **more: vs.core.std.BlankClip(width=64, height=48, **more)\n"


@pytest.fixture
def converted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(text, **options):
        Path("work").mkdir()
        Path("work/beside.txt").write_text("100")
        Path("work/in [ü].vpy").write_text(HEAD + text, "utf-8")
        vstrt.convert("work/in [ü].vpy", "out.mkv", factor=1, codec="ffv1", **options)
        with av.open("out.mkv") as made:
            return made.streams.video[0].guessed_rate, made.streams.video[0].sample_aspect_ratio, list(made.decode())

    return call


def samples(frame):
    return [plane[0, 0] for plane in Layout.nearest(frame.format.name, frame.width, frame.height).planes(frame)]


def test_frames_keep_their_samples_rate_and_tags_whatever_the_script_prints(converted):
    rate, aspect, frames = converted(
        "print('indexing')\nlevel = int(open('beside.txt').read())\n"
        "clip = blank(format=vs.YUV420P10, length=30, fpsnum=24000, fpsden=1001, color=[level, 600, 300])\n"
        "clip.std.SetFrameProps(_Matrix=9, _Transfer=16, _Primaries=9, _Range=1, _SARNum=32, _SARDen=27).set_output()"
    )
    last = frames[-1]
    assert (Fraction(rate.num, rate.den), Fraction(aspect.num, aspect.den)) == (Fraction(24000, 1001), Fraction(32, 27))
    assert (len(frames), last.format.name, samples(last)) == (30, "yuv420p10le", [100, 600, 300])
    assert (last.colorspace, last.color_trc, last.color_primaries, last.color_range) == (9, 16, 9, 2)


def test_floats_alpha_and_a_variable_rate(converted):
    *_, frames = converted(
        "part = lambda fps: blank(format=vs.RGBH, length=2, fpsnum=fps, color=[1, 0.5, 0])\n"
        "(part(10) + part(50)).set_output(alpha=blank(format=vs.GRAYH, length=4, color=0.25))"
    )
    assert [frame.time for frame in frames] == [0, 0.1, 0.2, 0.22]
    assert samples(frames[0]) == pytest.approx([65535, 32768, 0, 16384], abs=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("vs.core.nothing.Source()", r"AttributeError: .*nothing.* \(line 3\)"),
        ("blank()", "no video as output 0"),
        ("clip = blank(length=40)\nclip.std.FrameEval(lambda n: clip if n < 30 else 1 / 0).set_output()", "by zero"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_no_output(converted, text, words):
    with pytest.raises(vstrt.VstrtError, match=rf"vpy failed: .*{words}"):
        converted(text)
    assert [each.name for each in Path().iterdir()] == ["work"]


def test_a_script_that_is_not_read_to_its_end_is_ended(converted):
    assert len(converted("blank(length=10**6).set_output()", end=0.5)[2]) == 12
    gc.collect()
    assert not [each for each in psutil.Process().children() if "vstrt.media.decode.script" in each.cmdline()]
