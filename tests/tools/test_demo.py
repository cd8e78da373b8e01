from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.support import psnr
from vstrt.cli.main import run
from vstrt.tools.scene import scene


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    with av.open(path, "r") as container:
        stream = container.streams.video[0]
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(stream)]
        return np.array(frames), stream.guessed_rate, stream.sample_aspect_ratio


def drawn(width, height, phase):
    return (scene(width, height, phase).transpose(1, 2, 0) * 255).round().astype(np.uint8, order="C")


def write_clip(path, width, height, count):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "8"}, width=width, height=height, pix_fmt="yuv444p")
        stream.cctx.sample_aspect_ratio = Fraction(4, 3)
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(drawn(width, height, number / 24), "rgb24")))
        container.mux(stream.encode(None))
    return path


def test_the_scene_loops_without_a_cut():
    assert psnr(scene(96, 54, 1), scene(96, 54, 0)) > 70 > 25 > psnr(scene(96, 54, 0.5), scene(96, 54, 0))


def test_a_clip_comes_out_at_twice_the_rate_and_size(tmp_path, capfd):
    earlier = tmp_path / "vstrt-demo/result.mp4"
    earlier.parent.mkdir()
    earlier.write_text("an earlier run's")
    assert run(["demo", write_clip(tmp_path / "my clip.mp4", 127, 72, 16), "--start", 1, "--backend", "cpu"]) == 0
    folder = tmp_path / "vstrt-demo-2"
    assert str(folder) in capfd.readouterr().out and earlier.read_text() == "an earlier run's"
    assert {path.name for path in folder.iterdir()} == {
        "source.mp4",
        "result.mp4",
        "side-by-side.mp4",
        "comparison.png",
    }

    result, rate, aspect = read(folder / "result.mp4")
    assert (result.shape, rate, aspect) == ((12, 144, 256, 3), 20, Fraction(4, 3))
    truths = [Image.fromarray(drawn(254, 144, (10 + n / 2) / 24)).resize((256, 144)) for n in range(11)]
    blends = result[:-2:2] / 2 + result[2::2] / 2
    assert psnr(result[:11:2], truths[::2], 255) > 27
    assert psnr(result[1:11:2], truths[1::2], 255) > psnr(blends, truths[1::2], 255) + 1

    both, rate, _ = read(folder / "side-by-side.mp4")
    assert (len(both), rate) == (12, 20) and psnr(both[:, -144:, -256:], result, 255) > 33
    assert psnr(both[1::2, -144:, :256], both[::2, -144:, :256], 255) > 40

    with Image.open(folder / "comparison.png") as image:
        picture = np.asarray(image)[-144:]
    assert picture.shape[1] >= 3 * 256
    assert max(psnr(picture[:, -256:], frame, 255) for frame in result[1::2]) > 35


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["missing.mp4"], 1, "does not exist"),
        (["still.mp4"], 1, "needs motion"),
        (["still.mp4", "--start", "9"], 1, "no frame"),
        (["--start", "1"], 2, "needs a file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capfd, arguments, status, words):
    write_clip(tmp_path / "still.mp4", 32, 24, 1)
    assert run(["demo", *arguments]) == status
    error = capfd.readouterr().err
    assert words in error and error.count("vstrt: error:") == 1 and "Traceback" not in error
    assert [path.name for path in tmp_path.iterdir()] == ["still.mp4"]
