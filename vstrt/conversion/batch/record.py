"""What a folder knows of each output that was made in it: its source, its settings and its plan.

Each has a file in the folder `.vstrt` beside it, so records are written apart and move with their outputs.
"""

import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from vstrt.cache import atomic_path
from vstrt.conversion.resume.facts import Facts, asked_in, differences, labelled
from vstrt.conversion.resume.fingerprint import Fingerprint, short_digest
from vstrt.errors import VstrtError
from vstrt.media.encode.sinks import writing
from vstrt.models.loading import file_digest
from vstrt.options.settings import Settings
from vstrt.render.prepare import find_models

VERSION = 1

_FOLDER = ".vstrt"


def settings_of(settings: Settings) -> Facts:
    """The options that shape an output, with the digests of the models that they name. It needs no survey."""
    work = find_models(settings.work)
    named = {"restore": work.restore, "rife": [work.rife] if work.rife else [], "upscale": work.upscale}
    digests = {role: ", ".join(file_digest(Path(it))[:16] for it in paths) or None for role, paths in named.items()}
    return asked_in(settings.without({"segment_seconds"})) | labelled(digests)


def _place(output: Path) -> Path:
    return output.parent / _FOLDER / f"{short_digest(os.fsencode(output.name))}.json"


def has_record(output: Path) -> bool:
    return _place(output).exists()


@dataclass(frozen=True, kw_only=True)
class Record:
    """How one output was made. Its fields are those of the file."""

    version: int = VERSION
    output: str
    source_name: str
    source: Fingerprint
    settings: Facts
    plan: dict[str, Any]
    """As `--dry-run --json` gives it."""
    overwritten_by: str | None
    """Names the run with `--overwrite` that made it."""

    def save(self, output: Path) -> None:
        with writing(str(path := _place(output))):
            path.parent.mkdir(exist_ok=True)
            with atomic_path(path) as scratch:
                scratch.write_text(json.dumps(asdict(self), indent=1), "utf-8")

    @classmethod
    def read(cls, output: Path) -> Self | None:
        """An output's record; None if it has none, as those of earlier releases."""
        path = _place(output)
        try:
            record = json.loads(path.read_text("utf-8"))
            if record["version"] != VERSION:
                raise ValueError("another version")
            return cls(**record | {"source": Fingerprint(**record["source"]), "settings": dict(record["settings"])})
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise VstrtError(f"{path}, the record of {output}, is damaged or of a later vstrt") from error

    def changes(self, files: Sequence[Path], settings: Facts) -> str:
        """How the output differs from what this source and these settings give, in words."""
        if changed := differences(self.settings, settings):
            return f"with other settings ({changed})"
        if self.source.matches(files):
            return ""
        is_same_file = self.source_name == str(files[0].resolve())
        return "before its source changed" if is_same_file else f"from another source, {self.source_name}"


def unfinished_overwrite(folder: Path, settings: Settings) -> Path:
    """The file that is there from the start of a run with `--overwrite` until it has made everything."""
    return folder / _FOLDER / f"overwriting-{VERSION}-{short_digest(asked_in(settings))}"


def name_in(marker: Path) -> str | None:
    try:
        return marker.read_text("ascii")
    except (OSError, ValueError):
        return None


@contextmanager
def overwriting(marker: Path) -> Iterator[str]:
    """The run's name, which is that of an earlier one if that did not come to its end."""
    name = name_in(marker) or secrets.token_hex(8)
    with writing(str(marker.parent)):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text(name, "ascii")
    yield name
    with suppress(OSError):
        marker.unlink()
        marker.parent.rmdir()
