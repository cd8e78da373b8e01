"""Every front end takes exactly the options that are declared for it."""

import inspect
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction

import pytest
import typer
import vapoursynth as vs

import vstrt
from tests.support import ROOT
from vstrt.cli.main import make_app
from vstrt.conversion.resume.facts import differences
from vstrt.errors import UsageError
from vstrt.options import kinds
from vstrt.options.declare import FILTERS, Group, option, parsed
from vstrt.options.recipes import RecipeOptions
from vstrt.options.settings import Settings
from vstrt.plugin.signatures import GROUPS, SIGNATURES, arguments_of

EVERY = [each for group in GROUPS for each in group.own_options()]


def keywords_of(function):
    *own, rest = inspect.signature(function).parameters.values()
    return sorted([each.name for each in own[1:]] + list(rest.annotation.__args__[0].__annotations__))


def test_the_written_files_are_up_to_date():
    subprocess.run([sys.executable, ROOT / "scripts/write_options.py", "--check"], check=True)


def test_each_name_has_one_meaning_and_each_default_passes_its_check():
    assert len({each.name for each in EVERY}) == len(EVERY)
    assert [each.name for each in EVERY if each.checked(each.default) != each.default] == []


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_and_its_typed_function_take_what_is_declared(name):
    assert getattr(vs.core.vstrt, name).signature == SIGNATURES[name][0]
    assert keywords_of(getattr(vstrt, name)) == sorted(arguments_of(name))


def test_process_and_convert_take_what_is_declared():
    assert keywords_of(vstrt.process) == sorted(each.name for each in Settings.declared("process"))
    parameters = typer.main.get_command(make_app()).commands["convert"].params
    flags = [each.opts[0] for each in parameters if each.opts[0].startswith("--")]
    declared = RecipeOptions.declared("command") + Settings.declared("command")
    assert flags == ["--dry-run", "--json", *(each.flag for each in declared)]


@pytest.mark.parametrize("given", [None, True, False])
def test_a_planned_switch_has_three_states(given):
    settings = Settings.build({"resume": given, "color_fix": given, "upscale": "builtin"})
    assert (settings.resume, settings.work.color_fix) == (given, given)
    assert settings.work.with_defaults().color_fix is bool(given)


def test_an_unknown_keyword_names_the_nearest():
    with pytest.raises(UsageError, match=r"^convert has no option upscaler; did you mean upscale\?$"):
        Settings.from_keywords({"upscaler": "builtin"}, "command", "convert")


def test_a_field_that_is_not_declared_cannot_slip_in():
    @dataclass(frozen=True, kw_only=True)
    class Forgetful(Group):
        declared_here: bool = option(False, kinds.SWITCH, "a switch", shapes=True)
        forgotten: int = 0

    with pytest.raises(KeyError):
        Forgetful()


def test_a_setting_that_a_journal_lacks_counts_as_its_default():
    assert differences({}, {"--dedup": False, "--scale": 1.0, "--encoder-option": None}) == ""
    assert differences({}, {"--scale": 0.5}) == "--scale was 1.0 and is 0.5"


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (kinds.RATE, "59.94", Fraction(60000, 1001)),
        (kinds.RATIO, "59.94", Fraction(5994, 100)),
        (kinds.TIME, "1:01:30.5", Fraction(7381, 2)),
        (kinds.pair(kinds.whole(8)), "64x32", (64, 32)),
        (kinds.repeated(kinds.MODEL), ["a,b.onnx", "c"], ("a,b.onnx", "c")),
        (kinds.ASSIGNMENTS, ["x265-params=aq-mode=3"], {"x265-params": "aq-mode=3"}),
    ],
)
def test_a_flag_is_read(kind, text, value):
    assert parsed(kind, text, "--it") == value == kind.check(value)


@pytest.mark.parametrize("declared", [each for each in EVERY if each.kind.metavar in ("N", "X", "TIME", "N[,N]")])
@pytest.mark.parametrize("text", ["", "nan", "1/0", "many"])
def test_a_wrong_number_is_refused_by_its_flag(declared, text):
    with pytest.raises(UsageError, match=f"^{declared.flag} must be .*, not '{text}'$"):
        parsed(declared.kind, text, declared.flag)
