import pytest

from vstrt.errors import VstrtError
from vstrt.frames.colour import Colour
from vstrt.frames.format import FrameFormat
from vstrt.frames.guess import ColourReader


@pytest.mark.parametrize(("size", "matrix"), [((720, 576), "601"), ((1280, 536), "709"), ((608, 1080), "709")])
def test_an_untagged_clip_is_guessed_by_size_and_logged_once(size, matrix, caplog):
    reader = ColourReader(FrameFormat(*size))
    assert {reader.read(code, None, None) for code in (None, 2, None)} == {Colour(matrix)}
    assert len(caplog.messages) == 1


def test_tags_are_read_and_can_be_overridden(caplog):
    form = FrameFormat(64, 64)
    assert ColourReader(form).read(9, True, 2) == Colour("2020", True, 2)
    assert ColourReader(form, "709").read(8, False, 17) == Colour("709")
    assert ColourReader(FrameFormat(64, 64, "rgb")).read(0, None, None).full_range
    assert not caplog.messages
    with pytest.raises(VstrtError, match="code 14"):
        ColourReader(form).read(14, None, None)
