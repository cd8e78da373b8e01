import os
import shutil
from contextlib import chdir

import pytest

from tests.media.conftest import models
from tests.media.files import ffmpeg
from tests.tools.compare.support import BROKEN, MODEL, SOURCE, write_clip
from vstrt.cli.main import run

__all__ = ["models"]


@pytest.fixture(scope="package")
def page_file(models, tmp_path_factory):
    """A page of an upscaler, an interpolator and a broken file, all under awkward names."""
    if os.name == "nt":
        pytest.skip("Windows allows no such names")
    folder = tmp_path_factory.mktemp("compare")
    write_clip(folder / SOURCE)
    shutil.copy(models["double"], folder / MODEL)
    (folder / BROKEN).write_text("<html>")
    words = [f"./{SOURCE}", BROKEN, MODEL, models["blend"], "--factor", "4", "--codec", "ffv1", "--backend", "cpu"]
    with chdir(folder):
        assert run(["compare", *words, "-o", "page.html"]) == 0
    return folder / "page.html"


@pytest.fixture(scope="package")
def upright_page(models, tmp_path_factory):
    """A phone's clip taken from 23.976 to 60 frames a second, by a model with a long name."""
    folder = tmp_path_factory.mktemp("upright")
    ffmpeg(f"-f lavfi -i testsrc2=36x64:r=24000/1001:d=1 -c:v ffv1 {folder}/in.mkv")
    model = shutil.copy(models["blend"], folder / "rife_v4.25_lite_fp16_op20_onnxslim.onnx")
    words = ["--fps", "60", "--at", "0.3", "--scene-threshold", "0", "--backend", "cpu", "-o", folder / "page.html"]
    assert run(["compare", folder / "in.mkv", model, *words]) == 0
    return folder / "page.html"
