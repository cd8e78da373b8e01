"""Converts the files of a batch one after another. A file that fails stops no other."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vstrt.conversion.batch.plan import Batch, Pair
from vstrt.conversion.batch.stills import for_stills, still_shape
from vstrt.conversion.plan import ConversionPlan
from vstrt.conversion.progress import Summary
from vstrt.conversion.resume import journal
from vstrt.conversion.run import convert_file, plan_file
from vstrt.errors import UsageError, VstrtError, reason_of
from vstrt.media.encode.target import Target
from vstrt.media.filters import chain
from vstrt.models.store.locate import finding_once
from vstrt.options.settings import Settings
from vstrt.render.prepare import find_models

log = logging.getLogger("vstrt")


@dataclass(frozen=True)
class Place:
    """Where a run is."""

    source: Path
    number: int = 1
    count: int = 1
    before: float = 0.0
    """The share of the whole run that lies before this file, going by the files' sizes."""
    weight: float = 1.0
    """The share that this file is."""

    def total_of_all(self, frames_before: int, total: int) -> int:
        """An estimate of the whole run's frames, from those before this file and in it."""
        return max(frames_before + total, round((frames_before + total) / (self.before + self.weight)))


type Watcher = Callable[[Place, int, int | None], object]
"""Told as each file begins, and then as its `Progress` would be."""


@dataclass
class Outcome:
    converted: dict[Path, Summary] = field(default_factory=dict)
    finished_before: int = 0
    passed_over: int = 0
    failed: dict[Path, str] = field(default_factory=dict)

    def __str__(self) -> str:
        rest = {
            "failed": len(self.failed),
            "skipped as already finished (--overwrite makes them again)": self.finished_before,
            "passed over": self.passed_over,
        }
        return ", ".join(
            [f"{len(self.converted)} file(s) converted", *(f"{n} {what}" for what, n in rest.items() if n)]
        )


@dataclass(frozen=True)
class _Task:
    pair: Pair
    settings: Settings
    size: int


def convert_many(batch: Batch, settings: Settings, watch: Watcher) -> Summary:
    with _running(batch, settings) as (tasks, outcome):
        total, done = sum(task.size for task in tasks), 0
        for number, task in enumerate(tasks, 1):
            source, target = task.pair.source, task.pair.target
            place = Place(source, number, len(tasks), done / total, task.size / total)
            watch(place, 0, None)
            with _noting_failure(task.pair, outcome), _folders_for(target):
                summary = convert_file(source, target, task.settings, partial(watch, place), literal=True)
                outcome.converted |= {target: summary} if summary.frames else {}
                outcome.finished_before += not summary.frames
            done += task.size
    log.info("%s", outcome)
    files = outcome.converted.values()
    return Summary(
        frames=sum(each.frames for each in files), made=sum(each.made for each in files),
        seconds=sum(each.seconds for each in files), startup_seconds=sum(each.startup_seconds for each in files),
        files=outcome.converted,
    )  # fmt: skip


def plan_many(batch: Batch, settings: Settings) -> Iterator[ConversionPlan]:
    with _running(batch, settings) as (tasks, outcome):
        for task in tasks:
            with _noting_failure(task.pair, outcome):
                yield from plan_file(task.pair.source, task.pair.target, task.settings, literal=True)
    if outcome.finished_before or outcome.passed_over:
        log.info(
            "%d file(s) are finished already, and %d are passed over", outcome.finished_before, outcome.passed_over
        )


@contextmanager
def _running(batch: Batch, settings: Settings) -> Iterator[tuple[list[_Task], Outcome]]:
    """Gives what is left to do, and raises afterwards if a file has failed."""
    if settings.source_fps is not None:
        raise UsageError("--source-fps is for numbered images, as in frames/%04d.png; here each image is a file")
    if settings.tracks_from is not None:
        raise UsageError("--tracks-from goes with one clip; name a file or a pipe, and its output")
    if settings.work.prefilter.vf is not None:
        chain.parse(settings.work.prefilter.vf)
    outcome = Outcome(passed_over=batch.others, failed=dict(batch.unreadable))
    tasks = _tasks(batch.pairs, settings, outcome)
    with finding_once():
        if tasks and not settings.cluster:
            find_models(settings.work)  # A model that is missing would fail every file.
        try:
            yield tasks, outcome
        except KeyboardInterrupt:
            log.error("interrupted, with %s; the same command goes on from there", outcome)
            raise
    for source, reason in outcome.failed.items():
        log.error("failed: %s: %s", source, reason)
    if outcome.failed:
        raise VstrtError(str(outcome))


def _tasks(pairs: Sequence[Pair], settings: Settings, outcome: Outcome) -> list[_Task]:
    """The clips in their order, and then the stills by shape, since like files share a worker."""
    shapes = {pair: still_shape(pair.source) for pair in pairs}
    still_settings = for_stills(settings, among_clips=None in shapes.values())
    if still_settings is None and any(shapes.values()):
        log.warning("still images have no frame rate, so they are passed over; add --upscale to take them too")
    tasks = []
    for pair in sorted(pairs, key=lambda pair: shapes[pair] or ()):
        own = still_settings if shapes[pair] else settings
        with _noting_failure(pair, outcome):
            if own is None:
                outcome.passed_over += 1
            elif _is_finished(pair, own):
                outcome.finished_before += 1
            else:
                tasks.append(_Task(pair, own, max(1, pair.source.stat().st_size)))
    return tasks


def _is_finished(pair: Pair, settings: Settings) -> bool:
    """An output gets its name only when it is whole, so one that is there is done, but for tidying up."""
    if pair.target.exists() and not pair.target.is_file():
        raise VstrtError(f"{pair.target} is there already, and is no file; move it away")
    if settings.overwrite or not pair.target.exists() or not pair.target.stat().st_size:
        return False
    if pair.source.stat().st_mtime > pair.target.stat().st_mtime:
        log.warning("%s is older than its source; delete it to have it made again", pair.target)
    return not (settings.in_segments and journal.was_published(Target(pair.target, literal=True)))


@contextmanager
def _noting_failure(pair: Pair, outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Even a fault of ours must not cost the night's other files.
        outcome.failed[pair.source] = reason_of(error)
        log.error("%s", outcome.failed[pair.source], exc_info=log.isEnabledFor(logging.DEBUG))


@contextmanager
def _folders_for(target: Path) -> Iterator[None]:
    """Those that are made here are removed again if they stay empty."""
    missing = [folder for folder in target.parents if not folder.exists()]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()
