"""From what a user wrote for `engine` to a file."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from vstrt.errors import UsageError, VstrtError, nearest
from vstrt.log import log
from vstrt.models.store.catalogue import (
    BUILTIN_FILES,
    DEFAULTS,
    CatalogueModel,
    Role,
    read_catalogue,
    shipped_file,
    user_folder,
)

_PURPOSES: dict[Role, str] = {"rife": "interpolation", "upscale": "upscaling"}
MODEL_ENDINGS = (".onnx", ".pth", ".pt", ".pkl", ".safetensors", ".engine")
_RULE = "!" * 78
_finder: ContextVar[Callable[[str | None, Role], Path]] = ContextVar("finder")


def find_model(engine: str | os.PathLike[str] | None, role: Role) -> Path:
    """The file for a path, a name in `VSTRT_MODELS`, a catalogue name, "builtin", or None for the default.

    Only the default is ever replaced by another model.
    """
    if engine is not None and not (isinstance(engine, str | os.PathLike) and os.fspath(engine)):
        raise UsageError(f"a model is a name or a path, not {engine!r}")
    return _finder.get(_find)(None if engine is None else os.fsdecode(engine), role)


@contextmanager
def finding_once() -> Iterator[None]:
    """Within it each model is looked for once, so many files do not each hash it, or try a download and warn."""
    token = _finder.set(_finder.get(cache(_find)))
    try:
        yield
    finally:
        _finder.reset(token)


def lacks_default(role: Role) -> bool:
    """Whether the built-in model has to stand in for it."""
    return find_model(None, role) == shipped_file(BUILTIN_FILES[role])


def _find(name: str | None, role: Role) -> Path:
    if name is None:
        return _default(role)
    if name == "builtin":
        return shipped_file(BUILTIN_FILES[role])
    catalogue = read_catalogue()
    if entry := catalogue.get(name.lower()):
        if entry.role != role:
            raise UsageError(
                f"{entry.name} is a model for {_PURPOSES[entry.role]}, not {_PURPOSES[role]}; "
                f"use one such as {DEFAULTS[role]}"
            )
        return _fetch(entry)
    return _find_file(name, catalogue)


def _fetch(entry: CatalogueModel) -> Path:
    from vstrt.models.store.download import fetch

    return fetch(entry)


def _find_file(name: str, catalogue: dict[str, CatalogueModel]) -> Path:
    # Unlike their kin in pathlib, these two never raise, whatever the name.
    path, folder = Path(os.path.expanduser(name)), user_folder()  # noqa: PTH111
    searched = not path.is_absolute() and not name.startswith(("..", "./", ".\\"))
    for candidate in (folder / path, path) if folder and searched else (path,):
        if os.path.exists(candidate):  # noqa: PTH110
            return candidate.absolute()
    where = f"{path.absolute()} does not exist" + (f", nor is it in {folder}" if folder and searched else "")
    files = [each for at in (path.parent, folder) if at and os.path.isdir(at) for each in _model_files(at)]  # noqa: PTH112
    advice = nearest(path.name, [*catalogue, "builtin", *files]) or "check the path, or see vstrt models for the names"
    raise VstrtError(f"model not found: {where}; {advice}")


def _model_files(folder: Path) -> list[str]:
    return [name for ending in MODEL_ENDINGS for name in glob.glob(f"*{ending}", root_dir=folder)]  # noqa: PTH207


def _default(role: Role) -> Path:
    try:
        return _fetch(read_catalogue()[DEFAULTS[role]])
    except VstrtError as error:
        builtin = shipped_file(BUILTIN_FILES[role])
        log.warning(
            "the default model %s is not available\n%s\n"
            "USING THE SMALL BUILT-IN MODEL FOR %s. THE RESULT WILL BE WORSE.%s\n%s\n"
            'Name the model "builtin" to choose it without this warning.\n%s',
            DEFAULTS[role], _RULE, _PURPOSES[role].upper(), " A PASS IS 2x, NOT 4x." * (role == "upscale"),
            error, _RULE,
        )  # fmt: skip
        return builtin


def find_any_model(engine: str | None, usual: Role = "upscale") -> Path:
    """As `find_model`, for a model of either role. `builtin` and None are then of the `usual` one."""
    entry = read_catalogue().get((engine or "").lower())
    return find_model(engine, entry.role if entry else usual)
