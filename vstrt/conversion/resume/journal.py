"""The record of a run in segments: what it was started with, and where its segments begin and end.

It is written once. A segment is done when its file is there, so there is nothing to keep in step.
"""

import hashlib
import json
import logging
import shutil
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av

from vstrt.cache import atomic_path
from vstrt.conversion.conversion import Conversion
from vstrt.conversion.resume.folder import JOURNAL, SEGMENTS, exists
from vstrt.errors import VstrtError
from vstrt.media.decode.clip import Span
from vstrt.media.encode.target import Target
from vstrt.models.description import ModelFile
from vstrt.models.loading import file_digest
from vstrt.models.store.catalogue import BUILTIN_FILES, Role, shipped_file
from vstrt.options import RifeOptions
from vstrt.options.declare import Option
from vstrt.options.settings import Settings
from vstrt.version import __version__

log = logging.getLogger("vstrt")

VERSION = 2
"""Version 1 has the same shape. Its reader would pass over settings that it does not know, so it must not read 2."""

_STAMP_VERSION = 1
_HEADERS, _RIFE = "the encoder's headers", "the --rife model"
_VERSIONS = ("the version of vstrt", "the version of PyAV")
_RELEASED_BUILTINS: dict[str, Role] = {"ef5f07dd5f48c6ec": "rife", "0ce38cfcb627d5a4": "upscale"}
"""The digests of built-in weights that a release has shipped. Users cannot go back to those."""

_JOINED = "joined"

_SHAPING = [each for each in Settings.declared("command") if each.shapes]


def _label(option: Option) -> str:
    return f"the {option.flag} model" if option.kind.names_models else option.flag


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON gives them back, with None for whatever is empty."""
    plain = json.loads(json.dumps(values, default=str))
    return {name: None if value in ([], {}) else value for name, value in plain.items()}


_DEFAULTS = _plain({_label(each): each.default for each in _SHAPING})


def _models(conversion: Conversion) -> dict[str, list[ModelFile]]:
    """The files behind each option that names models."""
    return {role: conversion.plan.job.models_for(role) for role in ("restore", "rife", "upscale")}


def settings_of(conversion: Conversion) -> dict[str, Any]:
    """All that shapes the frames but the source's content, under the names that users know."""
    work, encoding, models = conversion.plan.work, conversion.plan.encoding, _models(conversion)
    values = conversion.settings.values() | work.values() | {"codec": encoding.codec, "pix_fmt": encoding.pix_fmt}
    asks_for_rate = conversion.settings.work.with_defaults().asks_for_rate
    if values["fps"] or not asks_for_rate:
        values["factor"] = None
    if not asks_for_rate and conversion.plan.job.reach == (0, 0):
        values["scene_threshold"] = RifeOptions.scene_threshold  # Nothing looks for cuts.
    for each in _SHAPING:
        if each.kind.names_models:
            values[each.name] = ", ".join(model.digest[:16] for model in models[each.name]) or None
    return _plain(
        {
            **dict(zip(_VERSIONS, (__version__, av.__version__), strict=True)),
            "the source's size in bytes": sum(path.stat().st_size for path in conversion.clip.source.files),
            **{_label(each): values[each.name] for each in _SHAPING},
            "the output's size": f"{encoding.width}x{encoding.height}",
            "the output's time base": encoding.time_base,
            _HEADERS: hashlib.sha256(encoding.open(conversion.target).extradata or b"").hexdigest()[:16],
        }
    )


def differences(then: dict[str, Any], now: dict[str, Any]) -> str:
    """What has changed, in words. An option that `then` lacks had its default; any other fact is taken on trust."""

    def shown(value: object) -> str:
        return "not set" if value is None else str(value)

    then = now | _DEFAULTS | _plain(then)
    now = _DEFAULTS | now
    changed = [name for name in then if then[name] != now.get(name) and (name in now or then[name])]
    options = [name for name in changed if name in _DEFAULTS]
    causes = options or [name for name in changed if name != _HEADERS] or changed
    return "; ".join(f"{name} was {shown(then[name])} and is {shown(now.get(name))}" for name in causes)


def _with_todays_builtins(digests: str) -> str:
    def today(digest: str) -> str:
        role = _RELEASED_BUILTINS.get(digest)
        return file_digest(shipped_file(BUILTIN_FILES[role]))[:16] if role else digest

    return ", ".join(map(today, digests.split(", ")))


def _check_resumable(then: dict[str, Any], now: dict[str, Any], folder: Path) -> None:
    """Another version may go on with a job, as long as its segments can be joined to the old ones."""
    began = ", ".join(f"{name.removeprefix('the version of ')} {then.get(name)}" for name in _VERSIONS)
    upgraded = any(then.get(name) != now[name] for name in _VERSIONS)
    retrained = [
        name
        for name in (_label(each) for each in _SHAPING if each.kind.names_models)
        if then.get(name) and then[name] != now[name] == _with_todays_builtins(str(then[name]))
    ]
    free = [*_VERSIONS, *retrained]
    if now[_RIFE] is None:  # Either the rate has changed too, or it needs no interpolator.
        free.append(_RIFE)
    if changed := differences(then | {name: now[name] for name in free}, now):
        cure = f"go back to that{f' (the job began with {began})' if upgraded else ''}"
        raise VstrtError(f"cannot resume: {changed}; {cure}, or delete {folder} to start anew")
    if upgraded:
        log.info("the job began with %s; its segments can be joined to this version's", began)
    for name in retrained:
        log.warning(
            "%s is built in, and its weights have changed since the job began; the rest uses the new ones", name
        )


def _time(text: str) -> Fraction:
    """Not `Fraction(text)`, which would work out 1e999999999."""
    return Fraction(*map(int, str(text).split("/")))


def _span(record: dict[str, Any]) -> Span:
    end = None if record["end"] is None else _time(record["end"])
    span = Span(_time(record["start"]), end, record["frames_before"], record["steady"])
    if type(span.frames_before) is not int or span.frames_before < 0 or (end is not None and end <= span.start):
        raise ValueError("a span is impossible")
    return span


@dataclass(frozen=True)
class Journal:
    folder: Path
    source: str
    """The digest of its content."""
    settings: dict[str, Any]
    """Of this run, which a cluster's workers must match."""
    spans: list[Span]
    began_with: dict[str, Any]
    """The settings as they were stored."""

    @classmethod
    def open(cls, conversion: Conversion) -> Self:
        """The journal of an earlier run of the same conversion, or else a new one."""
        target = conversion.target
        settings, source = settings_of(conversion), conversion.clip.source.digest()
        if exists(target):
            journal = replace(cls._read(target.folder), settings=settings)
            if journal.source != source:
                raise VstrtError(
                    f"cannot resume: the source, {conversion.clip.source.name}, has changed; "
                    f"go back to that, or delete {target.folder} to start anew"
                )
            _check_resumable(journal.began_with, settings, target.folder)
        else:
            discard(target)
            spans = list(conversion.clip.split(conversion.settings.segment_seconds))
            journal = cls(target.folder, source, settings, spans, settings)
            record = {"version": VERSION, "source": source, "settings": settings, "spans": list(map(asdict, spans))}
            with atomic_path(target.folder / JOURNAL) as scratch:
                scratch.write_text(json.dumps(record, default=str, indent=1), "utf-8")
        journal.segment(0).parent.mkdir(exist_ok=True)
        for stale in (*target.folder.glob(".*.part"), *journal.segment(0).parent.glob(".*.part")):
            stale.unlink(missing_ok=True)
        return journal

    @classmethod
    def _read(cls, folder: Path) -> Self:
        path, cure = folder / JOURNAL, f"delete {folder} to start anew"
        try:
            record = json.loads(path.read_text("utf-8"))
            if record["version"] not in (1, VERSION):
                raise VstrtError(
                    f"{path} has version {record['version']}, but this vstrt reads up to {VERSION}; "
                    f"finish with the vstrt that began it, or {cure}"
                )
            spans = list(map(_span, record["spans"]))
            return cls(folder, record["source"], dict(record["settings"]), spans, dict(record["settings"]))
        except (ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError) as error:
            raise VstrtError(f"{path} is damaged; {cure}") from error

    def has_rate(self, _: Fraction) -> bool:
        """Whether the source has the target rate already, as the run found when it chose its models."""
        return self.settings[_RIFE] is None

    def segment(self, number: int) -> Path:
        """The name is tied to the settings, so a cluster's task that outlives its run cannot pass for another's."""
        mark = hashlib.sha256(json.dumps([self.source, self.began_with], sort_keys=True).encode()).hexdigest()[:8]
        return self.folder / SEGMENTS / f"{number:06d}-{mark}.segment"


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{_STAMP_VERSION} {status.st_size} {status.st_mtime_ns}"


def note_joined(target: Target) -> None:
    """Remember the finished scratch, so that a run that dies after naming it can tell it from a stranger's file."""
    (target.folder / _JOINED).write_text(
        _stamp(max(target.scratch.iterdir()) if target.is_sequence else target.scratch)
    )


def was_published(target: Target) -> bool:
    try:
        return (target.folder / _JOINED).read_text() == _stamp(max(target.existing(), default=target.path))
    except (OSError, ValueError):
        return False


def discard(target: Target) -> None:
    if not target.is_stream:
        (target.folder / JOURNAL).unlink(missing_ok=True)
        shutil.rmtree(target.folder / SEGMENTS, ignore_errors=True)
        (target.folder / _JOINED).unlink(missing_ok=True)
