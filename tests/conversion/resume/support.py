from vstrt.conversion.resume.encode import encode_segments


def make_segments_apart(monkeypatch):
    """Each segment then has a run of its own, and the last comes first."""

    def one_by_one(conversion, journal, numbers, made):
        for number in reversed(numbers):
            encode_segments(conversion, journal, [number], made)

    monkeypatch.setattr("vstrt.conversion.resume.segments.encode_segments", one_by_one)
