"""How to start a Python like this one. Under vspipe or mpv, `sys.executable` is not Python."""

import os
import sys
from pathlib import Path

from vstrt.errors import VstrtError


def python_program() -> str:
    if os.name == "nt":
        # The real program, because a virtual environment's python.exe only launches it as a further process.
        likely = [Path(sys.base_prefix, "python.exe")]
    else:
        name = f"bin/python{sys.version_info.major}.{sys.version_info.minor}{sys.abiflags}"
        likely = [Path(sys.prefix, name), Path(sys.base_prefix, name)]
    own = [Path(sys.executable)] if Path(sys.executable or "").name.lower().startswith("python") else []
    for path in [*likely, *own]:
        if path.is_file():
            return str(path)
    raise VstrtError(f"cannot find the Python program to start a process with; expected {likely[0]}")


def python_environment() -> dict[str, str]:
    """This process's environment, with its import path. Run the child with `-P`."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(_is_importable, map(str, sys.path)))}


def _is_importable(entry: str) -> bool:
    """The current folder is not, unless Python itself is installed there, as a portable VapourSynth has it."""
    folder = Path(entry)
    if not folder.is_absolute() or os.pathsep in entry:
        return False
    try:
        return not folder.samefile(os.curdir) or any(map(folder.is_relative_to, (sys.prefix, sys.base_prefix)))
    except OSError:
        return False
