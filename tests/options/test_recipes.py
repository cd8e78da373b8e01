"""`--recipe` and `--save-recipe`, in the commands and in `vstrt.convert`."""

import json
import tomllib
from fractions import Fraction
from pathlib import Path

import pytest

import vstrt
from tests.graphs import doubler, saved
from tests.media.files import ffmpeg
from vstrt.cli.main import run
from vstrt.models.store.catalogue import DEFAULTS, list_models
from vstrt.options.recipes import RecipeOptions
from vstrt.options.settings import Settings

BUILT_IN = ["anime", "film", "tape", "phone"]
TYPED = (
    "--upscale builtin --upscale default --fps 59.94 --start 1:30.5 --tile 64x32 --crop 32:24:0:2 --size 64x48 --dedup "
    "--no-color-fix --crf 18 --preset 10 --encoder-option x265-params=aq-mode=3 --matrix 709 "
    "--vf drawtext=text='\"é\\n'"
)
KEYWORDS = {
    "upscale": ["builtin", "default"], "fps": Fraction(60000, 1001), "start": Fraction(181, 2), "tile": (64, 32),
    "crop": (32, 24, 0, 2), "size": (64, 48), "dedup": True, "color_fix": False, "crf": 18, "preset": "10",
    "encoder_options": {"x265-params": "aq-mode=3"}, "matrix": "709", "vf": "drawtext=text='\"é\\n'",
}  # fmt: skip


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def settings(recipe, **keywords):
    return RecipeOptions(recipe=recipe).settings(keywords)


def written(text):
    Path("r.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "r.toml"


def test_what_is_saved_reads_back_as_the_same_settings():
    assert run(["convert", *TYPED.split(), "--overwrite", "--save-recipe", "typed.toml"]) == 0
    RecipeOptions(save_recipe=Path("called.toml")).settings(KEYWORDS)
    assert settings("typed.toml") == settings("called.toml") == Settings.build(KEYWORDS)
    table = tomllib.loads(Path("typed.toml").read_text("utf-8"))
    assert (table["version"], table["fps"], table["crf"], table["dedup"]) == (1, 59.94, 18, True)


def test_a_recipe_as_people_write_it():
    text = '\ufeffPix_Fmt = "yuv420p"\r\ncrf = "18"\r\nstart = 00:01:30\r\nsize = [64, 48]\r\n'
    text += "[encoder_options]\r\ng = 5\r\n"
    expected = {"pix_fmt": "yuv420p", "crf": 18, "start": 90, "size": "64x48", "encoder_options": {"g": "5"}}
    assert settings(written(text)) == Settings.build(expected)


def test_an_option_overrides_its_key_and_its_rivals():
    recipe = written('fps = 60\ndedup = true\nivtc = true\nupscale = "builtin"\ncrf = 20')
    given = {"factor": 3, "dedup": False, "bob": True, "upscale": "default"}
    assert settings(recipe, **given, crf=None) == Settings.build(given | {"crf": 20})
    line = "convert --recipe r.toml --factor 3 --no-dedup --bob --upscale default --save-recipe both.toml"
    assert run(line.split()) == 0
    assert settings("both.toml") == settings(recipe, **given)


def test_a_recipe_finds_its_files_from_any_folder(monkeypatch, tmp_path):
    for name in "kit/beside.onnx", "apart.onnx":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert (
        run(["convert", "--upscale", "kit/beside.onnx", "--restore", "apart.onnx", "--save-recipe", "kit/r.toml"]) == 0
    )
    Path("kit").rename("moved")
    monkeypatch.chdir("/")
    work = settings(tmp_path / "moved/r.toml").work
    assert [Path(*work.upscale), Path(*work.restore)] == [tmp_path / "moved/beside.onnx", tmp_path / "apart.onnx"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("upscaler = 'x'", "unknown key upscaler; did you mean upscale?"),
        ("[mine]\nfps = 60", "under no [heading]"),
        ("crf = 'low'", "crf in r.toml must be a number, not 'low'"),
        ("crf = true", "crf in r.toml must be a value"),
        ("dedup = 'no'", "dedup in r.toml must be true or false"),
        ("pix-fmt = 'a'\npix_fmt = 'b'", "twice"),
        ("fps = 60\nfactor = 2", "not both"),
        ("overwrite = true", "given with each run"),
        ("# fps = 60", "is empty"),
        ("version = 2", "update vstrt"),
        ("size = 1080p", "is not TOML"),
        ("fps = 60".encode("utf-16"), "save it as UTF-8"),
        (b"#" * (2**20 + 1), "1 MiB"),
    ],
    ids=range(13),
)
def test_a_wrong_recipe_is_refused_with_its_cause(capsys, text, words):
    assert run(["convert", "in.mkv", "out.mkv", "--recipe", written(text)]) == 2
    assert words in capsys.readouterr().err


def test_an_unknown_recipe_names_the_nearest():
    with pytest.raises(vstrt.VstrtError, match=r"did you mean anime\?"):
        vstrt.convert("in.mkv", "out.mkv", recipe="anim")


def test_saving_replaces_only_a_recipe_and_only_when_told():
    Path("in.mkv").write_text("precious")
    lines = "30 in.mkv --overwrite", "30 r.toml", "30 r.toml", "60 r.toml", "50 r.toml --overwrite"
    statuses = [run(["convert", "--fps", fps, "--save-recipe", *rest]) for fps, *rest in map(str.split, lines)]
    assert statuses == [2, 0, 0, 2, 0]
    assert (Path("in.mkv").read_text(), Path("r.toml").read_text()) == ("precious", "version = 1\nfps = 50\n")


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_recipes_models_allow_any_use(name):
    work = settings(name).work.with_defaults()
    used = {DEFAULTS["upscale"] if each == "default" else each for each in (*work.restore, *work.upscale)}
    used |= {DEFAULTS["rife"] if work.rife == "default" else work.rife} - {None}
    assert used and used <= {row["name"] for row in list_models() if not row["non_commercial"]}


def test_convert_and_compare_follow_a_recipe(tmp_path, capsys):
    ffmpeg("-f lavfi -i testsrc2=s=64x48:r=24:d=0.2 in.mkv")
    written(f"upscale = '{saved(doubler(), tmp_path).name}'\nsize = '96x72'\nbackend = 'cpu'\nend = 0.1")
    assert run(["convert", "in.mkv", "out.mkv", "--recipe", "r.toml", "--size", "32x24", "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["width"] == 32
    summary = vstrt.convert("in.mkv", "out.mkv", recipe="r.toml")
    assert (summary.width, summary.frames) == (96, 3)
    assert run(["compare", "in.mkv", "--recipe", "r.toml", "--at", "0"]) == 0
    assert "leaves out the recipe's --end" in capsys.readouterr().err
    assert "--size 96x72" in Path("in-compare.html").read_text("utf-8")
