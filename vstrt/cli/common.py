"""What commands share: flags made from the declared options, parsers, and reports."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from vstrt.errors import UsageError
from vstrt.options import kinds
from vstrt.options.declare import Group, Option, parsed
from vstrt.options.settings import Settings

JsonFlag = Annotated[bool, typer.Option("--json", help="report as JSON")]


def parse_size(text: str, flag: str = "--size") -> tuple[int, int]:
    """Width and height from `1920x1080`."""
    size: tuple[int, int] = parsed(kinds.SIZE, text, flag)
    return size


def _parameter(option: Option) -> inspect.Parameter:
    kind, names, text = option.kind, option.flag, option.help
    typed: Any = bool if kind.metavar is None else list[str] if kind.repeats else str
    if typed is bool and option.checked(None) is not False:
        names += f"/{option.negated_flag}"
    if option.shown_default and option.default is not False:
        text += f"  [default: {option.shown_default}]"
    flag = typer.Option(names, help=text, metavar=kind.metavar, show_default=False)
    return inspect.Parameter(
        f"flag_{option.name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[typed | None, flag]
    )


def _value(option: Option, given: bool | str | list[str] | None) -> Any:
    return given if given is None or isinstance(given, bool) else parsed(option.kind, given, option.flag)


def typed_flags(context: typer.Context) -> dict[str, list[str]]:
    """By option, the words of the command line that set it."""
    words = {}
    for option in Settings.declared("command"):
        given = context.params.get(f"flag_{option.name}")
        if isinstance(given, bool):
            words[option.name] = [option.flag if given else option.negated_flag]
        elif given:
            texts = [given] if isinstance(given, str) else given
            words[option.name] = [word for text in texts for word in (option.flag, text)]
    return words


def with_options(
    *names: str, unless: Callable[[Option], object] = lambda _: False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn each parameter of a command that is a group of options into a flag for each option, or for those named."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters.values()
        groups = {
            it.name: it.annotation for it in own if isinstance(it.annotation, type) and issubclass(it.annotation, Group)
        }
        options = [each for group in groups.values() for each in group.declared("command") if not unless(each)]
        options = [each for each in options if each.name in names or not names]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name not in groups]
        parameters += map(_parameter, options)

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {each.name: _value(each, arguments.pop(f"flag_{each.name}")) for each in options}
            if given.get("factor") and given.get("fps"):
                raise UsageError("give --factor or --fps, not both")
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
