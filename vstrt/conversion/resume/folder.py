"""The files of a run in segments, and what can be told from them before a conversion is planned."""

from vstrt.media.encode.target import Target

JOURNAL, SEGMENTS = "journal.json", "segments"


def exists(target: Target) -> bool:
    """Whether there is anything to resume. A journal with no finished segment holds nobody to its settings."""
    folder = target.folder
    return not target.is_stream and (folder / JOURNAL).exists() and any(folder.glob(f"{SEGMENTS}/*.segment"))
