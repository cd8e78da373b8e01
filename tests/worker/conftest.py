import pytest

from tests.weights import tiny_compact, tiny_rife


@pytest.fixture(scope="session")
def rife(tmp_path_factory):
    return tiny_rife(tmp_path_factory.mktemp("models") / "rife.safetensors")


@pytest.fixture(scope="session")
def compact(tmp_path_factory):
    return tiny_compact(tmp_path_factory.mktemp("models") / "compact.safetensors")
