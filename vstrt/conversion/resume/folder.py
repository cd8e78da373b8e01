"""The files of a run in segments, and what can be told from them before a conversion is planned."""

import json
from contextlib import suppress
from typing import Any

from vstrt.media.encode.target import Target

JOURNAL, SEGMENTS = "journal.json", "segments"


def exists(target: Target) -> bool:
    """Whether there is anything to resume. A journal with no finished segment holds nobody to its settings."""
    folder = target.folder
    return not target.is_stream and (folder / JOURNAL).exists() and any(folder.glob(f"{SEGMENTS}/*.segment"))


def first_release_settings(target: Target) -> dict[str, Any] | None:
    """Those of a job that vstrt 0.1.0 began. The journal's own reader reports any damage."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if exists(target) and (record := json.loads((target.folder / JOURNAL).read_bytes()))["version"] == 1:
            return dict(record["settings"])
    return None
