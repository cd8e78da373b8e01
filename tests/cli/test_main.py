import re
import subprocess
import sys

import pytest

from vstrt.cli import progress
from vstrt.cli.main import COMMANDS, run


def test_help_lists_every_command_and_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "vstrt", "--help"], capture_output=True, text=True)
    assert done.returncode == 0
    assert all(name in done.stdout for name in COMMANDS)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"av", "numpy", "onnx", "onnxruntime", "vapoursynth"}


@pytest.mark.parametrize("line", ["frobnicate", "convert", "convert a b --retries few", "convert a b --backend tpu"])
def test_wrong_use_is_one_line_and_status_2(capsys, line):
    assert run(line.split()) == 2
    out, log = capsys.readouterr()
    assert (out, len(log.splitlines())) == ("", 1)


def test_progress_gives_the_rate_and_the_time_left_of_this_run(monkeypatch, caplog):
    now = 0
    monkeypatch.setattr(progress, "monotonic", lambda: now)
    with caplog.at_level("INFO", "vstrt"), progress.progress_bar() as tell:
        tell(3000, 6000)
        now = 100
        tell(3600, 6000)
    assert caplog.messages == ["60%, 3600 frames, 6.0 fps, 0:06:40 left"]


def test_converts_help_begins_with_examples_and_groups_its_flags(capsys):
    assert run(["convert", "--help"]) == 0
    start, *sections = re.split(r"\n\n(?=\w.*:\n)", capsys.readouterr().out)
    assert "\n  vstrt convert in.mp4 out.mp4 --fps 60\n" in start
    sections = dict(each.split(":\n", 1) for each in sections)
    assert "--fps X" in sections["Interpolation"] and "--[no-]dedup" in sections["Interpolation"]
    assert "--crf X" in sections["Encoding"]
