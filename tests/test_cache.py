import threading

import pytest

from vstrt.cache import CacheEntry
from vstrt.errors import VstrtError


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path))


def test_an_entry_is_made_once_however_many_ask():
    made, results = [], []

    def ask():
        results.append(CacheEntry("engines", b"graph", "1.6").get(lambda: made.append(1) or b"plan"))

    threads = [threading.Thread(target=ask) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (made, results) == ([1], [b"plan"] * 4)
    assert CacheEntry("engines", b"graph", "1.5").read() is None


@pytest.mark.parametrize("damage", ["truncated", "foreign", "empty"])
def test_a_damaged_entry_is_made_again(damage, caplog):
    entry, other = CacheEntry("engines", "ours"), CacheEntry("engines", "theirs")
    entry.write(b"old plan")
    other.write(b"their plan")
    entry.path.write_bytes(
        {"truncated": entry.path.read_bytes()[:-1], "foreign": other.path.read_bytes(), "empty": b""}[damage]
    )
    assert entry.get(lambda: b"new plan") == entry.read() == b"new plan"
    assert "damaged" in caplog.text


def test_a_failed_build_leaves_no_entry():
    entry = CacheEntry("engines", "ours")
    with pytest.raises(ZeroDivisionError):
        entry.get(lambda: 1 / 0)
    assert not entry.path.exists()


def test_a_cache_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VSTRT_CACHE", str(tmp_path / "file"))
    assert CacheEntry("engines", "ours").read() is None
    with pytest.raises(VstrtError, match="VSTRT_CACHE"):
        CacheEntry("engines", "ours").get(lambda: b"plan")
