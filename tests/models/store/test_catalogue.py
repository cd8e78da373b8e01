import json
import re

from tests.support import ROOT
from vstrt.cli.main import run
from vstrt.models.store.catalogue import read_catalogue


def test_every_row_is_complete_and_documented():
    entries, page = read_catalogue().values(), (ROOT / "docs/models.md").read_text("utf-8")
    assert len({entry.file for entry in entries}) == len(entries)
    for entry in entries:
        assert re.fullmatch("[0-9a-f]{64}", entry.sha256)
        assert (entry.scale in (1, 2, 4)) == (entry.role == "upscale")
        name = "rife-4.0" if entry.role == "rife" else entry.name  # One row stands for them all.
        assert entry.role != "rife" or entry.file == entry.name.replace("rife-", "flownet_v") + ".pkl"
        assert re.search(rf"^\|.*`{re.escape(name)}`.*{entry.licence}", page, re.MULTILINE)


def test_the_list_marks_non_commercial_models_and_none_is_a_default(capsys):
    assert run(["models", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["models"]
    restricted = [row for row in rows if row["non_commercial"]]
    assert [row["name"] for row in restricted] == [
        "animejanai-v3.1-balanced",
        "animejanai-v3.1-performance",
        "liveaction-v1-span",
    ]
    assert not any(row["default"] for row in restricted)
    assert run(["models"]) == 0
    assert re.search(r"liveaction-v1-span .* 2x .*\(non-commercial\) +For live action", capsys.readouterr().out)
