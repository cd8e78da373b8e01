"""A program that was written against the release keeps working."""

import json
import re

import pytest
import vapoursynth as vs

from tests.promises.surface import surface
from tests.support import RELEASED

THEN, NOW = json.loads((RELEASED / "surface.json").read_text()), surface()


def test_the_names_stay():
    assert set(THEN["names"]) <= set(NOW["names"])
    assert NOW["counters"][: len(THEN["counters"])] == THEN["counters"]


@pytest.mark.parametrize("name", THEN["functions"])
def test_a_function_keeps_its_parameters_their_places_and_their_defaults(name):
    then, now = THEN["functions"][name], NOW["functions"][name]
    assert now["positional"][: len(then["positional"])] == then["positional"]
    assert now["keywords"].items() >= then["keywords"].items()
    assert {key for key, default in now["keywords"].items() if default == "required"} <= then["keywords"].keys()


@pytest.mark.parametrize("name", THEN["filters"])
def test_a_filter_keeps_its_arguments_in_their_places(name):
    """As VapourSynth has them. One value may widen to a list, which takes one value too."""
    function, (then, gives) = getattr(vs.core.vstrt, name), THEN["filters"][name]
    now = function.signature.split(";")[:-1]
    assert len(now) >= len(then)
    assert [old for old, new in zip(then, now, strict=False) if old not in (new, re.sub(r"\[\]", "", new))] == []
    assert all(":opt" in new for new in now[len(then) :])
    assert re.fullmatch(rf"{re.escape(gives)}(\w+:\w+:opt;)*", function.return_signature)


@pytest.mark.parametrize("name", THEN["commands"])
def test_a_command_keeps_its_arguments_and_its_flags(name):
    """Help lists flags by topic. Their order means nothing on a command line."""
    then, now = THEN["commands"][name], NOW["commands"][name]
    assert sum(now["arguments"]) <= sum(then["arguments"])
    assert len(now["arguments"]) >= len(then["arguments"])
    # A flag may widen: a value to a repeated one, and a switch to one with a negation.
    narrowed = {flag: re.sub(r" --no-[\w-]+", "", flag).replace("repeated", "value") for flag in now["flags"]}
    flags = [flag if flag in then["flags"] else narrowed[flag] for flag in now["flags"]]
    assert sorted(flag for flag in flags if flag in then["flags"] or "required" in flag) == sorted(then["flags"])
