"""The README's examples run as they are written."""

import re
import subprocess
import sys
from fractions import Fraction

import av
import pytest

from tests.support import ROOT

BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def example(start):
    (block,) = (block for block in BLOCKS if block.startswith(start))
    return block


def shell(command, folder):
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=folder, check=True, capture_output=True)


def frames(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


@pytest.fixture
def folder(tmp_path):
    shell("ffmpeg -f lavfi -i testsrc2=size=64x48:rate=24:duration=0.5 in.mkv", tmp_path)
    return tmp_path


def test_the_file_example(folder):
    shell(example("vstrt convert"), folder)
    made = frames(folder / "out.mkv")
    assert (len(made), made[0].width) == (30, 256)


def test_the_vapoursynth_example(folder):
    (folder / "script.vpy").write_text(example("# script.vpy"))
    shell(example("vspipe"), folder)
    assert len(frames(folder / "out.hevc")) == 24


def test_the_pyav_example(folder):
    (folder / "frames.py").write_text(example("# frames.py"))
    lines = shell(f"'{sys.executable}' frames.py", folder).stdout.decode().splitlines()
    assert [float(line.split()[0]) for line in lines] == pytest.approx([Fraction(n, 48) for n in range(24)], abs=1e-3)
