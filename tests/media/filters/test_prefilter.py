from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.filters.footage import VIDEO, pan, pulldown, telecined, timed
from vstrt.errors import UsageError
from vstrt.media.filters.chain import STATELESS, WINDOWS, Filter, parse
from vstrt.media.filters.graph import with_palette
from vstrt.media.filters.prefilter import Prefilter
from vstrt.options.remaster import PrefilterOptions

ANCHOR = Fraction(7, 5)
SOURCE = timed(telecined(pan(160, 32, 32), "tff", pulldown(160)[:148] + pulldown(160)[150:]), VIDEO, ANCHOR)
ARGUMENTS = {
    "colorspace": "all=bt709:iall=bt601-6-625", "format": "gray", "fps": "12", "setdar": "2", "scale": "16:16",
    "hue": "h=90*t", "drawbox": "t*4:0:8:8",
}  # fmt: skip
NEED_FILES = {"ass", "subtitles", "removelogo"}


def prefilter(aspect=Fraction(1), **options):
    return Prefilter(PrefilterOptions.build(options), SOURCE[0].frame, VIDEO, ANCHOR, sample_aspect=aspect)


def contents(frames, since):
    return [(it.time, it.duration, it.frame.to_ndarray(format="rgb24").tobytes()) for it in frames if it.time >= since]


def assert_late_start_changes_nothing(each, source, time):
    seconds, frames = each.lead(1)
    skipped = sum(it.time < time - seconds for it in source) - frames
    assert skipped > 0
    assert not each.stateful
    assert contents(each(iter(source[skipped:])), time) == contents(each(iter(source)), time) != []


@pytest.mark.parametrize("options", [{"ivtc": True}, {"bob": True}, {"ivtc": True, "vf": "fps=10"}, {"vf": "fps=50"}])
def test_a_reading_may_begin_anywhere(options):
    each, source = prefilter(**options), SOURCE[80:165]
    for late in range(66, 71):
        assert_late_start_changes_nothing(each, source, source[late].time)
    times = [it.time for it in each(iter(SOURCE[:40]))]
    assert each.times([it.time for it in SOURCE[:40]], ANCHOR)[: len(times) - 2] == times[:-2]


def test_every_filter_that_is_called_stateless_is():
    for name in sorted({*STATELESS, *WINDOWS} - NEED_FILES):
        source = SOURCE if name in WINDOWS else SOURCE[:4]
        assert_late_start_changes_nothing(
            prefilter(vf=f"{name}={ARGUMENTS.get(name, '')}"), source, source[-2 - 4 * (name in WINDOWS)].time
        )


@pytest.mark.parametrize(
    "chain", ["tmix", "framestep=2", "hflip,hue=h=n", "crop=8:8:random(1)*8", "gblur=enable='gt(n,3)'", "fps=5:0"]
)
def test_other_filters_are_taken_to_keep_state(chain):
    assert prefilter(vf=chain).stateful == chain.removeprefix("hflip,").partition("=")[0]


@pytest.mark.parametrize(
    ("chain", "rate", "aspect"),
    [
        ("hflip", "30000/1001", "32/27"),
        ("scale=64:32", "30000/1001", "16/27"),
        ("setsar=10/11", "30000/1001", "10/11"),
        ("transpose,fps=24000/1001", "24000/1001", "27/32"),
        ("framestep=3", "10000/1001", "32/27"),
        ("yadif=1", "60000/1001", "32/27"),
        ("fieldmatch,decimate", "24000/1001", "32/27"),
    ],
)
def test_a_chain_may_change_rate_and_shape(chain, rate, aspect):
    each = prefilter(Fraction(32, 27), vf=chain)
    assert (1 / each.period, each.sample_aspect) == (Fraction(rate), Fraction(aspect))
    times = np.array([float(it.time - ANCHOR) for it in each(iter(SOURCE[:30]))])
    assert times == pytest.approx(np.arange(len(times)) * float(each.period), abs=1e-4)
    assert times[-1] + each.period == pytest.approx(30 * VIDEO, abs=float(each.period) / 2)


@pytest.mark.parametrize("pix_fmt", ["pal8", "bgr24", "uyvy422"])
def test_fields_of_any_format_are_woven(pix_fmt):
    def coded(pictures):
        gray = [av.VideoFrame.from_ndarray(picture, "gray") for picture in pictures]
        return [with_palette(it) if pix_fmt == "pal8" else it.reformat(format=pix_fmt) for it in gray]

    film = [picture // 16 * 16 for picture in pan(8)]
    source = timed(coded(telecined(film, "tff")), VIDEO)
    result = Prefilter(PrefilterOptions(ivtc=True), source[0].frame, VIDEO, Fraction(0))(iter(source))
    assert np.array_equal(
        [it.frame.to_ndarray(format="rgb24") for it in result], [it.to_ndarray(format="rgb24") for it in coded(film)]
    )


def test_a_very_low_rate():
    assert prefilter(vf="fps=1/60").period == 60


def test_quoting_is_ffmpegs():
    assert parse(r" hue@a=h='mod(t,2)' , crop=min(iw\,8):8,hflip") == [
        Filter("hue", "h=mod(t,2)"), Filter("crop", "min(iw,8):8"), Filter("hflip", ""),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vf": "unsharpp"}, "try unsharp"),
        ({"vf": "scale=nonsense=1"}, "nonsense"),
        ({"vf": "crop=99:99"}, "too big"),
        ({"vf": "split[a][b];[a][b]hstack"}, "one chain"),
        ({"vf": "overlay"}, "overlay does not"),
        ({"vf": "volume=2"}, "volume does not"),
        ({"vf": "hue=h='1"}, "open quote"),
        ({"vf": "fps=0"}, "rate above 0"),
        ({"vf": "hflip,"}, "no name"),
        ({"vf": ""}, "no name"),
        ({"crop": "16:16:20:0"}, "which is 32x32"),
        ({"crop": "16:16:3:5"}, "give 16:16:2:4"),
        ({"crop": "16:16:0:0,hflip"}, "width:height:left:top"),
        ({"crop": "auto"}, "needs a file"),
        ({"ivtc": True, "bob": True}, "not both"),
    ],
)
def test_what_is_wrong_is_refused_before_any_frame(options, message):
    with pytest.raises(UsageError, match=message):
        prefilter(**options)
