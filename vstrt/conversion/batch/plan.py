"""Which files a run takes, and where each one goes. Nothing is written here."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vstrt.conversion.batch.names import ENDINGS, IMAGE_ENDINGS, container_ending, is_old, usual_ending
from vstrt.conversion.batch.record import has_record
from vstrt.conversion.batch.sidecars import sidecars_in
from vstrt.conversion.batch.stills import still_shape
from vstrt.conversion.resume.journal import has_old_job
from vstrt.errors import UsageError, VstrtError
from vstrt.media.decode import dvd
from vstrt.media.encode.target import Target
from vstrt.media.names import STANDARD_STREAM
from vstrt.options.settings import Settings


@dataclass(frozen=True)
class Pair:
    source: Path
    target: Path
    sidecars: tuple[Path, ...] = ()

    @property
    def files(self) -> list[Path]:
        return dvd.film_from(self.source)


@dataclass
class Batch:
    """The files of a run."""

    folder: Path
    pairs: list[Pair] = field(default_factory=list)
    others: set[Path] = field(default_factory=set)
    """The files that are neither videos, nor their subtitles, nor images."""
    unreadable: dict[Path, str] = field(default_factory=dict)
    """Inputs that cannot be looked into, and why."""


def is_many(sources: Sequence[str], target: str) -> bool:
    """Whether a command line asks for a folder of outputs."""
    paths = [Path(each) for each in (*sources, target) if each != STANDARD_STREAM]
    return len(sources) > 1 or _is_spelt_as_folder(target) or any(path.is_dir() for path in paths)


def _is_spelt_as_folder(name: str) -> bool:
    return name.endswith(("/", os.sep))


def pair_files(sources: Sequence[str], target: str, settings: Settings) -> Batch:
    """One folder gives its content to `target`. Among several inputs, a folder keeps its own name too."""
    folder = _output_folder(sources, target)
    home, found = folder.resolve(), Batch(folder)
    for source in map(Path, sources):
        if not os.path.lexists(source):
            found.unreadable[source] = f"{source} does not exist; check the path"
        elif not source.is_dir():
            _add(found, source, folder / source.name)
        elif source.resolve() != home:
            place = folder / source.resolve().name if len(sources) > 1 else folder
            for path in _files(source, {home}, found):
                _add(found, path, place / path.relative_to(source))
        elif len(sources) == 1:
            raise UsageError(f"{folder} is the input, which is never overwritten; choose another folder")
    found.pairs = _without_clashes(_named(_as_whole_films(found.pairs, settings), settings), folder)
    places = {pair.source.parent for pair in found.pairs}
    beside = {place: {} if settings.tracks.subtitles == "none" else sidecars_in(place) for place in places}
    found.pairs = [replace(it, sidecars=tuple(beside[it.source.parent].get(it.source.name, ()))) for it in found.pairs]
    found.others -= {path for pair in found.pairs for path in pair.sidecars}
    if not found.pairs and not found.unreadable:
        raise VstrtError(f"there is no video or image in {', '.join(sources)}; files are told by their endings")
    return found


def _output_folder(sources: Sequence[str], target: str) -> Path:
    folder = Path(target)
    if STANDARD_STREAM in (*sources, target):
        raise UsageError("a pipe carries one clip, so it cannot go with a folder or several files; name two files")
    if folder.is_dir():
        return folder
    if os.path.lexists(folder):
        raise UsageError(f"{folder} is a file, but the outputs need a folder; end the command with one, as in out/")
    if _is_spelt_as_folder(target):
        return folder
    if missing := [each for each in sources if not os.path.lexists(each)]:  # More likely a stray word than a folder.
        raise UsageError(f"{missing[0]} does not exist; give IN and OUT, or several inputs and a folder, as in out/")
    if folder.suffix.lower() in ENDINGS:
        raise UsageError(
            f"{folder} names one file, but the outputs need a folder, as in out/; "
            "to make a video of images, number them as in frames/%04d.png"
        )
    return folder


def _in_reading_order(path: Path) -> list[tuple[str, int]]:
    """Episode 2 comes before episode 10."""
    return [(text.casefold(), int(number or -1)) for text, number in re.findall(r"([^0-9]*)([0-9]{0,18})", path.name)]


def _files(folder: Path, closed: set[Path], found: Batch) -> Iterator[Path]:
    """Links are followed, but not into `closed`: the output, and the folders that are being read."""
    real = folder.resolve()
    if real.name.endswith(".vstrt") or closed.intersection([real]):
        return
    try:
        entries = sorted(sorted(folder.iterdir()), key=_in_reading_order)
        inner = [path for path in entries if path.is_dir()]
    except OSError as error:
        found.unreadable[folder] = f"cannot read the folder {folder}: {error.strerror}"
        return
    folders = set(inner)
    yield from (path for path in entries if path not in folders)
    for path in inner:
        yield from _files(path, closed | {real}, found)


def _add(found: Batch, source: Path, target: Path) -> None:
    ending = source.suffix.lower()
    is_special = source.exists() and not source.is_file()
    if ending not in ENDINGS or is_special or source.name.startswith("._"):  # macOS leaves those beside each file.
        found.others.add(source)
    else:
        found.pairs.append(Pair(source, target))


def _keeps_old_name(pair: Pair, settings: Settings) -> bool:
    """Whether a release that kept every ending, and no records, has made this output or has begun to."""
    if pair.target.is_file() and not settings.overwrite:
        return not (has_record(pair.target) or has_record(pair.target.with_suffix(usual_ending(pair.source))))
    return not pair.target.is_dir() and has_old_job(Target(pair.target, literal=True))


def _as_whole_films(pairs: Sequence[Pair], settings: Settings) -> list[Pair]:
    """The first part of a DVD's film stands for all, under the name of the film."""
    firsts = [pair for pair in pairs if dvd.parts_beside(pair.source).get(1) == pair.source]
    films = {
        pair.source.resolve(): Pair(pair.source, pair.target.with_stem(pair.target.stem.removesuffix("_1")))
        for pair in firsts
        if settings.container or not _keeps_old_name(pair, settings)
    }
    return [films.get(dvd.first_part(pair.source).resolve(), pair) for pair in pairs]


def _named(pairs: Sequence[Pair], settings: Settings) -> list[Pair]:
    """With each output's ending. Where two videos would then share a name, it is added to the source's own."""
    asked = container_ending(settings.container)

    def ending(pair: Pair) -> str:
        is_image = pair.source.suffix.lower() in IMAGE_ENDINGS
        if asked and (is_image if asked in IMAGE_ENDINGS else still_shape(pair.source) is None):
            return asked
        if not asked and is_old(pair.source) and _keeps_old_name(pair, settings):
            return pair.source.suffix
        return usual_ending(pair.source)

    named = {pair: pair.target.with_suffix(ending(pair)) for pair in pairs}
    uses = Counter(str(target).casefold() for target in {pair.target: to for pair, to in named.items()}.values())
    for pair, target in named.items():
        is_renamed = target.suffix.lower() != pair.source.suffix.lower()
        if is_renamed and uses[str(target).casefold()] > 1 and (asked or target.suffix not in IMAGE_ENDINGS):
            named[pair] = pair.target.with_name(pair.target.name + target.suffix)
    return [Pair(pair.source, target) for pair, target in named.items()]


def _without_clashes(pairs: Sequence[Pair], folder: Path) -> list[Pair]:
    """A file that was named twice is taken once."""

    def place(path: Path) -> str:
        return os.path.normcase(os.path.realpath(path))

    inputs = {place(pair.source): pair.source for pair in pairs}
    outputs: dict[str, Pair] = {}
    for pair in pairs:
        where = place(pair.target)
        if where in inputs:
            raise UsageError(
                f"{folder} is a folder that holds the input {inputs[where]}, which is never overwritten; choose another"
            )
        first = outputs.setdefault(where, pair)
        if first is not pair and place(first.source) != place(pair.source):
            raise UsageError(
                f"{first.source} and {pair.source} would both be written to {pair.target}; "
                "rename one, or convert them into different folders"
            )
    return list(outputs.values())
