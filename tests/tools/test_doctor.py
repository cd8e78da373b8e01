import json
import os
import sys

import pytest

from tests.conftest import has_gpu
from vstrt.cli.main import run
from vstrt.tools.player import examine_mpv


@pytest.mark.skipif(has_gpu(), reason="shows a machine with no GPU")
def test_doctor_says_what_works_and_how_to_mend_the_rest(capsys, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setattr("vstrt.tools.doctor.examine_mpv", lambda advice: "not asked")  # This machine may have one.
    monkeypatch.setenv("VSTRT_MODELS", str(tmp_path / "missing"))
    assert run(["doctor", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["gpus"], report["auto_backend"], report["vapoursynth"]["plugin"]) == ([], "cpu", True)
    assert [backend["works"] for backend in report["backends"]] == [False, False, True]
    assert report["versions"]["onnxruntime"] in report["backends"][2]["detail"]
    for subject, line in zip(["no GPU", "set VSTRT_CACHE", "VSTRT_MODELS"], report["advice"], strict=True):
        assert subject in line


@pytest.mark.gpu
def test_doctor_finds_the_gpu(capsys, monkeypatch):
    monkeypatch.delenv("VSTRT_FORM", raising=False)
    assert run(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["gpus"] and report["auto_backend"].startswith("tensorrt"), report
    assert list(report["nvenc"]) == ["h264_nvenc", "hevc_nvenc", "av1_nvenc"]
    assert len(report["forms"]) == 2
    assert all(row["precision"] == "fp16" and "ms fused" in row["detail"] for row in report["forms"]), report


PLAYER = """
import sys, vapoursynth as vs
exec(open(sys.argv[1].partition("file=")[2]).read(), {"video_in": vs.core.std.BlankClip()})
"""


@pytest.mark.skipif(os.name == "nt", reason="needs a script that runs as a program")
@pytest.mark.parametrize(
    ("mpv", "finding", "needs_advice"),
    [
        (None, "not on PATH", False),
        (PLAYER, f"finds the plugin in {sys.prefix}", False),
        ("print('Error parsing option vf (option parameter could not be parsed)')", "built without VapourSynth", False),
        ("print('[vapoursynth] Could not initialize VapourSynth scripting.')", "cannot start VapourSynth", True),
    ],
    ids=["missing", "works", "no-filter", "no-library"],
)
def test_doctor_asks_mpv_for_the_plugin(mpv, finding, needs_advice, tmp_path, monkeypatch):
    """The stand-ins answer as mpv 0.41 does."""
    monkeypatch.setenv("PATH", str(tmp_path))
    if mpv:
        (tmp_path / "mpv").write_text(f"#!{sys.executable}\n{mpv}")
        (tmp_path / "mpv").chmod(0o755)
    advice = []
    assert examine_mpv(advice) == finding
    assert bool(advice) == needs_advice
