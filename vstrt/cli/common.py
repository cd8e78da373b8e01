"""What commands share: flags made from the declared options, parsers, and reports."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vstrt.options import kinds
from vstrt.options.declare import Group, Option, parsed
from vstrt.options.recipes import RecipeOptions

JsonFlag = Annotated[bool, typer.Option("--json", help="report as JSON")]


class GroupedHelp(TyperCommand):
    """A command whose help lists the flags under their topics, as plain text."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for each in self.get_params(ctx):
            if record := each.get_help_record(ctx):
                heading = getattr(each, "rich_help_panel", None) or f"{each.param_type_name.title()}s"
                sections.setdefault(heading, []).append(
                    (re.sub(r"--(\S+) / --no-\1", r"--[no-]\1", record[0]), record[1])
                )
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def parse_size(text: str, flag: str = "--size") -> tuple[int, int]:
    """Width and height from `1920x1080`."""
    size: tuple[int, int] = parsed(kinds.SIZE, text, flag)
    return size


def _parameter(option: Option) -> inspect.Parameter:
    kind, names, text = option.kind, option.flag, option.help
    typed: Any = bool if kind.metavar is None else list[str] if kind.repeats else str
    if typed is bool:
        names += f"/{option.negated_flag}"
    if option.shown_default and option.default is not False:
        text += f"  [default: {option.shown_default}]"
    flag = typer.Option(names, help=text, metavar=kind.metavar, show_default=False, rich_help_panel=option.topic)
    return inspect.Parameter(
        f"flag_{option.name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[typed | None, flag]
    )


def with_options(
    *names: str, unless: Callable[[Option], object] = lambda _: False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn each parameter of a command that is a group of options into a flag for each option, or for those named.

    A parameter called `flags` gets them as they were typed, with those of any recipe.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters.values()
        groups = {
            it.name: it.annotation for it in own if isinstance(it.annotation, type) and issubclass(it.annotation, Group)
        }
        options = [each for group in groups.values() for each in group.declared("command") if not unless(each)]
        options = [each for each in options if each.name in names or not names]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name not in (*groups, "flags")]
        parameters += map(_parameter, options)

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            flags = {each.name: typed for each in options if (typed := arguments.pop(f"flag_{each.name}")) is not None}
            flags = RecipeOptions.build(flags).beneath(flags) | flags
            given = {each.name: each.parsed(flags[each.name]) for each in options if each.name in flags}
            if any(each.name == "flags" for each in own):
                arguments["flags"] = flags
            command(**arguments, **{name: group.build(given) for name, group in groups.items()})

        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value)) or "none"
    return str(value)


def _table(rows: Sequence[Mapping[str, object]]) -> Iterator[str]:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[key.replace("_", " ") for key in columns], *([_cell(row.get(key)) for key in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


def _lines(data: Mapping[str, object]) -> Iterator[str]:
    width = max(map(len, data), default=0)
    for key, value in data.items():
        label = key.replace("_", " ")
        if value and isinstance(value, Mapping):
            inner = _lines(value)
        elif value and isinstance(value, list | tuple) and isinstance(value[0], Mapping):
            inner = _table(value)
        else:
            yield f"{label:{width}}  {_cell(value or None if isinstance(value, Mapping) else value)}"
            continue
        yield label
        yield from (f"  {line}" for line in inner)


def report(data: Mapping[str, object], as_json: bool) -> None:
    """Print to standard output. As text, a mapping is an indented section and a list of mappings is a table."""
    print(json.dumps(data, indent=2, default=str) if as_json else "\n".join(_lines(data)))
