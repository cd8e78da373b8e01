"""Writes what cannot read the declared options as it runs: options/keywords.py, and the tables of docs/options.md.

Run it after changing an option. With --check it writes nothing, and fails if a file is out of date.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from vstrt.options.declare import EVERYWHERE, FILTERS, Group, Option, Topic
from vstrt.options.recipes import RecipeOptions
from vstrt.options.settings import Settings, Work
from vstrt.plugin.signatures import GROUPS, arguments_of

ROOT = Path(__file__).resolve().parent.parent

_OWN_PARAMETERS = {  # These are spelt out in the typed functions, which take the rest as `**options`.
    "RIFE": {"engine"},
    "Upscale": {"engine"},
    "Enhance": {"rife", "upscale"},
    "Model": {"engine", "flexible_output_prop"},
    "Deinterlace": {"engine", "tff"},
    "process": {"rife", "upscale", "factor", "fps", "size"},
    "convert": set[str](),
}
_IMPORTS = {"Mapping, Sequence": "collections.abc", "Fraction": "fractions", "PathLike": "os"}


def _members(front_end: str, options: Mapping[str, Option]) -> list[str]:
    return [
        f"    {name}: {each.kind.hint}{' | None' if each.checked(None) is None else ''}\n"
        for name, each in options.items()
        if name not in _OWN_PARAMETERS[front_end]
    ]


def _typed_dicts(members: dict[str, list[str]]) -> Iterator[str]:
    """A class for each, which inherits from the earlier ones whose members it has."""
    written: dict[str, set[str]] = {}
    for name, lines in members.items():
        within = {base: its for base, its in written.items() if its <= set(lines)}
        bases = [base for base, its in within.items() if not any(its < other for other in within.values())]
        own = [line for line in lines if not any(line in its for its in within.values())]
        yield f"\n\nclass {name}({', '.join(bases) or 'TypedDict'}, total=False):\n" + ("".join(own) or "    pass\n")
        written |= {name: set(lines)} if own else {}


def keywords() -> str:
    takers: dict[str, Mapping[str, Option]] = {name: arguments_of(name) for name in FILTERS}
    takers["process"] = {each.name: each for each in Work.declared("process")}
    takers["convert"] = {each.name: each for each in RecipeOptions.declared("command") + Settings.declared("command")}
    members = {f"{name.capitalize()}Keywords": _members(name, options) for name, options in takers.items()}
    common = [line for line in members["RifeKeywords"] if all(line in each for each in members.values())]
    classes = "".join(_typed_dicts({"_CommonKeywords": common} | members))
    return (
        '"""The options as keyword arguments, for type checkers. Written by scripts/write_options.py."""\n\n'
        + "".join(f"from {module} import {name}\n" for name, module in _IMPORTS.items())
        + "from typing import Literal, SupportsInt, TypedDict\n"
        + classes
    )


def _row(option: Option) -> str:
    name = option.flag if set(option.front_ends) == {"command"} else option.name
    names = ["convert" if each == "command" else each for each in EVERYWHERE if each in option.front_ends]
    takers = "all" if len(names) == len(EVERYWHERE) else ", ".join(names)
    default = "" if option.default is False else option.shown_default and f" (`{option.shown_default}`)"
    may_change = "†" if (not option.shapes or option.topic == Topic.TRACKS) and "command" in option.front_ends else ""
    return f"| `{name}`{may_change} | {takers} | {option.help.replace('|', '&#124;')}{default} |\n"


def reference(page: str) -> str:
    """Each topic's table follows a comment with its name."""
    groups: list[type[Group]] = [RecipeOptions, *GROUPS]
    every = [each for group in groups for each in group.own_options()]
    tables = {topic.name: [each for each in every if each.topic == topic] for topic in Topic}
    head = "\n| Option | For | Meaning (default) |\n|---|---|---|\n"
    return re.sub(
        r"(<!-- (\w+) -->\n)(\n(\|.*\n)+)?", lambda at: at[1] + head + "".join(map(_row, tables[at[2]])), page
    )


def main() -> None:
    page = ROOT / "docs/options.md"
    for path, text in (ROOT / "vstrt/options/keywords.py", keywords()), (page, reference(page.read_text("utf-8"))):
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8", newline="\n")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path.relative_to(ROOT)} is out of date; run scripts/write_options.py")


if __name__ == "__main__":
    main()
