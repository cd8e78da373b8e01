"""`vstrt.convert`, of which the command of that name is a thin layer."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Unpack

from vstrt.conversion.batch.plan import is_many, pair_files
from vstrt.conversion.batch.run import BatchProgress, Place, convert_many, plan_many
from vstrt.conversion.plan import ConversionPlan
from vstrt.conversion.progress import Summary
from vstrt.conversion.run import convert_file, plan_file
from vstrt.errors import UsageError
from vstrt.options.keywords import ConvertKeywords
from vstrt.options.recipes import RecipeOptions
from vstrt.options.settings import Progress, Settings

type Name = str | os.PathLike[str]


class _CallerStopped(BaseException):
    """Carries a caller's exception, its cause, past all that would take it for a failure of the file."""


def convert(
    source: Name | Iterable[Name], target: Name, *, progress: Progress | None = None, **options: Unpack[ConvertKeywords]
) -> Summary:
    """Do what `vstrt convert` does, for a file, a folder or several files. Each flag is a keyword.

    `progress(done, total)` counts output frames; `total` is an estimate, or None. An exception that it raises stops
    the job as Ctrl-C does, and is raised here. Failures raise `VstrtError`.
    """
    settings = RecipeOptions.build(options).settings(options)
    counts = {0: 0}  # The frames up to the end of each file.
    sources = _names(source if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source])
    if progress is not None and not callable(progress):
        raise UsageError(f"progress must be a function of the frames done and their total, not {progress!r}")

    def watch(place: Place, done: int, total: int | None) -> None:
        before = counts[place.number - 1]
        counts[place.number] = before + done
        if progress and done:
            try:
                progress(before + done, total and place.total_of_all(before, total))
            except Exception as error:
                raise _CallerStopped from error

    try:
        return convert_files(sources, *_names([target]), settings=settings, watch=watch)
    except _CallerStopped as stopped:
        error = stopped.__cause__ or stopped
    raise error


def _names(given: Iterable[object]) -> list[str]:
    names = list(given)
    if not names or not all(isinstance(each, str | bytes | os.PathLike) for each in names):
        raise UsageError(f"convert takes the names of files, as paths or strings, not {names!r}")
    return [os.fsdecode(each) for each in names]  # type: ignore[arg-type]


def convert_files(sources: Sequence[str], target: str, *, settings: Settings, watch: BatchProgress) -> Summary:
    if is_many(sources, target):
        return convert_many(pair_files(sources, target, settings), settings, watch)
    place = Place(Path(sources[0]))
    return convert_file(place.source, Path(target), settings, lambda done, total: watch(place, done, total))


def plan_files(sources: Sequence[str], target: str, settings: Settings) -> Iterator[ConversionPlan]:
    """The plans that `convert_files` would follow, and then any refusal. Nothing is written."""
    if is_many(sources, target):
        return plan_many(pair_files(sources, target, settings), settings)
    return plan_file(Path(sources[0]), Path(target), settings)
