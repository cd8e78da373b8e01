"""The manual's examples work as they are written, but for small models in place of those that they name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import vapoursynth as vs

from tests.media.files import ffmpeg
from tests.plugin.support import core, save_graph
from tests.support import ROOT
from tests.weights import tiny_compact, tiny_rife
from vstrt.cli.main import make_app, run
from vstrt.models.store.catalogue import read_catalogue
from vstrt.options.recipes import RecipeOptions

PAGES = {page: page.read_text("utf-8") for page in sorted(ROOT.glob("docs/*.md"))}
NAMES = re.compile("|".join(map(re.escape, sorted(read_catalogue(), key=len, reverse=True))))
SOURCES = "in.mkv in.mp4 film.mkv season/1.mkv tape.avi clip.mov loop.gif frames/%04d.png"


def blocks(language):
    """The architecture page has only fragments of the source."""
    found = ((page, re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)) for page, text in PAGES.items())
    return [NAMES.sub("builtin", block) for page, each in found if page.stem != "architecture" for block in each]


COMMANDS = [line for block in blocks("sh") for line in block.splitlines()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in "season", "frames", "photos":
            Path(name).mkdir()
        ffmpeg(f"-f lavfi -i testsrc2=s=64x48:r=2:d=4 {SOURCES} -frames:v 1 photos/photo.jpg")
        shutil.copy("photos/photo.jpg", "photo.heic")  # Images are told apart by content.
        Path("script.vpy").write_text("import vapoursynth as vs\nvs.core.std.BlankClip(length=2).set_output()")
        save_graph(folder / "drunet_color.onnx", 4, 3, lambda g, x: g.channels(x, 0, 3))
        save_graph(folder / "denoise.onnx", 3, 3, lambda g, x: g.op("Relu", x))
        tiny_rife(folder / "flownet.pkl"), tiny_compact(folder / "model.pth")
    return folder


@pytest.fixture(autouse=True)
def in_their_folder(files, monkeypatch):
    monkeypatch.chdir(files)


@pytest.mark.parametrize("line", COMMANDS)
def test_a_conversion_is_planned_and_any_other_command_is_understood(line, capsys):
    program, *words = shlex.split(line.partition(" | ")[0], comments=True)
    assert program == "vstrt"
    if words[0] in ("convert", "inspect"):
        assert run(words + ["--dry-run"] * (words[0] == "convert")) == 0, capsys.readouterr().err
        return
    command = typer.main.get_command(make_app())
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    command.make_context("vstrt", words)


@pytest.mark.parametrize("example", blocks("python"))
def test_a_program_runs(example, capsys):
    source = core.std.BlankClip(format=vs.YUV420P8).std.SetFrameProps(_Matrix=1)
    names = {"vs": vs, "core": core, "clip": source}
    exec(f"import vstrt\n{example}", names)
    Path("out.mkv").unlink(missing_ok=True)
    assert names["clip"] is not source or capsys.readouterr().out


@pytest.mark.parametrize("example", blocks("toml"))
def test_a_recipe_is_read(example):
    Path("example.toml").write_text(example)
    assert RecipeOptions(recipe="example.toml").settings({}).work.upscale


def test_every_link_leads_to_a_file_and_its_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

    pages = [*PAGES, *ROOT.glob("*.md"), ROOT / "models/README.md"]
    links = [
        (page.parent / (name or page.name), anchor)
        for page in pages
        for name, anchor in re.findall(r"]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8"))
    ]
    assert links
    assert [(to, anchor) for to, anchor in links if not to.exists() or (anchor and anchor not in anchors(to))] == []


def test_the_reference_has_every_environment_variable():
    sources = [*ROOT.glob("vstrt/**/*.py"), *ROOT.glob("scripts/*.py"), ROOT / "tests/conftest.py"]
    used = {name for path in sources for name in re.findall(r"\bVSTRT_[A-Z_]+", path.read_text("utf-8"))}
    assert used and [name for name in used if f"`{name}" not in PAGES[ROOT / "docs/options.md"]] == []
