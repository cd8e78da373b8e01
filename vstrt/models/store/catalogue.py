"""The models that have a name: published weights, and where their files lie on this machine."""

import os
import tomllib
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from vstrt.cache import cache_root
from vstrt.errors import UsageError, VstrtError, nearest

type Role = Literal["rife", "upscale"]

FORMAT_VERSION = 1
DEFAULTS: dict[Role, str] = {"rife": "rife-4.25", "upscale": "realesr-general-x4v3"}
BUILTIN_FILES: dict[Role, str] = {"rife": "builtin-rife.safetensors", "upscale": "builtin-x2.safetensors"}

_BUILTIN_SCALES: dict[Role, int | None] = {"rife": None, "upscale": 2}


@dataclass(frozen=True, kw_only=True)
class CatalogueModel:
    name: str
    role: Role
    summary: str
    licence: str
    url: str
    sha256: str
    scale: int | None = None
    """Of an upscaler."""

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def cached(self) -> Path:
        """Where a download goes."""
        return download_folder() / self.file

    def on_disk(self) -> Path | None:
        """The file that would be used, before any check of its content."""
        own = user_folder()
        return next((path for path in (own and own / self.file, self.cached) if path and path.is_file()), None)


def user_folder() -> Path | None:
    """The folder that `VSTRT_MODELS` names. It is searched first, and never written to."""
    named = os.environ.get("VSTRT_MODELS")
    return Path(named).expanduser().absolute() if named else None


def download_folder() -> Path:
    return cache_root() / "models"


def shipped_file(name: str) -> Path:
    """A file of the repository's `models/`, which a wheel holds as `vstrt/_models`."""
    package = Path(__file__).absolute().parents[2]
    for folder in (package / "_models", package.parent / "models"):
        if (folder / name).is_file():
            return folder / name
    raise VstrtError(f"{name} is missing from this installation of vstrt; install it again")


def read_catalogue() -> dict[str, CatalogueModel]:
    path = shipped_file("catalogue.toml")
    content = tomllib.loads(path.read_text(encoding="utf-8"))
    if content["version"] != FORMAT_VERSION:
        raise VstrtError(f"{path} belongs to another release of vstrt; install vstrt again")
    return {name: CatalogueModel(name=name, **fields) for name, fields in content["models"].items()}


def entry_named(name: str) -> CatalogueModel:
    catalogue = read_catalogue()
    if name.lower() not in catalogue:
        hint = nearest(name, catalogue) or f"the names are {', '.join(catalogue)}"
        raise UsageError(f"there is no model named {name!r} to download; {hint}")
    return catalogue[name.lower()]


def list_models() -> list[dict[str, object]]:
    """A row for each name that `engine` takes."""

    def row(entry: CatalogueModel, path: Path | None) -> dict[str, object]:
        flags = {"default": entry.name == DEFAULTS[entry.role], "non_commercial": "NC" in entry.licence.split("-")}
        return (
            {key: value or None for key, value in asdict(entry).items()} | flags | {"on_disk": bool(path), "path": path}
        )

    own = partial(CatalogueModel, name="builtin", summary="Small, and part of vstrt", licence="MIT", url="", sha256="")
    rows = [
        row(own(role=role, scale=_BUILTIN_SCALES[role]), shipped_file(file)) for role, file in BUILTIN_FILES.items()
    ]
    return rows + [row(entry, entry.on_disk()) for entry in read_catalogue().values()]
