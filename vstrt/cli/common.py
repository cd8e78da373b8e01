"""What commands share: flags made from the declared options, parsers, and reports."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import Field, fields
from fractions import Fraction
from typing import Annotated, Any

import typer

from vstrt.errors import UsageError
from vstrt.options import RifeOptions, RunOptions

JsonFlag = Annotated[bool, typer.Option("--json", help="report as JSON")]

# Each of these is one flag for a `_num` and a `_den` field.
_FRACTIONS = {
    "factor": "output frames per source frame, such as 2, 2.5 or 5/2",
    "fps": "target rate in place of a factor, such as 60, 59.94 or 60000/1001",
}
_NTSC_RATES = [Fraction(whole * 1000, 1001) for whole in (24, 30, 48, 60, 120, 240)]
_PLAIN_TYPES = {"int": (int, "N"), "float": (float, "X"), "data": (str, "NAME"), "int[]": (str, "N[,N]")}


def parse_size(text: str, flag: str = "--size") -> tuple[int, int]:
    """Width and height from `1920x1080`."""
    match = re.fullmatch(r"([1-9][0-9]{0,8})[xX]([1-9][0-9]{0,8})", text)
    if not match:
        raise UsageError(f"{flag} must be a width and a height such as 1920x1080, not {text!r}")
    return int(match[1]), int(match[2])


def parse_fraction(text: str, name: str) -> Fraction:
    """The value of the flag `--name`. As a rate, 59.94 stands for 60000/1001."""
    try:
        value = Fraction(text)
    except (ValueError, ZeroDivisionError):
        value = Fraction(0)
    if value <= 0:
        raise UsageError(f"--{name} must be a positive number or fraction, not {text!r}")
    if name.endswith("fps") and "." in text:
        return next((rate for rate in _NTSC_RATES if abs(rate - value) < 0.005), value)
    return value


def _parse_numbers(text: str, name: str) -> list[int]:
    if not re.fullmatch(r"-?[0-9]+([,xX]-?[0-9]+)*", text):
        raise UsageError(f"--{name} must be whole numbers joined by commas, not {text!r}")
    return [int(part) for part in re.split("[,xX]", text)]


def _flag(name: str, kind: Any, text: str, metavar: str | None, *, negatable: bool = False) -> inspect.Parameter:
    spelled = name.replace("_", "-")
    names = f"--{spelled}/--no-{spelled}" if negatable else f"--{spelled}"
    option = typer.Option(names, help=text, metavar=metavar, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def _flags(kind: Any) -> Iterator[inspect.Parameter]:
    for option in fields(kind):
        name, text, default = option.name.removesuffix("_num"), option.metadata["help"], option.default
        if name in _FRACTIONS:
            yield _flag(name, str, _FRACTIONS[name], "X")
        elif option.type in (bool, bool | None):
            yield _flag(name, bool, text, None, negatable=default is None)
        elif not name.endswith("_den"):
            plain, metavar = _PLAIN_TYPES[option.metadata["vs_type"]]
            shown = default[0] if isinstance(default, tuple) else default
            yield _flag(name, plain, text if shown is None else f"{text}  [default: {shown}]", metavar)


def _value(option: Field[Any], given: Mapping[str, Any]) -> Any:
    name, _, part = option.name.rpartition("_")
    if name in _FRACTIONS and given.get(name) is not None:
        fraction = parse_fraction(given[name], name)
        return fraction.numerator if part == "num" else fraction.denominator
    value = given.get(option.name)
    return _parse_numbers(value, option.name) if value is not None and option.metadata["vs_type"] == "int[]" else value


def flags_other_than(*names: str) -> set[str]:
    return {flag.name for kind in (RunOptions, RifeOptions) for flag in _flags(kind)} - set(names)


def with_options(*, without: Collection[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn a command's keyword-only `RunOptions` and `RifeOptions` parameters into a flag for each field.

    `without` names the flags, with underscores, that the command has no use for.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters.values()
        groups = {each.name: each.annotation for each in own if each.annotation in (RunOptions, RifeOptions)}
        flags = [flag for kind in groups.values() for flag in _flags(kind) if flag.name not in without]
        parameters = [each for each in own if each.name not in groups] + flags

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {flag.name: arguments.pop(flag.name) for flag in flags}
            if given.get("factor") is not None and given.get("fps") is not None:
                raise UsageError("give --factor or --fps, not both")
            for name, kind in groups.items():
                arguments[name] = kind(**{option.name: _value(option, given) for option in fields(kind)})
            command(**arguments)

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
