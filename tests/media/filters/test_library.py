"""The same things as keywords of `vstrt.process`."""

from fractions import Fraction

import numpy as np
import pytest

import vstrt
from tests.media.filters.footage import FILM, VIDEO, frame_of, interlaced, luma, pan, shown, telecined


def stamped(pictures, period):
    """As Matroska has them, in milliseconds."""
    frames = list(map(frame_of, pictures))
    for number, frame in enumerate(frames):
        frame.time_base, frame.pts = Fraction(1, 1000), round(1000 * number * period)
    return frames


def processed(frames, **options):
    with vstrt.process(frames, backend="cpu", **options) as results:
        return list(results)


@pytest.mark.parametrize("source_fps", [None, 29.97])
def test_film_is_recovered_and_cropped_and_the_callers_frames_are_left_alone(source_fps):
    frames = stamped(telecined(pan(20), "bff"), VIDEO)
    results = processed(frames, ivtc=True, crop=(64, 32, 2, 4), vf="hflip", factor=1, source_fps=source_fps)
    assert np.array_equal(list(map(luma, results)), [picture[4:36, 65:1:-1] for picture in pan(20)])
    assert [frame.time for frame in results] == pytest.approx(np.arange(20) * float(FILM), abs=1e-3)
    assert [frame.pts for frame in frames] == [round(1000 * number * VIDEO) for number in range(25)]


def test_bob():
    results = processed(stamped(interlaced(pan(12), "bff"), Fraction(1, 25)), bob=True, field_order="bff", factor=1)
    assert [shown(luma(frame), pan(12)) for frame in results] == [(number, number) for number in range(12)]
    assert [frame.time for frame in results] == pytest.approx(np.arange(12) / 50)


def test_a_slow_loop_at_a_named_size(models):
    levels = [np.full((18, 32), level, np.uint8) for level in (40, 100, 220)]
    options = {"rife": models["blend"], "slow": 2, "loop": True, "size": "x36", "scene_threshold": 0}
    arrays, frames = (
        processed(levels, **options),
        processed(stamped([it[:16] for it in levels], Fraction(1, 10)), **options),
    )
    assert {array.shape for array in arrays} == {(36, 64)}
    for pictures in arrays, map(luma, frames):
        assert [picture[0, 0] for picture in pictures] == pytest.approx([40, 70, 100, 160, 220, 130], abs=1)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 10)


def test_arrays_are_cropped_and_need_no_interpolator_at_their_own_rate():
    results = processed(pan(3), crop="10:8:1:3", rife="missing.onnx", fps=24, source_fps=24)
    assert np.array_equal(results, [picture[3:11, 1:11] for picture in pan(3)])


def test_what_makes_no_sense_is_refused():
    for frames, options, message in (
        (pan(2), {"bob": True}, "PyAV frames"),
        (pan(2), {"crop": (100, 8, 0, 0)}, "96x64"),
        ([], {"crop": "auto"}, "needs a file"),
        ([], {"vf": "nonsense"}, "no such filter"),
    ):
        with pytest.raises(vstrt.VstrtError, match=message):
            processed(frames, **options)
    with pytest.raises(vstrt.VstrtError, match="no option slow"):
        vstrt.between(*pan(2), slow=2)
