import re
from dataclasses import fields

import pytest
import vapoursynth as vs

from tests.plugin.support import core, save_graph
from tests.support import ROOT
from vstrt.options import RifeOptions, RunOptions


def row(option):
    default = option.default[0] if isinstance(option.default, tuple) else option.default
    text = option.metadata["help"]
    return f"| `{option.name}` | {'' if default is None else f'`{default}`'} | {text} |"


def test_the_reference_lists_each_option_as_it_is_declared():
    lines = (ROOT / "docs/options.md").read_text(encoding="utf-8").splitlines()
    assert [row(option) for option in fields(RifeOptions) + fields(RunOptions) if row(option) not in lines] == []


@pytest.mark.parametrize("page", ["vapoursynth.md", "migrating.md"])
def test_the_examples_make_clips(page, rife, compact, tmp_path, monkeypatch):
    """Small models stand in for the files that the examples name."""
    save_graph(tmp_path / "drunet_color.onnx", 4, 3, lambda g, x: g.channels(x, 0, 3))
    (tmp_path / "flownet.pkl").write_bytes(rife.read_bytes())
    (tmp_path / "model.pth").write_bytes(compact.read_bytes())
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        source = core.std.BlankClip(format=vs.YUV420P8).std.SetFrameProps(_Matrix=1)
        names = {"vs": vs, "core": core, "clip": source}
        exec(example, names)
        assert names["clip"] is not source
