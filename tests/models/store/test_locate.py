"""Names, paths and defaults, offline."""

import logging

import pytest

from tests.weights import tiny_rife
from vstrt.errors import UsageError, VstrtError
from vstrt.models.loading import open_model
from vstrt.models.store.locate import find_model


@pytest.fixture(autouse=True)
def empty_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def test_paths_are_absolute_and_the_users_folder_is_first(tmp_path, monkeypatch):
    here = tiny_rife(tmp_path / "mine.pkl")
    assert find_model("mine.pkl", "rife") == find_model(here, "rife") == here
    (tmp_path / "own").mkdir()
    there = tiny_rife(tmp_path / "own/mine.pkl")
    monkeypatch.setenv("VSTRT_MODELS", "own")
    assert find_model("mine.pkl", "rife") == there
    assert find_model("./mine.pkl", "rife") == find_model(here, "rife") == here


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone/x.pth", r"x\.pth does not exist; check the path"), ("rife4.25", r"did you mean rife-4\.25\?")],
)
def test_missing_model(name, message):
    with pytest.raises(VstrtError, match=message):
        find_model(name, "rife")


@pytest.mark.parametrize("engine", ["", 3, "realesr-animevideov3"])
def test_wrong_use(engine):
    with pytest.raises(UsageError, match=r"a name or a path|a model for upscaling, not interpolation"):
        find_model(engine, "rife")


@pytest.mark.parametrize("folder", [None, "own"])
def test_named_model_is_never_replaced_and_the_error_says_where_to_put_it(tmp_path, monkeypatch, folder):
    if folder:
        monkeypatch.setenv("VSTRT_MODELS", folder)
    with pytest.raises(VstrtError) as caught:
        find_model("rife-4.25", "rife")
    url = "https://github.com/HolyWu/vs-rife/releases/download/model/flownet_v4.25.pkl"
    assert "flownet_v4.25.pkl is not on this machine, and VSTRT_OFFLINE" in str(caught.value)
    assert f"download {url} and put it in {tmp_path / (folder or 'cache/models')}" in str(caught.value)


@pytest.mark.parametrize(
    ("role", "default", "kind", "scale"),
    [("rife", "rife-4.25", "rife", 1), ("upscale", "realesr-general-x4v3", "image", 2)],
)
def test_default_falls_back_loudly_and_builtin_is_quiet(caplog, role, default, kind, scale):
    builtin = find_model("builtin", role)
    about = open_model(builtin).description
    assert (about.kind, about.scale) == (kind, scale)
    assert not caplog.records

    assert find_model(None, role) == builtin
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert all(part in record.message for part in (default, "BUILT-IN MODEL", "https://"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("animevideov3", "realesr-animevideov3"),
        ("4.26", "rife-4.26"),
        ("RIFE_v4.6", "rife-4.6"),
        ("mine", "2x_Mine.onnx"),
    ],
)
def test_an_unknown_model_names_the_nearest(tmp_path, typed, meant):
    (tmp_path / "2x_Mine.onnx").touch()
    with pytest.raises(VstrtError, match=f"did you mean {meant}"):
        find_model(typed, "upscale")
