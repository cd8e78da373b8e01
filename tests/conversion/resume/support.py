import json
from pathlib import Path

from vstrt.conversion.resume.encode import encode_segments
from vstrt.conversion.resume.finding import follow
from vstrt.conversion.resume.journal import Journal


def make_segments_apart(monkeypatch):
    """Each segment then has a run of its own, and the last comes first."""

    def one_by_one(conversion, journal, numbers, made):
        for number in reversed(numbers):
            yield from encode_segments(conversion, journal, [number], made)

    monkeypatch.setattr("vstrt.conversion.resume.segments.encode_segments", one_by_one)


def plan_of_old_job(version, begun, source, target, settings):
    """The plan that goes on with a journal which has these settings, for a kind of job that is not stored whole."""
    path = Path(target.path.parent, "journal.json")
    path.write_text(json.dumps({"version": version, "source": "", "settings": begun, "spans": []}))
    return follow(Journal.read(path), source, target, settings, trusts_rate=False).plan
