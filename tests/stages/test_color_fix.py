import numpy as np
import pytest
from evaluation import fixes, scenes
from evaluation.common import read, run

from tests.graphs import doubler, noise, saved
from vstrt.stages.color_fix import fix_colour


def enlarged(image, scale):
    return image.repeat(scale, 1).repeat(scale, 2)


def test_a_real_upscalers_shift_falls_under_half_a_level(assets):
    frames = [read(assets / "carphone.mp4", slice(1))[0][48:96, 64:112]]
    work = {"upscale": assets / "realesr-animevideov3.safetensors", "backend": "cpu"}
    assert fixes.colour(frames, **work)["levels"] > 1.5
    assert fixes.colour(frames, color_fix=True, **work)["levels"] < 0.5


@pytest.mark.parametrize("edge", [32, 33, 34])
def test_a_gain_is_undone_with_no_halo_at_an_edge(edge):
    source = np.full((3, 16, 64), 0.05, np.float32)
    source[..., edge:] = 0.9
    truth = enlarged(source, 2)
    assert np.abs(fix_colour(source, 0.96 * truth) - truth).max() < 1 / 255  # It was 9 levels off.


def test_detail_that_the_model_adds_is_kept():
    source, detail = 0.5 + 0.2 * noise(3, 9, 13), np.resize(np.float32([0.1, -0.1]), (3, 18, 26))
    made = enlarged(source, 2) + detail
    np.testing.assert_allclose(fix_colour(source, made + 0.03), made, atol=1e-4)


def test_tiles_leave_no_seam(tmp_path):
    frames = [scenes.landscape()[100:150, :70] / np.float32(255)]
    work = {"upscale": saved(doubler(), tmp_path), "color_fix": True, "backend": "cpu"}
    np.testing.assert_allclose(run(frames, tile=24, **work), run(frames, **work), atol=1e-5)


def test_it_warns_where_it_has_nothing_to_do(blend, caplog):
    assert len(run([np.zeros((16, 16, 3), np.uint8)] * 2, rife=blend, color_fix=True, backend="cpu")) == 4
    assert "color_fix does nothing" in caplog.text
