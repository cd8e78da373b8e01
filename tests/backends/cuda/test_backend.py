import pytest

from vstrt.backends.cuda.backend import memory_budget
from vstrt.errors import UsageError


def test_the_memory_budget_ignores_small_changes_and_obeys_the_cap(monkeypatch):
    assert 6e9 < memory_budget(7_400_000_000) == memory_budget(7_600_000_000) < 7.4e9
    monkeypatch.setenv("VSTRT_GPU_MEMORY", "2.5")
    assert memory_budget(7_400_000_000) == 2.5e9
    monkeypatch.setenv("VSTRT_GPU_MEMORY", "lots")
    with pytest.raises(UsageError, match="VSTRT_GPU_MEMORY"):
        memory_budget(7_400_000_000)
